"""Which effects a report shows, and on what scales. The figure and the page both draw this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tfregress.diagnostics.grids import LevelGrid
from tfregress.reports.effects.curves import MOST_EFFECTS, Curves, Effect, effect_unit

Limits = tuple[float, float]

_MOST_LEVELS, _MOST_CURVES, _MOST_CLASS_PANELS = 20, 8, 4
# An effect shares the scale of a larger one if it fills this much of it.
_SHARED = 0.25
# A level is rare if it has less than this much of the average level's rows.
_RARE = 0.1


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
        return cls(list(map(_thinned, effects)), effect_unit(curves.model), total, level, most)

    def first(self, most: int = MOST_EFFECTS) -> Self:
        return replace(self, effects=self.effects[:most], most=most)

    def panels(self) -> list[tuple[Effect, Limits]]:
        scaled = zip(self.effects, _shared_limits(self.effects), strict=True)
        return [(one, limits) for effect, limits in scaled for one in _by_class(effect)]

    @property
    def notes(self) -> list[str]:
        effects = self.effects
        notes = []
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
    first, *others = effect.terms
    label = effect.table["class"].iloc[0]
    if len(effect.axes) > 1 and label is not None:
        title = f"{cut(first, 28)}, for {cut(label, 12)}"
    else:
        title = cut(first, 40)
    if not effect.identified:
        title += "*"
    if others:
        return title, f"with {cut(' + '.join(others), 48)}"
    return title, "interaction only" if effect.interaction_only else ""


def _by_class(effect: Effect) -> list[Effect]:
    """Give each class a panel of its own, if two columns leave no room for several."""
    if len(effect.axes) == 1 or effect.table["class"].nunique() < 2:
        return [effect]
    return [replace(effect, table=table) for _, table in effect.table.groupby("class", sort=False)]


def _thinned(effect: Effect) -> Effect:
    """Keep the classes and levels that move the rows most, and curves where their rows lie."""
    table = effect.table
    most = _MOST_CURVES if len(effect.axes) == 1 else _MOST_CLASS_PANELS
    if table["class"].nunique() > most:
        reach = table["effect"].abs().groupby(table["class"]).mean()
        table = table[table["class"].isin(reach.nlargest(most).index)]
    if "by" not in table and isinstance(effect.axes[0], LevelGrid):
        pull = (table["share"].fillna(1) * table["effect"] ** 2).groupby(table["x"]).sum()
        table = table[table["x"].isin(pull.nlargest(_MOST_LEVELS).index)]
    elif "by" in table and not effect.is_surface:
        table = table[table["by"].isin(table["by"].unique()[:_MOST_CURVES])]
        if table["share"].sum() > 0:
            seen = table["x"].where(table["share"] > 0).groupby(table["by"])
            table = table[table["x"].between(seen.transform("min"), seen.transform("max"))]
    return replace(effect, table=table)


def _shared_limits(effects: Sequence[Effect]) -> Iterator[Limits]:
    """Put single columns of about the same size on one scale, so that the eye can compare them."""
    own = [_limits(effect.table) for effect in effects]
    groups: list[list[int]] = []
    for at in sorted(range(len(own)), key=lambda at: -np.ptp(own[at])):
        if len(effects[at].axes) > 1 or _is_stretched(effects[at]):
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
        margin = 0.05 * (high - low) if high > low else 1
        yield low - margin, high + margin


def _is_stretched(effect: Effect) -> bool:
    """Tell whether rare levels set its scale, on which larger effects would look flat."""
    if not isinstance(effect.axes[0], LevelGrid):
        return False
    table = effect.table
    is_rare = table["share"] < _RARE * table["share"].mean()
    return bool(np.ptp(_limits(table[~is_rare])) < _SHARED * np.ptp(_limits(table)))


def _limits(table: pd.DataFrame) -> Limits:
    """Hold zero, the effect, and the band but for where it flares."""
    low, high = min(table["effect"].min(), 0), max(table["effect"].max(), 0)
    reach = np.nan_to_num(max((table["high"] - table["effect"]).median() * 2, (high - low) / 4))
    return (
        np.fmin(low, max(table["low"].min(), low - reach)),
        np.fmax(high, min(table["high"].max(), high + reach)),
    )
