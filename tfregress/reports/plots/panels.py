"""One effect on one set of axes: as curves, as levels or as a heat map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tfregress.diagnostics.grids import CycleGrid, LevelGrid, LineGrid
from tfregress.reports import gallery
from tfregress.reports.curves import Effect
from tfregress.reports.gallery import MOST_APART, STRIP, Limits, is_surface
from tfregress.reports.plots.canvas import plain, within
from tfregress.reports.plots.ticks import (
    coordinates,
    mark_column,
    mark_effects,
    mark_levels,
    mark_missing,
)

_GREY = "0.8"


def draw_panel(axes: Axes, effect: Effect, limits: Limits, unit: str) -> None:
    if is_surface(effect):
        _surface(axes, effect, unit)
    elif isinstance(effect.axes[0], LevelGrid):
        _levels(axes, effect, limits, unit)
    else:
        _curves(axes, effect, limits, unit)


def is_crowded(effect: Effect) -> bool:
    """Tell a table of levels whose names must stand upright along its foot."""
    if not (is_surface(effect) and isinstance(effect.axes[1], LevelGrid)):
        return False
    names = effect.table["by"].unique()
    return len(names) * max(map(len, names)) > 30


def _curves(axes: Axes, effect: Effect, limits: Limits, unit: str) -> None:
    axis, groups = effect.axes[0], gallery.groups(effect)
    assert not isinstance(axis, LevelGrid)
    edges = coordinates(axis.shown(axis.edges))
    gap = edges[-1] + 0.12 * (edges[-1] - edges[0])  # Where a missing number is drawn.
    handles = []
    for at, (_, table) in enumerate(groups):
        color, x, apart = f"C{at}", coordinates(table["x"]), table["apart"].to_numpy()
        x = np.where(np.isnan(x), gap, x)
        if isinstance(axis, CycleGrid) and axis.by_weekday:
            handles += axes.plot(x, table["effect"], color=color, linewidth=1)
            apart = np.ones_like(apart)
        else:
            curve, faint = table[~apart], 0.22 if len(groups) == 1 else 0.12
            handles += axes.plot(x[~apart], curve["effect"], color=color, linewidth=1.6)
            axes.fill_between(x[~apart], curve["low"], curve["high"], fc=color, alpha=faint)
        if np.count_nonzero(apart) > MOST_APART:
            areas = 5 + 50 * table["share"][apart].fillna(0)
            axes.scatter(x[apart], table["effect"][apart], areas, color, linewidths=0)
        elif apart.any():
            axes.vlines(x[apart], table["low"][apart], table["high"][apart], color=color)
            axes.plot(x[apart], table["effect"][apart], "o", color=color, markersize=4.5)
    axes.axhline(0, color="0.6", linewidth=0.7, zorder=0)
    low, high = limits
    axes.set_ylim(low - (high - low) * 1.2 * STRIP * (effect.shares is not None), high)
    axes.set(ylabel=unit)
    mark_effects(axes.yaxis, limits)
    mark_column(axes.xaxis, axis)
    if effect.shares is not None:
        _histogram(axes, effect, edges, gap)
    if effect.table["x"].isna().any():
        mark_missing(axes, edges, gap)
    if len(groups) > 1:
        _legend(axes, handles, groups)


def _histogram(axes: Axes, effect: Effect, edges: np.ndarray, gap: float) -> None:
    """Draw the shares of the rows along the foot."""
    heights = STRIP * gallery.histogram(effect, edges, coordinates)
    apart = effect.table[effect.table["apart"]].drop_duplicates("x")
    if len(apart) > MOST_APART:
        apart = apart[apart["x"].isna()]
    foot = axes.get_xaxis_transform()
    axes.fill_between(edges, np.append(heights, 0), step="post", fc=_GREY, transform=foot, zorder=0)
    places = np.nan_to_num(coordinates(apart["x"]), nan=gap)
    for x, share in zip(places, apart["share"], strict=True):
        side = "left" if x < edges.mean() else "right"
        label = f"{_percent(share)} of rows"
        axes.text(x, 1.1 * STRIP, label, transform=foot, ha=side, size=7, color="0.35")


def _levels(axes: Axes, effect: Effect, limits: Limits, unit: str) -> None:
    axis, groups = effect.axes[0], gallery.groups(effect)
    assert isinstance(axis, LevelGrid)
    rank = gallery.level_ranks(axis, first := groups[0][1])
    handles = []
    for at, (_, table) in enumerate(groups):
        y = rank + 0.6 * (0.5 - (at + 0.5) / len(groups))
        axes.hlines(y, table["low"], table["high"], color=f"C{at}", linewidth=1.4, alpha=0.7)
        size = 4.5 if len(groups) == 1 else 3.5
        handles += axes.plot(table["effect"], y, "o", color=f"C{at}", markersize=size)
    axes.axvline(0, color="0.6", linewidth=0.7, zorder=0)
    low, high = limits
    axes.set_xlim(low - (high - low) * 1.2 * STRIP, high)
    axes.set(xlabel=unit, ylim=(-0.6, len(rank) - 0.4))
    mark_effects(axes.xaxis, limits, 5)
    mark_levels(axes.yaxis, axis, first["x"].iloc[np.argsort(rank)])
    if (shares := first["share"]).sum() > 0:
        lengths = STRIP * np.maximum(shares / shares.max(), 0.08)
        thickness, side = min(110 / len(rank), 12), axes.get_yaxis_transform()
        axes.hlines(rank, 0, lengths, color=_GREY, linewidth=thickness, transform=side, zorder=0)
    if len(groups) > 1:
        _legend(axes, handles, groups)


def _surface(axes: Axes, effect: Effect, unit: str) -> None:
    """Draw a heat map, which is blank where there are no rows."""
    (first, second), (order, values, reach) = effect.axes, gallery.surface(effect)
    colors: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    if isinstance(first, LineGrid) and isinstance(second, LineGrid):
        x, y = (coordinates(axis.shown(axis.edges)) for axis in (first, second))
        mesh = axes.pcolormesh(x, y, values.T, **colors)
        mark_column(axes.xaxis, first)
        mark_column(axes.yaxis, second)
    elif isinstance(first, LevelGrid) and isinstance(second, LevelGrid):
        mesh = axes.pcolormesh(range(len(order[1])), range(len(order[0])), values, **colors)
        mark_levels(axes.yaxis, first, order[0])
        mark_levels(axes.xaxis, second, order[1])
        if is_crowded(effect):
            axes.set_xticklabels([within(plain(n), 12) for n in order[1]], rotation=90, size=7)
    axes.set_facecolor("0.85")
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.045, 1)), label=unit)
    bar.outline.set_visible(False)
    mark_effects(bar.ax.yaxis, (-reach, reach))


def _legend(axes: Axes, handles: list[Any], groups: gallery.Groups) -> None:
    labels = [within(plain(name), 16) for name, _ in groups]
    tight: dict[str, Any] = {
        "handlelength": 1,
        "labelspacing": 0.2,
        "columnspacing": 0.8,
        "handletextpad": 0.4,
    }
    above = 0, STRIP, 1, 1 - STRIP
    columns = 1 + (len(labels) > 4)
    axes.legend(handles, labels, fontsize=7.5, ncols=columns, bbox_to_anchor=above, **tight)


def _percent(share: float) -> str:
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"
