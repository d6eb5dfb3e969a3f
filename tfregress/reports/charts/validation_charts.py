"""The charts of a validation: lift, segments, thresholds and drift."""

import numpy as np
import pandas as pd

from tfregress.reports.charts import scales
from tfregress.reports.charts.canvas import BLUE, COLORS, ORANGE, Canvas, Pen

#: The customary PSI past which a column has moved somewhat, and a long way.
SOME_DRIFT, MUCH_DRIFT = 0.1, 0.25


def lift_chart(canvas: Canvas, lift: pd.DataFrame, unit: str) -> None:
    tenths = lift.index.to_numpy(float)
    across = scales.numbers(0.5, 10.5, "tenth, from the lowest prediction", whole=True)
    canvas.set_scales(across, scales.around(lift[["actual", "expected"]], unit))
    canvas.line(tenths, lift["expected"], Pen(ORANGE), "expected")
    canvas.dots(tenths, lift["actual"], BLUE, label="actual")


def lorenz_chart(canvas: Canvas, lift: pd.DataFrame, weight: str, total: str) -> None:
    """Draw the share of the actual total that the lowest predictions hold."""
    shares = np.linspace(0, 1, len(lift) + 1)
    canvas.set_scales(
        scales.percents(1, f"share of {weight}, from the lowest").widened(0.02, 0.02),
        scales.percents(1, f"share of {total}").widened(0.02, 0.02),
    )
    canvas.guide([0, 1], [0, 1])
    canvas.line(shares, np.append(0, lift["lift"].cumsum() / len(lift)), Pen(BLUE))


def segment_chart(canvas: Canvas, values: pd.Series, label: str, aim: float) -> None:
    """Draw a figure of each segment, and the line that it should be on."""
    places = np.arange(len(values))
    across = scales.levels(list(map(str, values.index)), "")
    canvas.set_scales(across, scales.around([*values, 0.95 * aim, 1.05 * aim], label))
    canvas.guide([across.low, across.high], aim)
    canvas.segments(places, aim, places, values, Pen(BLUE, 1.5, alpha=0.5))
    canvas.dots(places, values, BLUE)


def threshold_chart(canvas: Canvas, thresholds: pd.DataFrame) -> None:
    at = thresholds.index.to_numpy(float)
    across = scales.around(np.append(at, 0), "threshold")
    canvas.set_scales(across, scales.percents(1, "share").widened(0.02, 0.02))
    for color, name in zip(COLORS, ["recall", "precision", "flagged"], strict=False):
        canvas.line(at, thresholds[name], Pen(color), name)


def drift_chart(canvas: Canvas, psi: pd.Series) -> None:
    places = np.arange(len(psi))
    across = scales.levels(list(psi.index), "")
    canvas.set_scales(across, scales.numbers(0, 1.1 * max(psi.max(), MUCH_DRIFT), "PSI"))
    canvas.boxes(places - 0.3, 0, places + 0.3, psi, BLUE)
    for level in (SOME_DRIFT, MUCH_DRIFT):
        canvas.guide([across.low, across.high], level)
