"""Ticks in a column's own units, and in those of its effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfregress.diagnostics.grids import Axis, CycleGrid, LevelGrid, LineGrid
from tfregress.reports import text
from tfregress.reports.gallery import Limits
from tfregress.reports.plots.canvas import mark_dates, plain, within

_LONGEST_LEVEL = 22


def mark_column(side: Any, axis: Axis) -> None:
    """Label a side of a panel in a column's own units."""
    side.set_label_text(plain(axis.column))
    if isinstance(axis, CycleGrid):
        side.set_ticks(list(axis.ticks), list(axis.ticks.values()), size=8)
        side.set_label_text(f"{plain(axis.column)}, through the {axis.cycle}")
    elif isinstance(axis, LineGrid) and axis.is_date:
        mark_dates(side)
    elif isinstance(axis, LineGrid):
        side.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=axis.extent.whole))
        is_long = axis.extent.high - axis.extent.low >= 10_000
        side.set_major_formatter(lambda at, _: (text.short if is_long else text.tick)(at))


def mark_effects(side: Any, limits: Limits, bins: int = 8) -> None:
    ticks = np.array(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*limits))
    side.set_ticks(ticks[(limits[0] <= ticks) & (ticks <= limits[1])])
    side.set_major_formatter(lambda at, _: text.short(at))


def mark_levels(side: Any, axis: LevelGrid, names: Sequence[str] | pd.Series) -> None:
    side.set_ticks(
        range(len(names)), list(map(level_label, names)), size=8 if len(names) < 16 else 7
    )
    side.set_tick_params(length=0)
    label = within(plain(axis.column), 20 if len(names) < axis.count else 36)
    if len(names) < axis.count:
        label += f": {len(names)} of {axis.count:,} levels"
    side.set_label_text(label)


def mark_missing(axes: Axes, edges: np.ndarray, gap: float) -> None:
    span = edges[-1] - edges[0]
    axes.set_xlim(edges[0] - 0.04 * span, edges[-1])
    ticks = [at for at in axes.get_xticks() if edges[0] - 0.04 * span <= at <= gap - 0.18 * span]
    axes.set_xticks(
        [*ticks, gap], [*axes.xaxis.get_major_formatter().format_ticks(ticks), "missing"]
    )
    axes.set_xlim(right=gap + 0.06 * span)


def level_label(name: str) -> str:
    return within(plain(name), _LONGEST_LEVEL)


def coordinates(values: Any) -> np.ndarray:
    """Convert what an axis shows to Matplotlib's coordinates."""
    values = np.asarray(values)
    return dates.date2num(values) if values.dtype.kind == "M" else values
