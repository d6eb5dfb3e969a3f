"""The figures that several experiments draw."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from tfregress import plots

from .data import Data
from .lab import Trained


def curve(trained: Trained, data: Data) -> Figure:
    return plots.points_and_curve(data.x[:, 0], data.y, trained.predict, [*data.names, data.target])


def plane(trained: Trained, data: Data) -> Figure:
    """The plane is the model's own prediction over a grid."""
    grid = np.meshgrid(*np.linspace(data.x.min(axis=0), data.x.max(axis=0), 10).T)
    height = trained.predict(np.stack(grid, axis=-1).reshape(-1, 2)).reshape(10, 10)
    with plots.canvas(size=(6, 5), subplot_kw={"projection": "3d"}) as (figure, axes):
        axes.plot_surface(*grid, height / 1000, color="C1", alpha=0.35)
        axes.scatter(*data.x.T, data.y / 1000)
        axes.set(xlabel=data.names[0], ylabel=data.names[1], zlabel=f"{data.target}, thousands")
        axes.locator_params(nbins=5)
        axes.view_init(22, -128)
        axes.set_box_aspect(None, zoom=0.9)
    return figure


def panels(features: dict[str, np.ndarray], series: dict[str, np.ndarray], ylabel: str) -> Figure:
    """Draw each series against each feature."""
    with plots.canvas(len(features), size=(3, 3.2), sharey=True) as (figure, row):
        for axes, (name, feature) in zip(row, features.items(), strict=True):
            for label, values in series.items():
                axes.plot(feature, values, ".", label=label)
            axes.set_xlabel(name)
        row[0].set_ylabel(ylabel)
        if len(series) > 1:
            row[0].legend()
    return figure


def gallery(images: np.ndarray, titles: Sequence[object], signed: bool = False) -> Figure:
    """Draw images ten to a row. Signed ones are blue above zero and red below."""
    reach = np.abs(images).max()
    style = {"cmap": "RdBu", "vmin": -reach, "vmax": reach} if signed else {"cmap": "gray_r"}
    with plots.canvas(10, -(-len(images) // 10), size=(0.9, 1.3)) as (figure, grid):
        for axes, image, title in zip(grid.flat, images, titles, strict=False):
            axes.imshow(image, **style)
            axes.set_title(str(title))
        for axes in grid.flat:
            axes.set_axis_off()
    return figure


def confusion(trained: Trained, data: Data, title: str) -> Figure:
    counts = np.bincount(10 * data.y + trained.predict(data.x), minlength=100).reshape(10, 10)
    return plots.confusion_matrix(counts, range(10), title)
