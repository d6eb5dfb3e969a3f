"""The chart of one effect: curves, levels or a heat map."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import ndimage

from tfregress.diagnostics.grids import CycleGrid, LevelGrid, LineGrid
from tfregress.reports import text
from tfregress.reports.charts import scales
from tfregress.reports.charts.canvas import COLORS, GREY, Canvas, Pen
from tfregress.reports.charts.scales import Scale, days
from tfregress.reports.effects.curves import Effect
from tfregress.reports.effects.gallery import Limits

#: The rows of an effect's table for each level or class. A single series has no name.
_Series: TypeAlias = list[tuple[str | None, pd.DataFrame]]

#: The share of a chart that is left for the histogram.
STRIP = 0.13
# More points than this beside a curve are small dots, and their rows count in the histogram.
_MOST_APART = 7
# The share of a chart's width that a note on such a point takes.
_NOTE = 0.22


def effect_chart(canvas: Canvas, effect: Effect, limits: Limits, unit: str) -> None:
    """Draw an effect. Unless it is a heat map, its scale reaches to the `limits`."""
    axis, label = effect.axes[0], f"effect on {unit}"
    if effect.is_surface:
        _surface(canvas, effect, label)
    elif isinstance(axis, LevelGrid):
        _levels(canvas, effect, axis, scales.numbers(*limits, label))
    else:
        _curves(canvas, effect, axis, scales.numbers(*limits, label))


def _curves(canvas: Canvas, effect: Effect, axis: LineGrid | CycleGrid, y: Scale) -> None:
    x = _column_scale(axis)
    edges = days(axis.shown(axis.edges))
    gap = edges[-1] + 0.12 * (edges[-1] - edges[0])  # Where a missing number is drawn.
    if effect.table["x"].isna().any():
        ticks = {at: name for at, name in x.ticks.items() if at < gap - 0.2 * (x.high - x.low)}
        x = replace(x, ticks=ticks | {gap: "missing"}, kept=gap).widened(0, 0.18)
    if effect.shares is None:
        canvas.set_scales(x.widened(0.02, 0.02), y)
    else:
        canvas.set_scales(x.widened(0.02, 0.02), y.widened(1.2 * STRIP, 0))
        _histogram(canvas, effect, edges, gap, STRIP * (y.high - y.low))
    canvas.guide([canvas.x.low, canvas.x.high], 0)

    series = _series(effect)
    for color, (name, table) in zip(COLORS, series, strict=False):
        at = np.nan_to_num(days(table["x"]), nan=gap)
        value, low, high = (table[column].to_numpy() for column in ("effect", "low", "high"))
        if isinstance(axis, CycleGrid) and axis.by_weekday:
            apart = np.ones(len(table), bool)
            canvas.line(at, value, Pen(color, 1), name)
        else:
            apart = table["apart"].to_numpy()
            alpha = 0.2 if len(series) == 1 else 0.12
            canvas.band(at[~apart], low[~apart], high[~apart], color, alpha)
            canvas.line(at[~apart], value[~apart], Pen(color), name)
        if np.count_nonzero(apart) > _MOST_APART:  # Each dot grows with its rows.
            radii = np.sqrt(2.2 + 16 * table["share"].fillna(0).to_numpy()).round(1)
            for radius in np.unique(radii[apart]):
                alike = apart & (radii == radius)
                canvas.dots(at[alike], value[alike], color, radius)
        elif apart.any():
            canvas.error_bars(at[apart], low[apart], at[apart], high[apart], color)
            canvas.dots(at[apart], value[apart], color)


def _histogram(
    canvas: Canvas, effect: Effect, edges: np.ndarray, gap: float, height: float
) -> None:
    """Show where the rows lie: as bars along the foot, and in words for the points apart."""
    assert effect.shares is not None
    shares = effect.shares.reshape(len(effect.shares), -1).sum(axis=1)[: len(edges) - 1]
    table = effect.table
    rows = np.flatnonzero(table["apart"])
    places, first = np.unique(days(table["x"])[rows], return_index=True)
    apart = table["share"].to_numpy()[rows[first]]
    if len(places) > _MOST_APART:
        known = ~np.isnan(places)
        shares = shares + np.histogram(places[known], edges, weights=apart[known])[0]
        places, apart = places[~known], apart[~known]
    # Any bin that has rows is high enough to be seen.
    heights = np.where(shares > 0, np.maximum(shares / (shares.max() or 1), 0.06), 0)
    foot = canvas.y.low
    canvas.boxes(edges[:-1], foot, edges[1:], foot + height * heights, GREY)

    taken: list[float] = []
    for share, at in sorted(zip(apart, np.nan_to_num(places, nan=gap), strict=True), reverse=True):
        place = canvas.x.shares(at)[0]
        start = place if place < 0.5 else place - _NOTE
        if 0 <= place <= 1 and all(abs(start - other) > _NOTE for other in taken):
            canvas.note(at, foot + 1.1 * height, f"{_percent(share)} of rows")
            taken.append(start)


def _levels(canvas: Canvas, effect: Effect, axis: LevelGrid, x: Scale) -> None:
    series = _series(effect)
    first = series[0][1]
    # A category's levels are in the order of their effects, and a number's in its own.
    order = first["effect"] if axis.levels else first["x"].map(_level_order(axis))
    rank = order.rank(method="first").to_numpy() - 1
    y = _level_scale(axis, first["x"].iloc[np.argsort(rank)].tolist())
    if len(rank) == axis.count:  # The chart's title is label enough.
        y = replace(y, label="")
    canvas.set_scales(x.widened(1.2 * STRIP, 0), y)

    shares = first["share"].to_numpy()
    if shares.sum() > 0:
        lengths = STRIP * (x.high - x.low) * np.maximum(shares / shares.max(), 0.08)
        half = min(0.35, 0.04 * len(rank))
        canvas.boxes(canvas.x.low, rank - half, canvas.x.low + lengths, rank + half, GREY)
    canvas.guide(0, [y.low, y.high])
    radius = 3 if len(series) == 1 else 2.3
    for at, (color, (name, table)) in enumerate(zip(COLORS, series, strict=False)):
        up = rank + 0.6 * (0.5 - (at + 0.5) / len(series))
        canvas.error_bars(table["low"], up, table["high"], up, color)
        canvas.dots(table["effect"], up, color, radius, label=name)


def _surface(canvas: Canvas, effect: Effect, label: str) -> None:
    """Draw a heat map, which is blank where there are no rows."""
    first, second = effect.axes
    if isinstance(first, LevelGrid) and isinstance(second, LevelGrid):
        rows = sorted(effect.table["x"].unique(), key=_level_order(first).__getitem__)
        columns = sorted(effect.table["by"].unique(), key=_level_order(second).__getitem__)
        canvas.set_scales(_level_scale(second, columns), _level_scale(first, rows))
        x_edges = np.arange(len(columns) + 1) - 0.5
        y_edges = np.arange(len(rows) + 1) - 0.5
        values = _cells(effect, rows, columns)
    else:
        assert isinstance(first, LineGrid) and isinstance(second, LineGrid)
        canvas.set_scales(_column_scale(first), _column_scale(second))
        x_edges, y_edges = first.edges, second.edges
        values = _cells(effect, first.shown(first.grid), second.shown(second.grid)).T
    reach = float(np.nanquantile(np.abs(values), 0.98)) or 1
    canvas.heat_map(x_edges, y_edges, values, scales.numbers(-reach, reach, label))


def _cells(effect: Effect, rows: Any, columns: Any) -> np.ndarray:
    """Tabulate a pair's effect by the values of its two columns, with NaN where no rows are."""
    whole = effect.table.set_index(["x", "by"]).reindex(pd.MultiIndex.from_product([rows, columns]))
    values = whole["effect"].to_numpy().reshape(len(rows), -1)
    shares = whole["share"].to_numpy().reshape(len(rows), -1)
    if not np.nansum(shares) > 0:
        return values
    near = shares > 0
    if isinstance(effect.axes[0], LineGrid):  # The shares are a sample's, which has holes.
        near |= ndimage.binary_closing(near, np.ones((3, 3)))
    return np.where(near, values, np.nan)


def _series(effect: Effect) -> _Series:
    """Split an effect by the levels of a second column, or by class."""
    table, by = effect.table, effect.axes[-1]
    groups: list[tuple[Any, pd.DataFrame]] = []
    if "by" in table and isinstance(by, LevelGrid):
        order = _level_order(by)
        groups = sorted(table.groupby("by"), key=lambda group: order[group[0]])
    elif table["class"].iat[0] is not None:
        groups = list(table.groupby("class", sort=False))
    if len(groups) < 2:
        return [(None, table)]
    return [(str(name), rows) for name, rows in groups]


def _level_order(axis: LevelGrid) -> dict[Any, Any]:
    """Give what to sort levels by: their order in the schema, or their value."""
    return dict(zip(axis.shown(axis.grid), axis.grid, strict=True))


def _column_scale(axis: LineGrid | CycleGrid) -> Scale:
    low, high = days(axis.shown(axis.edges))[[0, -1]].tolist()
    if isinstance(axis, CycleGrid):
        return Scale(low, high, axis.ticks, f"{axis.column}, through the {axis.cycle}")
    if axis.is_date:
        return scales.dates(low, high, axis.column)
    return scales.numbers(low, high, axis.column, axis.extent.whole)


def _level_scale(axis: LevelGrid, names: list[str]) -> Scale:
    if len(names) == axis.count:
        return scales.levels(names, text.cut(axis.column, 36))
    return scales.levels(names, f"{text.cut(axis.column, 22)}: {len(names)} of {axis.count:,}")


def _percent(share: float) -> str:
    if share < 0.01:
        return "<1%"
    return ">99%" if share > 0.99 else f"{share:.0%}"
