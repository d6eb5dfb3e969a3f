"""Which effects a report shows, and on what scales. The figure and the page both draw this."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import ndimage

from tfregress.diagnostics.grids import LevelGrid, LineGrid
from tfregress.reports.curves import MOST_EFFECTS, Curves, Effect, effect_unit

Limits = tuple[float, float]
Groups = list[tuple[Any, pd.DataFrame]]

#: The share of a panel that is left for the histogram.
STRIP = 0.13
#: More points than this beside a curve are small dots, and their rows count in the histogram.
MOST_APART = 7
_MOST_LEVELS, _MOST_CURVES = 20, 8
# An effect shares the scale of a larger one if it fills this much of it.
_SHARED = 0.25


@dataclass(frozen=True)
class Gallery:
    """Some effects, cut down to what a panel has room for.

    Attributes:
        total: If these are the largest effects, how many the model has.
        level: The confidence of the bands.
    """

    effects: list[Effect]
    unit: str
    total: int
    level: float
    most: int

    @classmethod
    def of(
        cls,
        curves: Curves,
        terms: Iterable[str] | None = None,
        level: float = 0.95,
        most: int = MOST_EFFECTS,
    ) -> Self:
        """Take the effects of some terms or columns, or else the `most` largest."""
        effects = curves.leading(level, most) if terms is None else curves.named(terms, level)
        total = len(curves.grids) if terms is None else 0
        return cls(list(map(_thinned, effects)), effect_unit(curves.run), total, level, most)

    def first(self, most: int = MOST_EFFECTS) -> Self:
        return replace(self, effects=self.effects[:most], most=most)

    def panels(self) -> list[tuple[Effect, Limits]]:
        scaled = zip(self.effects, _scales(self.effects), strict=True)
        return [(one, limits) for effect, limits in scaled for one in _by_class(effect)]

    @property
    def notes(self) -> list[str]:
        effects, notes = self.effects, []
        if len(effects) == self.most < self.total:
            notes.append(f"The {len(effects)} largest of {self.total:,} effects.")
        if any(effect.table["low"].notna().any() for effect in effects):
            notes.append(f"Bands: {100 * self.level:g}% confidence.")
        if any(effect.shares is not None for effect in effects):
            notes.append("Grey bars: the training rows.")
        if not all(effect.identified for effect in effects):
            notes.append("* Not identified: other terms repeat some of it.")
        return notes


def heading(effect: Effect, cut: Callable[[Any, int], str]) -> tuple[str, str]:
    """Name a panel's first term, and then whatever else it holds. `cut` shortens a name."""
    first, *others = (re.sub(r", k=\d+\)$", ")", term) for term in effect.terms)
    title = cut(first, 40)
    if len(effect.axes) > 1 and (label := effect.table["class"].iloc[0]) is not None:
        title = f"{cut(first, 28)}, for {cut(label, 12)}"
    note = f"with {cut(' + '.join(others), 48)}" if others else ""
    return title + "*" * (
        not effect.identified
    ), note or "interaction only" * effect.interaction_only


def is_surface(effect: Effect) -> bool:
    first, *second = effect.axes
    return bool(second) and isinstance(first, LevelGrid) == isinstance(second[0], LevelGrid)


def groups(effect: Effect) -> Groups:
    """Split into a curve for each level of a second column, or for each class."""
    table, by = effect.table, effect.axes[-1]
    if "by" in table and isinstance(by, LevelGrid):
        return sorted(table.groupby("by"), key=lambda group: level_order(by)[group[0]])
    if table["class"].iat[0] is None:
        return [(None, table)]
    return list(table.groupby("class", sort=False))


def level_order(axis: LevelGrid) -> dict[str, Any]:
    """Give what to sort levels by: their order in the schema, or their value."""
    return dict(zip(axis.shown(axis.grid), axis.grid, strict=True))


def level_ranks(axis: LevelGrid, table: pd.DataFrame) -> np.ndarray:
    """Place a category's levels in the order of their effects, and a number's in its own."""
    order = table["effect"] if axis.levels else table["x"].map(level_order(axis))
    return order.rank(method="first").to_numpy() - 1


def histogram(
    effect: Effect, edges: np.ndarray, coordinates: Callable[[Any], np.ndarray]
) -> np.ndarray:
    """Give the heights, up to 1, of the bins along a line. Any with rows can be seen."""
    assert effect.shares is not None
    shares = effect.shares.reshape(len(effect.shares), -1).sum(axis=1)[: len(edges) - 1]
    if effect.table["apart"].sum() > MOST_APART:
        apart = effect.table[effect.table["apart"]].drop_duplicates("x")
        if len(apart) > MOST_APART:
            known = apart.dropna(subset="x")
            shares = (
                shares + np.histogram(coordinates(known["x"]), edges, weights=known["share"])[0]
            )
    return np.where(shares > 0, np.maximum(shares / (shares.max() or 1), 0.06), 0)


def surface(effect: Effect) -> tuple[list[Any], np.ndarray, float]:
    """Give a heat map's values along both columns, its cells, and the reach of its colours.

    A cell is NaN where there are no rows.
    """
    first, second = effect.axes
    table = effect.table
    cells = pd.MultiIndex.from_frame(table[["x", "by"]])
    order = [
        sorted(table[name].unique(), key=level_order(axis).__getitem__)
        if isinstance(axis, LevelGrid)
        else axis.shown(axis.grid)
        for name, axis in (("x", first), ("by", second))
    ]
    whole = table.set_index(cells).reindex(pd.MultiIndex.from_product(order))
    values, shares = (whole[n].to_numpy().reshape(len(order[0]), -1) for n in ("effect", "share"))
    if np.nansum(shares) > 0:
        near = shares > 0
        if isinstance(first, LineGrid):  # The shares are a sample's, which has holes.
            near |= ndimage.binary_closing(near, np.ones((3, 3)))
        values = np.where(near, values, np.nan)
    reach = np.nanquantile(np.abs(values), 0.98) or 1
    return order, values, reach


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
    if "by" not in table and isinstance(effect.axes[0], LevelGrid):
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
