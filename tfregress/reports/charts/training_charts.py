"""The charts of how a model was trained: its loss, and the path of its penalty."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd

from tfregress.reports.charts import scales
from tfregress.reports.charts.canvas import BLUE, COLORS, GREY, Canvas, Pen

# Curves differ in their dashes too, so that they stay visible where they coincide.
_DASHES = [(), (3.7, 1.6), (6.4, 1.6, 1, 1.6), (1, 1.65), (1, 4)]
_MOST_DOTTED = 30
_MOST_PATHS = 200


def loss_chart(
    canvas: Canvas,
    curves: Mapping[str, pd.Series],
    along: str,
    measure: str = "loss",
    optimum: float | None = None,
) -> None:
    """Draw some curves, each indexed by its steps or epochs.

    Args:
        along: What the index counts.
        optimum: The lowest loss that the model can reach.
    """
    curves = {name: curve[np.isfinite(curve)] for name, curve in curves.items()}
    steps = np.concatenate([curve.index for curve in curves.values()])
    values = np.concatenate(list(curves.values()))
    lowest, highest = values.min(initial=np.inf), values.max(initial=-np.inf)
    is_near = optimum is not None and optimum > lowest / 1000
    span = np.append(values, [optimum] if is_near else [])
    if steps.max(initial=0) >= 1000:  # Most of the fall is in the first steps.
        x = scales.counts(steps.max(), along)
    else:
        x = scales.around(steps, along, whole=True)
    scale_of = scales.logs if highest > 30 * lowest > 0 else scales.around
    canvas.set_scales(x, scale_of(span, measure))

    is_named = len(curves) > 1 or optimum is not None
    for (name, curve), color, dashes in zip(curves.items(), cycle(COLORS), cycle(_DASHES)):
        canvas.line(curve.index, curve, Pen(color, 1.7, dashes), name if is_named else None)
        if len(curve) < _MOST_DOTTED:
            canvas.dots(curve.index, curve, color, 1.8)
    if optimum is not None:
        label = f"exact optimum, {optimum:.6g}"
        if is_near:
            canvas.line([x.low, x.high], optimum, Pen("black", 0.75), label)
        else:
            canvas.line([], [], Pen("black", alpha=0), f"{label}, lies far below")


def thinned(curve: pd.Series, points: int = 1000) -> pd.Series:
    """Keep some points that are evenly spaced, and as many that are so on a log scale."""
    curve = curve.dropna()
    if curve.empty:
        return curve
    spacings = [space(1, len(curve), points) for space in (np.linspace, np.geomspace)]
    return curve.iloc[np.unique(np.round(spacings).astype(int)) - 1]


def path_chart(canvas: Canvas, path: pd.DataFrame, chosen: float) -> None:
    """Draw the largest coefficients against alpha, and name as many as there are colours."""
    largest = np.argsort(-path.abs().max().to_numpy(), kind="stable")[:_MOST_PATHS]
    y = scales.around(path.iloc[:, largest], "coefficient of the standardised term")
    canvas.set_scales(scales.logs(path.index, "alpha"), y)
    for at in largest[len(COLORS) :]:
        canvas.line(path.index, path.iloc[:, at], Pen(GREY, 0.6))
    for color, at in zip(COLORS, largest, strict=False):
        canvas.line(path.index, path.iloc[:, at], Pen(color, 1.7), str(path.columns[at]))
    _mark_alpha(canvas, chosen)


def held_out_chart(canvas: Canvas, scores: pd.DataFrame, chosen: float) -> None:
    """Draw the held-out loss against alpha, with a band of one standard error."""
    loss = scores["loss"]
    low, high = loss - scores["std_err"], loss + scores["std_err"]
    y = scales.around(np.concatenate([loss, low, high]), "held-out loss")
    canvas.set_scales(scales.logs(scores.index, "alpha"), y)
    canvas.band(scores.index, low, high, BLUE, 0.2)
    canvas.line(scores.index, loss, Pen(BLUE, 1.7))
    _mark_alpha(canvas, chosen)


def _mark_alpha(canvas: Canvas, alpha: float) -> None:
    canvas.line(alpha, [canvas.y.low, canvas.y.high], Pen("black", 1.7, (1, 1.65)))
