"""Figures of how a model was trained."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfregress.history import thin
from tfregress.plots.canvas import canvas, plain

_ROWS = {"": "training", "val_": "validation", "test_": "test"}
_STYLES = ["-", "--", "-.", ":", (0, (1, 4))]


def history_curves(history: pd.DataFrame, along: str = "step") -> Figure:
    """Draw the losses, and beside them any accuracies that were followed along the way."""
    history = thin(history)
    followed = "accuracy" in history and history["accuracy"].count() > 2
    measures = ["loss", "accuracy"] if followed else ["loss"]
    with canvas(len(measures), squeeze=False) as (figure, (panels,)):
        for axes, measure in zip(panels, measures, strict=True):
            # Accuracy before any training is mere chance, and would flatten the rest.
            shown = history.set_index(along).iloc[int(measure == "accuracy") :]
            curves = {rows: shown.get(prefix + measure) for prefix, rows in _ROWS.items()}
            _draw(axes, {k: v.dropna() for k, v in curves.items() if v is not None}, along, measure)
    return figure


def loss_curves(curves: Mapping[str, pd.Series], along: str) -> Figure:
    """Draw several runs' losses, in styles that stay visible when they coincide."""
    with canvas() as (figure, axes):
        _draw(axes, curves, along, "loss")
    return figure


def penalty_path(path: pd.DataFrame, scores: pd.DataFrame, chosen: float) -> Figure:
    """Draw the coefficients and the held-out loss against alpha."""
    largest = np.argsort(-path.abs().max().to_numpy(), kind="stable")
    with canvas(2) as (figure, (left, right)):
        if len(largest) > 8:
            left.plot(path.index, path.iloc[:, largest[8:200]], color="0.8", linewidth=0.7)
        lines = left.plot(path.index, path.iloc[:, largest[:8]])
        names = [plain(name) for name in path.columns[largest[:8]]]
        figure.legend(lines, names, fontsize="small", loc="outside lower left", ncols=4)
        left.set_ylabel("coefficient of the standardised term")
        loss, error = scores["loss"], scores["std_err"]
        right.fill_between(scores.index, loss - error, loss + error, alpha=0.2)
        right.plot(scores.index, loss)
        right.set(ylabel="held-out loss", title=f"chosen: alpha = {chosen:.3g}")
        for axes in (left, right):
            axes.axvline(chosen, color="black", linestyle=":")
            axes.set(xscale="log", xlabel="alpha")
    return figure


def _draw(axes: Axes, curves: Mapping[str, pd.Series], along: str, measure: str) -> None:
    for (label, curve), style in zip(curves.items(), _STYLES, strict=False):
        axes.plot(curve, linestyle=style, marker="." if len(curve) < 30 else None, label=label)
    values = pd.concat(curves)
    if values.max() > 30 * values.min() > 0:
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel=along, ylabel=measure)
    if len(curves) > 1:
        axes.legend()
