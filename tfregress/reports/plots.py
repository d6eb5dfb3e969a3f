"""Matplotlib figures. They are made without pyplot, so they need no screen and leave no state."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tfregress.diagnostics.checks import Summary
from tfregress.errors import DivergenceError, SettingError
from tfregress.reports.charts import fit_charts, scales
from tfregress.reports.charts.axes_canvas import AxesCanvas, plain, style
from tfregress.reports.charts.canvas import BLUE, COLORS, INK
from tfregress.reports.charts.effect_charts import STRIP, effect_chart
from tfregress.reports.charts.training_charts import held_out_chart, loss_chart, path_chart, thinned
from tfregress.reports.effects.curves import Curves, Effect
from tfregress.reports.effects.gallery import Gallery, heading
from tfregress.runs.model import Model

# A panel of the effects, in inches. A layout engine would double the time to draw them.
_WIDTH, _HEIGHT, _FOOT = 4.4, 3.3, 0.13
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.85, 0.2, 0.6, 0.46
_PANEL_LEGEND: dict[str, Any] = {
    "fontsize": 7.5,
    "handlelength": 1,
    "labelspacing": 0.2,
    "columnspacing": 0.8,
    "handletextpad": 0.4,
    "bbox_to_anchor": (0, STRIP, 1, 1 - STRIP),
}
_LEGEND_PLACES: Any = ["upper right", "lower right", "lower left", "upper left", "center right"]
_MOST_LABELLED_CLASSES, _MOST_COUNTED_CLASSES = 25, 12
#: The rows that a history's columns describe, by the start of their names.
_ROWS = {"": "training", "val_": "validation"}


@contextmanager
def subplots(
    columns: int = 1,
    rows: int = 1,
    size: tuple[float, float] = (5.4, 3.9),
    dpi: int = 100,
    **options: Any,
) -> Iterator[tuple[Figure, Any]]:
    """Give a figure and its axes, each of `size` inches, to draw on inside the block."""
    with style():
        figure = Figure((size[0] * columns, size[1] * rows), dpi=dpi, layout="constrained")
        yield figure, figure.subplots(rows, columns, **options)


@contextmanager
def slide(
    title: str, columns: int = 1, rows: int = 1, **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """Give a titled figure of 1600 x 900 pixels, with type that a classroom can read."""
    size = 10 / columns, 5.625 / rows
    with (
        mpl.rc_context({"font.size": 14, "lines.linewidth": 2.2}),
        subplots(columns, rows, size, 160, **options) as (figure, axes),
    ):
        figure.suptitle(title, size="large")
        yield figure, axes


# The effects.


def plot_effects(model: Model, terms: Iterable[str] | None = None, level: float = 0.95) -> Figure:
    """Draw the effects of some terms or columns, or else the largest."""
    return plot_gallery(Gallery.of(Curves(model), terms, level))


def plot_gallery(shown: Gallery) -> Figure:
    panels = shown.panels()
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    footnote = textwrap.wrap("  ".join(shown.notes), 70 * columns)
    width = _WIDTH * columns
    height = _HEIGHT * rows + _FOOT * (1 + len(footnote))
    with style({"font.size": 9}):
        figure = Figure((width, height), dpi=100)
        usual = (0, 0, (_WIDTH - _LEFT - _RIGHT) / width, (_HEIGHT - _BELOW - _ABOVE) / height)
        for at, (effect, limits) in enumerate(panels):
            canvas = AxesCanvas(figure.add_axes(usual))
            effect_chart(canvas, effect, limits, shown.unit)
            row, column = divmod(at, columns)
            _finish_panel(figure, canvas, effect, column * _WIDTH, height - (row + 1) * _HEIGHT)
        figure.text(0.25 / width, 0.1 / height, "\n".join(footnote), color=INK, size="small")
    return figure


def _finish_panel(figure: Figure, canvas: AxesCanvas, effect: Effect, x: float, y: float) -> None:
    """Put a chart in the panel whose lower left corner is at some inches, and give it a title."""
    axes = canvas.axes
    left = max(_LEFT, canvas.level_inches + (0.5 if canvas.y.label else 0.3))
    right = 1.0 if canvas.has_color_bar else _RIGHT
    below = 1.15 if canvas.x.is_crowded else _BELOW
    width = _WIDTH - left - right
    box = np.array([x + left, y + below, width, _HEIGHT - below - _ABOVE])
    canvas.move(tuple(box / np.tile(figure.get_size_inches(), 2)))

    title, note = heading(effect, plain)
    start = (0.25 - left) / width
    axes.set_title(title, x=start, y=1.06, ha="left", weight="bold")
    if note:
        axes.text(start, 1.03, note, transform=axes.transAxes, size=7.5, color=INK)
    if canvas.keys:
        canvas.legend(16, ncols=2 if len(canvas.keys) > 4 else 1, **_PANEL_LEGEND)


def importances(shares: pd.Series, captions: Sequence[str], unit: str) -> Figure:
    """Draw a bar for as many of the first columns as there are captions to put beside them."""
    shown = shares.iloc[: len(captions)]
    places = np.arange(len(captions))
    across = scales.percents(1.05 * shown.max() if shown.any() else 1, "")
    with subplots(size=(11, 1.4 + 0.26 * len(shown))) as (figure, axes):
        canvas = AxesCanvas(axes)
        canvas.set_scales(across, scales.numbers(-0.6, len(shown) - 0.4, ""))
        canvas.boxes(0, places - 0.4, shown, places + 0.4, BLUE)
        # These names have more room than a canvas gives its own.
        axes.set_yticks(places, [plain(name, 26) for name in shown.index])
        axes.invert_yaxis()
        axes.set_xlabel(f"share of the variance of {unit}")
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(places, [plain(caption, 84) for caption in captions])
        beside.tick_params(length=0, labelsize="small")
        beside.spines["right"].set_visible(False)
        if len(shown) < len(shares):
            axes.set_title(f"The {len(shown)} of {len(shares):,} columns that matter most")
    return figure


# The fit.


def points_and_curve(
    x: np.ndarray,
    y: np.ndarray,
    predict: Callable[[np.ndarray], np.ndarray],
    names: Sequence[str],
    is_date: bool = False,
) -> Figure:
    """Draw a model of one column. `names` are the column's and the target's."""
    return _figure_of(fit_charts.curve_chart, x, y, predict, names, is_date)


def residuals(y: np.ndarray, predicted: np.ndarray, target: str) -> Figure:
    rows = {"x": predicted, "y": y - predicted, "kind": "plain", "log": False, "trend": {}}
    return _figure_of(fit_charts.residual_chart, rows, target)


def calibration(means: Summary, target: str) -> Figure:
    return _figure_of(fit_charts.calibration_chart, means, target)


def confusion_matrix(counts: np.ndarray, labels: Sequence[object], title: str) -> Figure:
    names = [plain(label, 20) for label in labels]
    with subplots(size=(5.4, 4.8)) as (figure, axes):
        axes.imshow(counts, cmap="Blues", vmin=0)
        axes.set(xlabel="predicted", ylabel="actual", title=title)
        if len(names) <= _MOST_LABELLED_CLASSES:
            slant = {"rotation": 45, "ha": "right"} if len("".join(names)) > 40 else {}
            axes.set_xticks(range(len(names)), names, **slant)
            axes.set_yticks(range(len(names)), names)
        if len(names) <= _MOST_COUNTED_CLASSES:
            for (row, column), count in np.ndenumerate(counts):
                color = "white" if count > counts.max() / 2 else "black"
                text = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
                axes.text(column, row, text, ha="center", va="center", color=color, size=8)
    return figure


def _figure_of(chart: Callable[..., None], *arguments: Any) -> Figure:
    with subplots() as (figure, axes):
        canvas = AxesCanvas(axes)
        chart(canvas, *arguments)
        if canvas.keys:
            canvas.legend()
    return figure


# The training.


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
    prefixes = [name.removesuffix("loss") for name in history if name.endswith("loss")]
    with slide(title, 1 + len(followed), squeeze=False) as (figure, (panels,)):
        for axes, measure in zip(panels, ["loss", *followed], strict=True):
            shown = history.set_index(along)
            # Before any training a metric is mere chance, and would flatten the rest.
            if measure != "loss":
                shown = shown[shown.index > 0]
            curves = {
                _ROWS.get(prefix, prefix[:-1]): thinned(shown[prefix + measure])
                for prefix in prefixes
                if prefix + measure in shown
            }
            canvas = AxesCanvas(axes)
            loss_chart(canvas, curves, along, measure, optimum if measure == "loss" else None)
            _clear_legend(canvas)
    return figure


def loss_curves(curves: Mapping[str, pd.Series], along: str, title: str = "The loss") -> Figure:
    with slide(title) as (figure, axes):
        canvas = AxesCanvas(axes)
        loss_chart(canvas, curves, along)
        _clear_legend(canvas)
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
    if not isinstance(runs, Mapping):
        runs = {f"run {number}": run for number, run in enumerate(runs, 1)}
    if not runs:
        raise SettingError("There are no runs to draw.")
    curves, diverged = {}, []
    for label, run in runs.items():
        history = getattr(run, "history", run)
        if not (isinstance(history, pd.DataFrame) and measure in history):
            raise SettingError(f"The run {label!r} has no history with a column {measure!r}.")
        name = str(label)
        if isinstance(run, DivergenceError):
            name += " (diverged)"
            diverged.append(name)
        curves[name] = thinned(history.set_index("epoch")[measure])
    # A diverged run is cut off at the top, so that the others keep their shape.
    healthy = [curve.max() for name, curve in curves.items() if name not in diverged]
    top = 40 * abs(max(healthy)) if healthy else np.finfo(np.float32).max
    for name in diverged:
        curve = curves[name].clip(upper=top)
        curves[name] = curve.iloc[: int(np.argmax(np.append(curve, top) == top)) + 1]
    with slide(title) as (figure, axes):
        canvas = AxesCanvas(axes)
        loss_chart(canvas, curves, "epoch", measure, optimum)
        for at, (name, curve) in enumerate(curves.items()):
            if name in diverged:
                axes.plot(curve.iloc[-1:], "^", color=COLORS[at % len(COLORS)], markersize=12)
        _clear_legend(canvas)
    return figure


def penalty_path(path: pd.DataFrame, scores: pd.DataFrame, chosen: float) -> Figure:
    """Draw the coefficients and the held-out loss against alpha."""
    with slide("How the penalty shrinks the coefficients", 2) as (figure, (left, right)):
        canvas = AxesCanvas(left)
        path_chart(canvas, path, chosen)
        lines = [line for _, line in canvas.keys]
        names = [plain(name) for name, _ in canvas.keys]
        figure.legend(lines, names, fontsize="small", loc="outside lower left", ncols=4)
        held_out_chart(AxesCanvas(right), scores, chosen)
        right.set_title(f"chosen: alpha = {chosen:.3g}")
    return figure


def _clear_legend(canvas: AxesCanvas) -> None:
    """Draw the legend where it touches no curve. If there is no such place, make one at the top."""
    if not canvas.keys:
        return
    axes = canvas.axes
    legend = canvas.legend(52)
    paths = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    for place in _LEGEND_PLACES:
        legend.set_loc(place)
        box = legend.get_window_extent()
        if not any(path.intersects_bbox(box, filled=False) for path in paths):
            return
    free = 0.9 - box.height / axes.bbox.height
    if free < 0.5:  # The curves would be squeezed flat.
        legend.set_loc("best")
        return
    start = axes.bbox.x1 - box.width - 0.08 * axes.bbox.width
    beneath = np.linspace(start, axes.bbox.x1)
    curves = [np.transpose(path.vertices) for path in paths if len(path)]
    highest = max(np.interp(beneath, x, y).max() for x, y in curves)
    stretch = (highest - axes.bbox.y0) / (free * axes.bbox.height)
    legend.set_loc("upper right")
    if stretch > 1:
        _, top = (axes.transAxes + axes.transData.inverted()).transform((0, stretch))
        axes.set_ylim(top=top)
