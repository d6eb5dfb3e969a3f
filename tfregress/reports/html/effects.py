"""Each effect as a chart of the page: curves, levels or a heat map."""

import numpy as np

from tfregress.diagnostics.grids import Axis, CycleGrid, LevelGrid, LineGrid
from tfregress.reports import gallery, text
from tfregress.reports.curves import Effect
from tfregress.reports.gallery import STRIP, Gallery, Limits
from tfregress.reports.html import markup, scales
from tfregress.reports.html.chart import COLORS, GREY, Chart, legend
from tfregress.reports.html.scales import Scale, days

# A heat map has so many shades on either side of zero, between these colours.
_SHADES = 10
_COLD, _NEUTRAL, _WARM = (33, 102, 172), (247, 247, 247), (178, 24, 43)


def effect_cards(shown: Gallery) -> list[str]:
    return [_card(effect, limits, f"effect on {shown.unit}") for effect, limits in shown.panels()]


def _card(effect: Effect, limits: Limits, unit: str) -> str:
    if gallery.is_surface(effect):
        drawn = _surface(effect, unit)
    else:
        groups = gallery.groups(effect)
        draw = _levels if isinstance(effect.axes[0], LevelGrid) else _curves
        drawn = draw(effect, groups, scales.numbers(*limits, unit)).image()
        drawn += legend(str(name) for name, _ in groups) if len(groups) > 1 else ""
    title, note = gallery.heading(effect, text.cut)
    return markup.card(title, drawn, subtitle=note)


def _curves(effect: Effect, groups: gallery.Groups, y: Scale) -> Chart:
    axis = effect.axes[0]
    assert not isinstance(axis, LevelGrid)
    x, edges = _column_scale(axis), days(axis.shown(axis.edges))
    gap = edges[-1] + 0.12 * (edges[-1] - edges[0])  # Where a missing number is drawn.
    if effect.table["x"].isna().any():
        ticks = {at: name for at, name in x.ticks.items() if at < gap - 0.2 * (x.high - x.low)}
        x = x._replace(ticks=ticks | {gap: "missing"}).widened(0, 0.18)
    strip = STRIP * (y.high - y.low) * (effect.shares is not None)
    chart = Chart(x.widened(0.02, 0.02), y._replace(low=y.low - 1.2 * strip))
    if effect.shares is not None:
        tops = chart.y.low + strip * gallery.histogram(effect, edges, days)
        chart.boxes(edges[:-1], chart.y.low, edges[1:], tops, GREY)
    chart.guide([chart.x.low, chart.x.high], 0)
    for color, (_, table) in zip(COLORS, groups, strict=False):
        at, apart = np.nan_to_num(days(table["x"]), nan=gap), table["apart"].to_numpy()
        value, low, high = (table[name].to_numpy() for name in ("effect", "low", "high"))
        if isinstance(axis, CycleGrid) and axis.by_weekday:
            chart.line(at, value, color, 1)
            apart = np.ones_like(apart)
        chart.band(at[~apart], low[~apart], high[~apart], color, 0.12 if groups[1:] else 0.2)
        chart.line(at[~apart], value[~apart], color)
        if is_few := np.count_nonzero(apart) <= gallery.MOST_APART:
            chart.segments(at[apart], low[apart], at[apart], high[apart], color)
        chart.dots(at[apart], value[apart], color, 3 if is_few else 1.8)
    return chart


def _levels(effect: Effect, groups: gallery.Groups, x: Scale) -> Chart:
    axis, first = effect.axes[0], groups[0][1]
    assert isinstance(axis, LevelGrid)
    rank, strip = gallery.level_ranks(axis, first), STRIP * (x.high - x.low)
    y = _level_scale(axis, first["x"].iloc[np.argsort(rank)].tolist())
    is_whole = len(rank) == axis.count  # Then the card's title is label enough.
    chart = Chart(x._replace(low=x.low - 1.2 * strip), y._replace(label="") if is_whole else y)
    if (shares := first["share"].to_numpy()).sum() > 0:
        ends = chart.x.low + strip * np.maximum(shares / shares.max(), 0.08)
        half = min(0.35, 0.04 * len(rank))
        chart.boxes(chart.x.low, rank - half, ends, rank + half, GREY)
    chart.guide(0, [y.low, y.high])
    for at, (color, (_, table)) in enumerate(zip(COLORS, groups, strict=False)):
        up = rank + 0.6 * (0.5 - (at + 0.5) / len(groups))
        chart.segments(table["low"], up, table["high"], up, color)
        chart.dots(table["effect"], up, color, 2.3 if groups[1:] else 3)
    return chart


def _surface(effect: Effect, unit: str) -> str:
    (first, second), (order, values, reach) = effect.axes, gallery.surface(effect)
    if isinstance(first, LineGrid) and isinstance(second, LineGrid):
        chart, values = Chart(_column_scale(first), _column_scale(second)), values.T
        across, up = first.edges, second.edges
    else:
        assert isinstance(first, LevelGrid) and isinstance(second, LevelGrid)
        x, y = _level_scale(second, order[1]), _level_scale(first, order[0])
        chart = Chart(x, y, upright=len(order[1]) * max(map(text.width, order[1])) > 26)
        across, up = (np.arange(len(names) + 1) - 0.5 for names in order[::-1])
    chart.boxes(chart.x.low, chart.y.low, chart.x.high, chart.y.high, GREY)
    shades = np.round(np.clip(values / reach, -1, 1) * _SHADES)
    for shade in np.unique(shades[np.isfinite(shades)]):
        row, column = np.nonzero(shades == shade)
        chart.boxes(across[column], up[row], across[column + 1], up[row + 1], _color(shade))
    ramp = "".join(markup.swatch(_color(shade), 5) for shade in range(-_SHADES, _SHADES + 1))
    size = text.short(float(f"{reach:.2g}"))
    keys = [markup.tag("span", text.cut(unit, 40)), f" <span>−{size} {ramp} {size}</span>"]
    return chart.image() + markup.wrap("div", keys, "legend")


def _color(shade: float) -> str:
    share, end = abs(shade) / _SHADES, _WARM if shade > 0 else _COLD
    parts = (round(a + (b - a) * share) for a, b in zip(_NEUTRAL, end, strict=True))
    return f"#{bytes(parts).hex()}"


def _column_scale(axis: Axis) -> Scale:
    assert not isinstance(axis, LevelGrid)
    low, high = days(axis.shown(axis.edges))[[0, -1]].tolist()
    if isinstance(axis, CycleGrid):
        return Scale(low, high, axis.ticks, f"{axis.column}, through the {axis.cycle}")
    if axis.is_date:
        return scales.dates(low, high, axis.column)
    return scales.numbers(low, high, axis.column, axis.extent.whole)


def _level_scale(axis: LevelGrid, names: list[str]) -> Scale:
    some = f": {len(names)} of {axis.count:,}" * (len(names) < axis.count)
    return scales.names(names, text.cut(axis.column, 22 if some else 36) + some)
