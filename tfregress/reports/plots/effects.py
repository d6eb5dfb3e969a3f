"""The figure of a model's effects: a panel for each, with its band and where the data lies."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy import ndimage

from tfregress.reports.curves import MOST_EFFECTS, Curves, Effect, effect_unit
from tfregress.reports.plots.canvas import mark_dates, plain, style, within
from tfregress.runs.run import Run
from tfregress.statistics.axes import Axis, Cycle, Line, Names

# In inches. The margins are set here, since a layout engine would double the time to draw.
_WIDTH, _HEIGHT, _FOOT = 4.4, 3.3, 0.13
_LEFT, _RIGHT, _BELOW, _ABOVE, _LETTER = 0.85, 0.2, 0.6, 0.42, 0.068
_MOST_LEVELS, _MOST_CURVES, _LONGEST_LEVEL = 20, 8, 22
# The share of a panel that is left for the histogram, and its colour.
_STRIP, _GREY = 0.13, "0.8"
# An effect shares the scale of a larger one if it fills this much of it.
_SHARED = 0.25

Limits = tuple[float, float]


def plot_effects(run: Run, terms: Iterable[str] | None = None, level: float = 0.95) -> Figure:
    """Draw the effects of some terms or columns, or else the largest."""
    curves = Curves(run)
    effects = curves.leading(level) if terms is None else curves.named(terms, level)
    notes = []
    if terms is None and len(effects) == MOST_EFFECTS < len(curves.grids):
        notes.append(f"The {len(effects)} largest of {len(curves.grids):,} effects.")
    if any(effect.table["low"].notna().any() for effect in effects):
        notes.append(f"Bands: {100 * level:g}% confidence.")
    if any(effect.shares is not None for effect in effects):
        notes.append("Grey bars: the training rows.")
    if not all(effect.identified for effect in effects):
        notes.append("* Not identified: other terms repeat some of it.")
    return _figure(effects, effect_unit(run), notes)


def _figure(effects: Sequence[Effect], unit: str, notes: list[str]) -> Figure:
    effects = list(map(_thinned, effects))
    scaled = zip(effects, _scales(effects), strict=True)
    panels = [(one, limits) for effect, limits in scaled for one in _by_class(effect)]
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    footnote = textwrap.wrap("  ".join(notes), 70 * columns)
    width, height = _WIDTH * columns, _HEIGHT * rows + _FOOT * (1 + len(footnote))
    with style({"font.size": 9, "axes.formatter.useoffset": False}):
        figure = Figure((width, height), dpi=100)
        for at, (effect, limits) in enumerate(panels):
            left, right = _margins(effect)
            corner = at % columns * _WIDTH, height - (at // columns + 1) * _HEIGHT
            size = _WIDTH - left - right, _HEIGHT - _BELOW - _ABOVE
            box = np.array([corner[0] + left, corner[1] + _BELOW, *size]) / ([width, height] * 2)
            axes = figure.add_axes(tuple(box))
            _draw(axes, effect, limits, f"effect on {within(plain(unit), 28)}")
            start = (0.25 - left) / size[0]
            axes.set_title(_title(effect), x=start, y=1.02, ha="left", weight="bold")
        figure.text(0.25 / width, 0.1 / height, "\n".join(footnote), color="0.35", size="small")
    return figure


def _draw(axes: Axes, effect: Effect, limits: Limits, unit: str) -> None:
    if _is_surface(effect):
        _surface(axes, effect, unit)
    elif isinstance(effect.axes[0], Names):
        _levels(axes, effect, limits, unit)
    else:
        _curves(axes, effect, limits, unit)


def _is_surface(effect: Effect) -> bool:
    first, *second = effect.axes
    return bool(second) and isinstance(first, Names) == isinstance(second[0], Names)


def _title(effect: Effect) -> str:
    """Name the terms. Of too many, the first says the most."""
    terms = " + ".join(effect.terms)
    if len(terms) > 40 and len(effect.terms) > 1:
        terms = f"{effect.terms[0]} + …"
    title = within(" ".join(map(plain, terms.split())), 46) + "*" * (not effect.identified)
    if len(effect.axes) > 1 and (label := effect.table["class"].iloc[0]) is not None:
        return f"{title}, for {within(plain(label), 12)}"
    return title


def _by_class(effect: Effect) -> list[Effect]:
    """Give each class a panel of its own, if two columns leave no room for several."""
    if len(effect.axes) == 1 or effect.table["class"].nunique() < 2:
        return [effect]
    return [replace(effect, table=table) for _, table in effect.table.groupby("class", sort=False)]


def _thinned(effect: Effect) -> Effect:
    """Keep the classes and levels that move the rows most, and curves where their rows lie."""
    table = effect.table
    if table["class"].nunique() > (most := _MOST_CURVES if len(effect.axes) == 1 else 4):
        reach = table["effect"].abs().groupby(table["class"]).mean()
        table = table[table["class"].isin(reach.nlargest(most).index)]
    if "by" not in table and isinstance(effect.axes[0], Names):
        pull = (table["share"].fillna(1) * table["effect"] ** 2).groupby(table["x"]).sum()
        table = table[table["x"].isin(pull.nlargest(_MOST_LEVELS).index)]
    elif "by" in table and not _is_surface(effect):
        table = table[table["by"].isin(table["by"].unique()[:_MOST_CURVES])]
    if "by" in table and not _is_surface(effect) and table["share"].sum() > 0:
        seen = table["x"].where(table["share"] > 0).groupby(table["by"])
        table = table[table["x"].between(seen.transform("min"), seen.transform("max"))]
    return replace(effect, table=table)


def _scales(effects: Sequence[Effect]) -> Iterator[Limits]:
    """Put effects of about the same size on one scale, so that the eye can compare them."""
    own = [_limits(effect.table) for effect in effects]
    groups: list[list[int]] = []
    for at in sorted(range(len(own)), key=lambda at: -np.ptp(own[at])):
        if _is_surface(effects[at]):
            continue
        if not groups or np.ptp(own[at]) < _SHARED * np.ptp(own[groups[-1][0]]):
            groups.append([])
        groups[-1].append(at)
    if len(groups) > 1 and len(groups[-1]) == 1 < len(groups[-2]):
        last = groups.pop()  # On a scale of its own, the one small effect would look large.
        groups[-1] += last
    for at in range(len(own)):
        alike = np.array([own[one] for one in next((g for g in groups if at in g), [at])])
        low, high = alike.min(), alike.max()
        margin = 0.05 * (high - low) or 1
        yield low - margin, high + margin


def _limits(table: pd.DataFrame) -> Limits:
    """Hold zero, the effect, and the band but for where it flares."""
    low, high = min(table["effect"].min(), 0), max(table["effect"].max(), 0)
    reach = np.nan_to_num(max((table["high"] - table["effect"]).median() * 2, (high - low) / 4))
    return (
        np.fmin(low, max(table["low"].min(), low - reach)),
        np.fmax(high, min(table["high"].max(), high + reach)),
    )


def _margins(effect: Effect) -> tuple[float, float]:
    left = _LEFT
    if isinstance(effect.axes[0], Names):
        longest = max(len(_level(name)) for name in effect.table["x"].unique())
        left = max(left, 0.5 + _LETTER * longest)
    return left, 1.0 if _is_surface(effect) else _RIGHT


def _groups(effect: Effect) -> list[tuple[Any, pd.DataFrame]]:
    """Split into a curve for each level of a second column, or for each class."""
    table, by = effect.table, effect.axes[-1]
    if "by" in table and isinstance(by, Names):
        return sorted(table.groupby("by"), key=lambda group: _places(by)[group[0]])
    return list(table.groupby("class", sort=False, dropna=False))


def _curves(axes: Axes, effect: Effect, limits: Limits, unit: str) -> None:
    axis, groups = effect.axes[0], _groups(effect)
    assert not isinstance(axis, Names)
    edges = _placed(axis.shown(axis.edges))
    gap = edges[-1] + 0.12 * (edges[-1] - edges[0])  # Where a missing number is drawn.
    handles = []
    for at, (_, table) in enumerate(groups):
        color, x, apart = f"C{at}", _placed(table["x"]), table["apart"].to_numpy()
        x = np.where(np.isnan(x), gap, x)
        if isinstance(axis, Cycle) and axis.by_weekday:
            handles += axes.plot(x, table["effect"], color=color, linewidth=1)
            apart = np.ones_like(apart)
        else:
            curve, faint = table[~apart], 0.22 if len(groups) == 1 else 0.12
            handles += axes.plot(x[~apart], curve["effect"], color=color, linewidth=1.6)
            axes.fill_between(x[~apart], curve["low"], curve["high"], fc=color, alpha=faint)
        if apart.any():
            axes.vlines(x[apart], table["low"][apart], table["high"][apart], color=color)
            axes.plot(x[apart], table["effect"][apart], "o", color=color, markersize=4.5)
    axes.axhline(0, color="0.6", linewidth=0.7, zorder=0)
    low, high = limits
    axes.set_ylim(low - (high - low) * 1.2 * _STRIP * (effect.shares is not None), high)
    axes.set(ylabel=unit)
    _mark_effects(axes.yaxis, limits)
    _mark(axes.xaxis, axis)
    if effect.shares is not None:
        _histogram(axes, effect, edges, gap)
    if effect.table["x"].isna().any():
        _mark_missing(axes, edges, gap)
    if len(groups) > 1:
        _legend(axes, handles, groups)


def _histogram(axes: Axes, effect: Effect, edges: np.ndarray, gap: float) -> None:
    """Draw the shares of the rows along the foot. Any bin that has rows is tall enough to see."""
    assert effect.shares is not None
    shares = effect.shares.reshape(len(effect.shares), -1).sum(axis=1)[: len(edges) - 1]
    heights = _STRIP * np.where(shares > 0, np.maximum(shares / (shares.max() or 1), 0.06), 0)
    foot = axes.get_xaxis_transform()
    axes.fill_between(edges, np.append(heights, 0), step="post", fc=_GREY, transform=foot, zorder=0)
    apart = effect.table[effect.table["apart"]].drop_duplicates("x")
    places = np.nan_to_num(_placed(apart["x"]), nan=gap)
    for x, share in zip(places, apart["share"], strict=True):
        side = "left" if x < edges.mean() else "right"
        label = f"{_percent(share)} of rows"
        axes.text(x, 1.1 * _STRIP, label, transform=foot, ha=side, size=7, color="0.35")


def _mark_missing(axes: Axes, edges: np.ndarray, gap: float) -> None:
    span = edges[-1] - edges[0]
    axes.set_xlim(edges[0] - 0.04 * span, edges[-1])
    ticks = [at for at in axes.get_xticks() if edges[0] - 0.04 * span <= at <= gap - 0.18 * span]
    axes.set_xticks(
        [*ticks, gap], [*axes.xaxis.get_major_formatter().format_ticks(ticks), "missing"]
    )
    axes.set_xlim(right=gap + 0.06 * span)


def _levels(axes: Axes, effect: Effect, limits: Limits, unit: str) -> None:
    axis, groups = effect.axes[0], _groups(effect)
    assert isinstance(axis, Names)
    first = groups[0][1]
    order = first["effect"] if axis.levels else first["x"].map(_places(axis))
    rank = order.rank(method="first").to_numpy() - 1
    handles = []
    for at, (_, table) in enumerate(groups):
        y = rank + 0.6 * (0.5 - (at + 0.5) / len(groups))
        axes.hlines(y, table["low"], table["high"], color=f"C{at}", linewidth=1.4, alpha=0.7)
        size = 4.5 if len(groups) == 1 else 3.5
        handles += axes.plot(table["effect"], y, "o", color=f"C{at}", markersize=size)
    axes.axvline(0, color="0.6", linewidth=0.7, zorder=0)
    low, high = limits
    axes.set_xlim(low - (high - low) * 1.2 * _STRIP, high)
    axes.set(xlabel=unit, ylim=(-0.6, len(rank) - 0.4))
    _mark_effects(axes.xaxis, limits, 5)
    _mark_levels(axes.yaxis, axis, first["x"].iloc[np.argsort(rank)])
    if (shares := first["share"]).sum() > 0:
        lengths = _STRIP * np.maximum(shares / shares.max(), 0.08)
        thickness, side = min(110 / len(rank), 12), axes.get_yaxis_transform()
        axes.hlines(rank, 0, lengths, color=_GREY, linewidth=thickness, transform=side, zorder=0)
    if len(groups) > 1:
        _legend(axes, handles, groups)


def _surface(axes: Axes, effect: Effect, unit: str) -> None:
    """Draw a heat map, which is blank where there are no rows."""
    first, second = effect.axes
    table = effect.table
    cells = pd.MultiIndex.from_frame(table[["x", "by"]])
    order = [
        sorted(table[name].unique(), key=_places(axis).__getitem__)
        if isinstance(axis, Names)
        else axis.shown(axis.grid)
        for name, axis in (("x", first), ("by", second))
    ]
    whole = table.set_index(cells).reindex(pd.MultiIndex.from_product(order))
    values, shares = (whole[n].to_numpy().reshape(len(order[0]), -1) for n in ("effect", "share"))
    if np.nansum(shares) > 0:
        near = shares > 0
        if isinstance(first, Line):  # The shares are a sample's, which has holes.
            near |= ndimage.binary_closing(near, np.ones((3, 3)))
        values = np.where(near, values, np.nan)
    reach = np.nanquantile(np.abs(values), 0.98) or 1
    colors: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    if isinstance(first, Line) and isinstance(second, Line):
        x, y = (_placed(axis.shown(axis.edges)) for axis in (first, second))
        mesh = axes.pcolormesh(x, y, values.T, **colors)
        _mark(axes.xaxis, first)
        _mark(axes.yaxis, second)
    elif isinstance(first, Names) and isinstance(second, Names):
        mesh = axes.pcolormesh(range(len(order[1])), range(len(order[0])), values, **colors)
        _mark_levels(axes.yaxis, first, order[0])
        _mark_levels(axes.xaxis, second, order[1])
        if len(order[1]) * max(map(len, order[1])) > 30:
            labels = [within(plain(name), 9) for name in order[1]]
            axes.set_xticklabels(labels, rotation=35, ha="right", rotation_mode="anchor", size=7)
            axes.set_xlabel("")
    axes.set_facecolor("0.85")
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.045, 1)), label=unit)
    bar.outline.set_visible(False)
    _mark_effects(bar.ax.yaxis, (-reach, reach))


def _legend(axes: Axes, handles: list[Any], groups: list[tuple[Any, pd.DataFrame]]) -> None:
    labels = [within(plain(name), 16) for name, _ in groups]
    tight: dict[str, Any] = {
        "handlelength": 1,
        "labelspacing": 0.2,
        "columnspacing": 0.8,
        "handletextpad": 0.4,
    }
    axes.legend(handles, labels, fontsize=7.5, ncols=1 + (len(labels) > 4), **tight)


def _mark(side: Any, axis: Axis) -> None:
    """Label a side of a panel in a column's own units."""
    side.set_label_text(plain(axis.column))
    if isinstance(axis, Cycle):
        side.set_ticks(list(axis.ticks), list(axis.ticks.values()), size=8)
        side.set_label_text(f"{plain(axis.column)}, through the {axis.cycle}")
    elif isinstance(axis, Line) and axis.is_date:
        mark_dates(side)
    elif isinstance(axis, Line):
        side.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=axis.extent.whole))
        is_long = axis.extent.high - axis.extent.low >= 10_000
        side.set_major_formatter(FuncFormatter(_short if is_long else _number))


def _mark_effects(side: Any, limits: Limits, bins: int = 8) -> None:
    ticks = np.array(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*limits))
    side.set_ticks(ticks[(limits[0] <= ticks) & (ticks <= limits[1])])
    side.set_major_formatter(FuncFormatter(_short))


def _mark_levels(side: Any, axis: Names, names: Sequence[str] | pd.Series) -> None:
    side.set_ticks(range(len(names)), list(map(_level, names)), size=8 if len(names) < 16 else 7)
    side.set_tick_params(length=0)
    label = within(plain(axis.column), 20 if len(names) < axis.count else 36)
    if len(names) < axis.count:
        label += f": {len(names)} of {axis.count:,} levels"
    side.set_label_text(label)


def _places(axis: Names) -> dict[str, Any]:
    """Give what to sort levels by: their order in the schema, or their value."""
    return dict(zip(axis.shown(axis.grid), axis.grid, strict=True))


def _level(name: str) -> str:
    return within(plain(name), _LONGEST_LEVEL)


def _placed(values: Any) -> np.ndarray:
    """Convert what an axis shows to Matplotlib's coordinates."""
    values = np.asarray(values)
    return dates.date2num(values) if values.dtype.kind == "M" else values


def _number(value: float, _: object = None) -> str:
    return f"{value + 0.0:{',' if abs(value) >= 10_000 else ''}.10g}".replace("-", "−")


def _short(value: float, _: object = None) -> str:
    """Spell a number in few letters, as 20k."""
    for size, letter in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if size <= abs(value) < 1e12:
            return _number(value / size) + letter
    return _number(value)


def _percent(share: float) -> str:
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"
