"""The lessons' figures. Each fits a slide."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from tfregress.reports import plots

from .data import Data

if TYPE_CHECKING:
    from tfregress.lessons.optimum import Optimum
    from tfregress.training.training_run import TrainingRun

#: Takes `[rows, columns]` and gives each row's output, as a Keras model does.
Model: TypeAlias = Callable[[np.ndarray], Any]


def curve(title: str, data: Data, model: Model, exact: "Optimum | None" = None) -> Figure:
    """Draw the points of one column, the model's curve, and that of the exact optimum."""
    grid = np.linspace(data.x.min(), data.x.max(), 300)[:, None]
    with plots.slide(title) as (figure, axes):
        axes.plot(
            data.x, data.y, "o", alpha=0.6, markersize=7 if len(data.y) < 200 else 3, label="data"
        )
        axes.plot(grid, model(grid), color="C1", linewidth=3, label="after descent")
        if exact:
            with exact.applied():
                axes.plot(grid, model(grid), "k--", linewidth=1.3, label="exact optimum")
        axes.set(xlabel=data.names[0], ylabel=data.target)
        axes.legend()
    return figure


def correction(title: str, data: Data, line: Model, whole: Model) -> Figure:
    """Draw held-out points with a line and a model that adds to it, and then each less the line."""
    grid = np.linspace(data.x.min(), data.x.max(), 300)[:, None]
    missed = data.y - np.ravel(line(data.x))
    dots: dict[str, Any] = {"marker": "o", "linestyle": "", "alpha": 0.6, "markersize": 4}
    with plots.slide(title, 2) as (figure, (left, right)):
        left.plot(data.x, data.y, label="held-out rows", **dots)
        left.plot(grid, line(grid), "k--", linewidth=1.5, label="exact line")
        left.plot(grid, whole(grid), color="C1", linewidth=3, label="with the network")
        left.set(xlabel=data.names[0], ylabel=data.target)
        right.plot(data.x, missed, **dots)
        right.axhline(0, color="black", linestyle="--", linewidth=1.5)
        right.plot(grid, whole(grid) - line(grid), color="C1", linewidth=3)
        right.set(xlabel=data.names[0], ylabel=f"{data.target} less the line")
        for axes in (left, right):
            axes.locator_params(nbins=5)
        figure.legend(handles=left.lines, loc="outside lower center", ncols=3)
    return figure


def cost_surface(title: str, data: Data, path: pd.DataFrame) -> Figure:
    """Draw the mean squared error of a line by w and b, and the `w` and `b` of each step on it."""
    x, y = data.x[:, 0], data.y
    best = np.polyfit(x, y, 1)
    spans = [np.append(path[name], end) for name, end in zip("wb", best, strict=True)]
    w, b = np.meshgrid(
        *(np.linspace(s.min() - np.ptp(s) / 4, s.max() + np.ptp(s) / 4, 120) for s in spans)
    )
    cost = w**2 * np.mean(x**2) + 2 * w * (b * x.mean() - np.mean(x * y)) + b * (b - 2 * y.mean())
    cost += np.mean(y**2)
    with plots.slide(title) as (figure, axes):
        levels = np.geomspace(cost.min(), cost.max(), 16)
        shades = axes.contourf(w, b, cost, levels, cmap="Blues", norm="log")
        figure.colorbar(shades, label="mean squared error", format="{x:,.0f}")
        axes.plot(path["w"], path["b"], ".-", color="C1", linewidth=1.3, label="one dot a step")
        axes.plot(path["w"][:1], path["b"][:1], "s", color="C3", markersize=9, label="start")
        axes.plot(*best, "k*", markersize=16, markerfacecolor="none", label="exact optimum")
        axes.set(xlabel="w", ylabel="b")
        axes.legend(frameon=True, loc="lower left")
    return figure


def plane(title: str, data: Data, model: Model) -> Figure:
    """Draw the points of two columns, and the model's own prediction over a grid."""
    grid = np.meshgrid(*np.linspace(data.x.min(axis=0), data.x.max(axis=0), 10).T)
    with plots.slide(title, subplot_kw={"projection": "3d"}) as (figure, axes):
        axes.plot_surface(*grid, _over(grid, model) / 1000, color="C1", alpha=0.35)
        axes.scatter(*data.x.T, data.y / 1000, s=35)
        axes.set(xlabel=data.names[0], ylabel=data.names[1], zlabel=f"{data.target}, thousands")
        axes.locator_params(nbins=4)
        axes.tick_params(labelsize=11)
        axes.view_init(22, -128)
        axes.set_box_aspect((5, 5, 3), zoom=1.1)
    return figure


def panels(
    title: str, features: Mapping[str, np.ndarray], series: Mapping[str, Any], ylabel: str
) -> Figure:
    """Draw each series against each feature."""
    with plots.slide(title, len(features), sharey=True) as (figure, row):
        for axes, (name, feature) in zip(row, features.items(), strict=True):
            for label, values in series.items():
                axes.plot(feature, values, "o", markersize=5, alpha=0.7, label=label)
            axes.set_xlabel(name)
        row[0].set_ylabel(ylabel)
        if len(series) > 1:
            figure.legend(row[0].lines, list(series), loc="outside right upper")
    return figure


def boundary(title: str, data: Data, model: Model) -> Figure:
    """Draw the points of two classes over the probability of class 1. The model gives its logit."""
    grid = np.meshgrid(*[np.linspace(-8, 10, 100)] * 2)
    chance = special.expit(_over(grid, model))
    with plots.slide(title) as (figure, axes):
        shades = axes.contourf(*grid, chance, np.linspace(0, 1, 11), cmap="RdBu_r", alpha=0.6)
        figure.colorbar(shades, label="probability of label 1")
        axes.contour(*grid, chance, [0.5], colors="black")
        axes.plot([], [], "k", label="p = 0.5")
        for label, color in enumerate(["navy", "darkred"]):
            axes.plot(*data.x[data.y == label].T, ".", color=color, label=f"label {label}")
        axes.set(xlabel=data.names[0], ylabel=data.names[1], aspect="equal")
        axes.legend(frameon=True, loc="upper right")
    return figure


def boundaries(
    title: str, training: Data, held_out: Data, runs: Mapping[str, "TrainingRun"]
) -> Figure:
    """Draw where each run's model gives label 1, with filled training points and open others."""
    points = np.vstack([training.x, held_out.x])
    grid = np.meshgrid(*np.linspace(points.min(axis=0) - 0.1, points.max(axis=0) + 0.1, 200).T)
    with plots.slide(title, len(runs), sharey=True) as (figure, row):
        for axes, (name, run) in zip(row, runs.items(), strict=True):
            logits = _over(grid, run.model)
            axes.contourf(*grid, logits > 0, [0.5, 1], colors="darkred", alpha=0.12)
            axes.contour(*grid, logits, [0], colors="black", linewidths=1.5)
            for label, color in enumerate(["navy", "darkred"]):
                for rows, kind, fill in [
                    (training, "training", color),
                    (held_out, "held out", "w"),
                ]:
                    style = {"color": color, "markerfacecolor": fill, "label": f"{label}, {kind}"}
                    axes.plot(*rows.x[rows.y == label].T, "o", **style)
            axes.set(xlabel=training.names[0], title=name)
            axes.locator_params(nbins=5)
        row[0].set_ylabel(training.names[1])
        figure.legend(handles=row[0].lines, loc="outside lower center", ncols=4)
    return figure


def learning_curves(title: str, runs: Mapping[str, "TrainingRun"]) -> Figure:
    """Draw each run's training and validation loss, on one scale."""
    with plots.slide(title, len(runs), sharey=True) as (figure, row):
        for axes, (name, run) in zip(row, runs.items(), strict=True):
            history = run.history.set_index("epoch").loc[1:].dropna(subset="val_loss")
            axes.plot(history["loss"], label="training")
            axes.plot(history["val_loss"], "--", label="validation")
            axes.set(xlabel="epoch", xscale="log", title=name)
            axes.xaxis.set_major_formatter("{x:,.0f}")
        row[0].set(ylabel="loss, with any penalty", ylim=(0, None))
        row[-1].legend()
    return figure


def gallery(
    title: str, images: np.ndarray, labels: Sequence[object], signed: bool = False
) -> Figure:
    """Draw up to 24 labelled images. Signed ones are blue above zero and red below."""
    reach, rows = np.abs(images).max(initial=0), 2 if len(images) <= 10 else 3
    style = {"cmap": "RdBu", "vmin": -reach, "vmax": reach} if signed else {"cmap": "gray_r"}
    with plots.slide(title, 5 if rows == 2 else 8, rows) as (figure, grid):
        for axes, image, label in zip(grid.flat, images, labels, strict=False):
            axes.imshow(image, **style)
            axes.set_title(str(label))
        for axes in grid.flat:
            axes.set_axis_off()
    return figure


def confusion(title: str, actual: np.ndarray, predicted: np.ndarray) -> Figure:
    """Draw how often each digit is taken for each other."""
    counts = np.bincount(10 * actual + predicted, minlength=100).reshape(10, 10)
    figure = plots.confusion_matrix(counts, range(10), f"{title}: which digit is read as which")
    figure.set_dpi(200)
    return figure


def _over(grid: Sequence[np.ndarray], model: Model) -> np.ndarray:
    return np.reshape(model(np.stack(grid, axis=-1).reshape(-1, 2)), grid[0].shape)
