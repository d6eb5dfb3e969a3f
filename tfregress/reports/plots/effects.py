"""The figure of a model's effects: which panels it has, where they go, and on what scales."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfregress.reports.curves import MOST_EFFECTS, Curves, Effect, effect_unit
from tfregress.reports.plots.canvas import plain, style, within
from tfregress.reports.plots.panels import draw_panel, is_crowded, is_surface
from tfregress.reports.plots.ticks import (
    Limits,
    level_label,
)
from tfregress.runs.run import Run
from tfregress.statistics.axes import Names

# In inches. The margins are set here, since a layout engine would double the time to draw.
_WIDTH, _HEIGHT, _FOOT = 4.4, 3.3, 0.13
_LEFT, _RIGHT, _BELOW, _ABOVE, _LETTER = 0.85, 0.2, 0.6, 0.46, 0.068
_MOST_LEVELS, _MOST_CURVES = 20, 8
# An effect shares the scale of a larger one if it fills this much of it.
_SHARED = 0.25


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
            left, right, below = _margins(effect)
            corner = at % columns * _WIDTH, height - (at // columns + 1) * _HEIGHT
            size = _WIDTH - left - right, _HEIGHT - below - _ABOVE
            box = np.array([corner[0] + left, corner[1] + below, *size]) / ([width, height] * 2)
            axes = figure.add_axes(tuple(box))
            draw_panel(axes, effect, limits, f"effect on {within(plain(unit), 28)}")
            _head(axes, effect, (0.25 - left) / size[0])
        figure.text(0.25 / width, 0.1 / height, "\n".join(footnote), color="0.35", size="small")
    return figure


def _head(axes: Axes, effect: Effect, start: float) -> None:
    """Name the first term, and below it whatever else the panel holds."""
    first, *others = (plain(re.sub(r", k=\d+\)$", ")", term)) for term in effect.terms)
    notes = [f"with {within(' + '.join(others), 56)}"] if others else []
    notes += ["interaction only"] * effect.interaction_only
    if len(effect.axes) > 1 and (label := effect.table["class"].iloc[0]) is not None:
        first = f"{within(first, 28)}, for {within(plain(label), 12)}"
    title = first + "*" * (not effect.identified)
    axes.set_title(title, x=start, y=1.06, ha="left", weight="bold")
    if notes:
        axes.text(start, 1.03, notes[0], transform=axes.transAxes, size=7.5, color="0.35")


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
    elif "by" in table and not is_surface(effect):
        table = table[table["by"].isin(table["by"].unique()[:_MOST_CURVES])]
    if "by" in table and not is_surface(effect) and table["share"].sum() > 0:
        seen = table["x"].where(table["share"] > 0).groupby(table["by"])
        table = table[table["x"].between(seen.transform("min"), seen.transform("max"))]
    return replace(effect, table=table)


def _scales(effects: Sequence[Effect]) -> Iterator[Limits]:
    """Put single columns of about the same size on one scale, so that the eye can compare them."""
    own = [_limits(effect.table) for effect in effects]
    groups: list[list[int]] = []
    for at in sorted(range(len(own)), key=lambda at: -np.ptp(own[at])):
        if len(effects[at].axes) > 1:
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


def _margins(effect: Effect) -> tuple[float, float, float]:
    """Return the inches to the left of a panel, to its right and below it."""
    left = _LEFT
    if isinstance(effect.axes[0], Names):
        longest = max(len(level_label(name)) for name in effect.table["x"].unique())
        left = max(left, 0.5 + _LETTER * longest)
    return left, 1.0 if is_surface(effect) else _RIGHT, 1.15 if is_crowded(effect) else _BELOW
