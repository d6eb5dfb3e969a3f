"""Figures of a fitted model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tfregress.diagnostics.checks import Summary
from tfregress.diagnostics.grids import as_dates
from tfregress.reports.plots.canvas import canvas, mark_dates, plain, within

_MOST_LABELLED_CLASSES = 25


def points_and_curve(
    x: np.ndarray,
    y: np.ndarray,
    predict: Callable[[np.ndarray], np.ndarray],
    names: Sequence[str],
    is_date: bool = False,
) -> Figure:
    """Draw a model of one column. `names` are the column's and the target's."""
    grid, shown = np.linspace(np.nanmin(x), np.nanmax(x), 300), lambda values: values
    if is_date:  # An even grid would beat against a weekly cycle.
        grid, shown = np.unique(x[np.isfinite(x)]), as_dates
    curve = np.ravel(predict(grid[:, None]))
    turns = np.count_nonzero(np.diff(curve[1:] > curve[:-1]))
    # A line through hundreds of cycles would hide the data.
    look: dict[str, Any] = {"linestyle": "", "marker": ".", "markersize": 2} if turns > 200 else {}
    with canvas() as (figure, axes):
        axes.plot(shown(x), y, ".", alpha=0.7, label="data")
        axes.plot(shown(grid), curve, color="C1", label="model", **look)
        if is_date:
            mark_dates(axes.xaxis)
        axes.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
        axes.legend()
    return figure


def residuals(y: np.ndarray, predicted: np.ndarray, target: str) -> Figure:
    with canvas() as (figure, axes):
        axes.axhline(0, color="C1")
        axes.plot(predicted, y - predicted, ".", alpha=0.6)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.set(xlabel=f"predicted {plain(target)}", ylabel="actual − predicted")
    return figure


def calibration(means: Summary, target: str) -> Figure:
    """Draw the mean target against the mean prediction, for each tenth of the predictions.

    With an exposure both are rates. The bars reach two standard errors to either side.
    """
    expected, actual, errors = (np.array(means[name]) for name in ("predicted", "actual", "error"))
    with canvas() as (figure, axes):
        axes.plot(expected, expected, color="C1", label="actual = predicted")
        axes.errorbar(expected, actual, 2 * errors, fmt="o", label="a tenth of the rows")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if "per" in means:
            rate = f"{within(plain(target), 20)} per unit of {within(plain(means['per']), 20)}"
            axes.set(xlabel=f"predicted {rate}", ylabel="actual rate")
        else:
            axes.set(xlabel=f"mean predicted {plain(target)}", ylabel="mean actual")
        axes.legend()
    return figure


def importances(shares: pd.Series, captions: Sequence[str], unit: str) -> Figure:
    """Draw a bar for as many of the first columns as there are captions to put beside them."""
    shown, places = shares.iloc[: len(captions)], range(len(captions))
    with canvas(size=(11, 1.4 + 0.26 * len(shown))) as (figure, axes):
        axes.barh(places, shown)
        axes.set_yticks(places, [within(plain(name), 26) for name in shown.index])
        axes.set_ylim(len(shown) - 0.4, -0.6)
        axes.xaxis.set(major_locator=MaxNLocator(4), major_formatter=PercentFormatter(1))
        axes.set_xlabel(f"share of the variance of {unit}")
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(places, [within(" ".join(map(plain, c.split())), 84) for c in captions])
        beside.tick_params(length=0, labelsize="small")
        beside.spines["right"].set_visible(False)
        if len(shown) < len(shares):
            axes.set_title(f"The {len(shown)} of {len(shares):,} columns that matter most")
    return figure


def confusion_matrix(counts: np.ndarray, labels: Sequence[object], title: str) -> Figure:
    names = [within(plain(label), 20) for label in labels]
    with canvas(size=(5.4, 4.8)) as (figure, axes):
        axes.imshow(counts, cmap="Blues", vmin=0)
        axes.set(xlabel="predicted", ylabel="actual", title=title)
        if len(names) <= _MOST_LABELLED_CLASSES:
            slant = {"rotation": 45, "ha": "right"} if len("".join(names)) > 40 else {}
            axes.set_xticks(range(len(names)), names, **slant)
            axes.set_yticks(range(len(names)), names)
        if len(names) <= 12:
            for (row, column), count in np.ndenumerate(counts):
                color = "white" if count > counts.max() / 2 else "black"
                text = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
                axes.text(column, row, text, ha="center", va="center", color=color, size=8)
    return figure
