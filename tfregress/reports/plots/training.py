"""Figures of how a model was trained."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfregress.errors import DivergenceError, SettingError
from tfregress.reports.plots.canvas import plain, slide

_ROWS = {"": "training", "val_": "validation"}
_STYLES = ["-", "--", "-.", ":", (0, (1, 4))]


def history_curves(
    history: pd.DataFrame,
    along: str = "step",
    metrics: Sequence[str] = ("accuracy",),
    optimum: float | None = None,
) -> Figure:
    """Draw the losses, and beside them those metrics that were followed along the way.

    Args:
        optimum: The lowest training loss that the model can reach.
    """
    followed = [name for name in metrics if name in history and history[name].count() > 2][:3]
    title = f"The {' and '.join(['loss', *map(plain, followed)])} as training goes on"
    with slide(title, 1 + len(followed), squeeze=False) as (figure, (panels,)):
        for axes, measure in zip(panels, ["loss", *followed], strict=True):
            shown = history.set_index(along)
            # Before any training a metric is mere chance, and would flatten the rest.
            if measure != "loss":
                shown = shown[shown.index > 0]
            prefixes = [name.removesuffix("loss") for name in history if name.endswith("loss")]
            curves = {
                _ROWS.get(prefix, plain(prefix[:-1])): _thin(shown[prefix + measure])
                for prefix in prefixes
                if prefix + measure in shown
            }
            _draw(axes, curves, along, plain(measure), optimum if measure == "loss" else None)
    return figure


def loss_curves(curves: Mapping[str, pd.Series], along: str, title: str = "The loss") -> Figure:
    """Draw several losses, in styles that stay visible when they coincide."""
    with slide(title) as (figure, axes):
        _draw(axes, curves, along, "loss")
    return figure


def plot_runs(
    runs: Mapping[Any, Any] | Sequence[Any],
    title: str = "The loss of each run",
    optimum: float | None = None,
    measure: str = "loss",
) -> Figure:
    """Draw the histories of several runs in one figure.

    Args:
        runs: By label or in a list, what `tfregress.train` returned or the `DivergenceError`
            that it raised.
        title: What the figure shows.
        optimum: A loss to mark as the exact optimum.
        measure: The history's column to draw, such as `"val_loss"`.

    Returns:
        A Matplotlib figure.
    """
    curves, diverged = {}, []
    numbered = ((f"run {number}", run) for number, run in enumerate(runs, 1))
    for label, run in runs.items() if isinstance(runs, Mapping) else numbered:
        history = getattr(run, "history", run)
        if not (isinstance(history, pd.DataFrame) and measure in history):
            raise SettingError(f"The run {label!r} has no history with a column {measure!r}.")
        name = plain(label) + " (diverged)" * isinstance(run, DivergenceError)
        curves[name] = _thin(history.set_index("epoch")[measure])
        diverged += [name] * isinstance(run, DivergenceError)
    if not curves:
        raise SettingError("There are no runs to draw.")
    # A diverged run is cut off at the top, so that the others keep their shape.
    healthy = [curve.max() for name, curve in curves.items() if name not in diverged]
    top = 40 * abs(max(healthy)) if healthy else np.finfo(np.float32).max
    for name in diverged:
        curve = curves[name].fillna(np.inf).clip(upper=top)
        curves[name] = curve.iloc[: int(np.argmax(np.append(curve, top) == top)) + 1]
    with slide(title) as (figure, axes):
        _draw(axes, curves, "epoch", plain(measure), optimum)
        for line, name in zip(axes.lines, curves, strict=False):
            if name in diverged:
                axes.plot(curves[name].iloc[-1:], "^", color=line.get_color(), markersize=12)
    return figure


def penalty_path(path: pd.DataFrame, scores: pd.DataFrame, chosen: float) -> Figure:
    """Draw the coefficients and the held-out loss against alpha."""
    largest = np.argsort(-path.abs().max().to_numpy(), kind="stable")
    with slide("How the penalty shrinks the coefficients", 2) as (figure, (left, right)):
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


def _thin(curve: pd.Series) -> pd.Series:
    """Keep points that are evenly spaced, and points that are so on a log scale."""
    curve = curve.dropna()
    spacings = [space(1, len(curve), 1000) for space in (np.linspace, np.geomspace) if len(curve)]
    return curve.iloc[np.unique(np.round(spacings).astype(int)) - 1]


def _draw(
    axes: Axes,
    curves: Mapping[str, pd.Series],
    along: str,
    measure: str,
    optimum: float | None = None,
) -> None:
    for number, (label, curve) in enumerate(curves.items()):
        style, marker = _STYLES[number % len(_STYLES)], "." if len(curve) < 30 else None
        axes.plot(curve, linestyle=style, marker=marker, label=label)
    values = pd.concat(curves)
    if optimum is not None:
        label = f"exact optimum, {optimum:.6g}"
        if optimum > values.min() / 1000:
            axes.axhline(optimum, color="black", linewidth=1, label=label)
        else:
            axes.plot([], [], " ", label=f"{label}, lies far below")
    if values.max() > 30 * values.min() > 0:
        axes.set_yscale("log")
    if values.index.get_level_values(1).max() >= 1000:  # Most of the fall is in the first steps.
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xlim(left=0)
    else:
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel=along, ylabel=measure)
    if len(curves) > 1 or optimum is not None:
        axes.legend()
