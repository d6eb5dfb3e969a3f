"""Setting aside the levels that have no events, whose effects under a log link are not finite."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tfregress.errors import Notice
from tfregress.families import Family
from tfregress.fitting.spec import Spec
from tfregress.inference.estimates import Estimates
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.solvers.design import Design
from tfregress.tables.columns import shown_level
from tfregress.terms.basis import Basis
from tfregress.terms.category import Category
from tfregress.terms.grouped import Grouped
from tfregress.terms.learning import Marginals
from tfregress.terms.monotone import direction, level_order


@dataclass(frozen=True)
class Eventless:
    """The levels all of whose targets are zero. Their rows say nothing of the other terms.

    Attributes:
        source: All the rows, with those of these levels.
        levels: The terms that have levels or bands, before they are learnt.
        masks: The levels, for each column that has some.
    """

    source: Source
    schema: Schema
    levels: Basis
    masks: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Spec, source: Source, schema: Schema, family: Family) -> Self:
        """Only an exact fit without a penalty has to set levels aside."""
        is_free = spec.alpha == 0 and spec.solver == "auto"
        has_zeros = family.link == "log" and family.allows(np.zeros(1))[0]
        may_have_levels = schema.levels or spec.formula
        terms = spec.terms(schema) if is_free and has_zeros and may_have_levels else []
        terms = [term for term in terms if isinstance(term, Category | Grouped)]
        levels = Basis(tuple(terms), np.empty(0), complete=True)
        if not terms:
            return cls(source, schema, levels)
        if any(len(term.numbers) for term in terms):  # A missing number is in the mean's band.
            levels = Basis(tuple(terms), Marginals.of(source, schema, True).moments.mean)
        names = levels.level_names(schema)

        def step(block: Block) -> Arrays:
            weights = block.weight, block.weight * (block.target != 0)
            return tuple(
                np.array([np.bincount(codes, weight, len(own)) for weight in weights])
                for codes, own in zip(levels.level_codes(block), names.values(), strict=True)
            )

        totals = dict(zip(names, source.fold(step), strict=True))
        masks = {
            name: (rows > 0) & (events == 0)
            for name, (rows, events) in totals.items()
            if events.any()
        }
        for name in masks.keys() & schema.monotone.keys():
            # From the first level with events on, the order keeps every effect finite.
            order = _rising_levels(schema, name, len(masks[name]))
            masks[name][order[np.argmax(totals[name][1][order] > 0) :]] = False
        masks = {name: mask for name, mask in masks.items() if mask.any()}
        return cls(source, schema, levels, masks)

    def without(self, source: Source) -> Source:
        """Return the rows, with weight zero for those of these levels."""

        def masked(block: Block) -> Block:
            codes = self._codes(block)
            aside = [mask[codes[name]] for name, mask in self.masks.items()]
            return block.reweighted(~np.any(aside, axis=0))

        return source.map(masked) if self.masks else source

    def with_effects(self, basis: Basis, coef: np.ndarray, weights: Weights) -> np.ndarray:
        """Lower these levels' effects from the average, until each expects at most half an event.

        An event is an observation above zero. For rare counts, this is Firth's (1993) estimate.
        """
        if not self.masks:
            return coef
        coef = coef.copy()
        for levels in basis.levels:
            if levels.column in self.masks:
                mask = self.masks[levels.column]
                events = self._expected_events(basis, coef, levels.column, weights)
                coef[levels.span][mask] -= np.log(np.maximum(2 * events[mask], 1))[:, None]
                if levels.column in self.schema.monotone:
                    rising = _rising_levels(self.schema, levels.column, len(mask))
                    falling = levels.span.start + rising[::-1]
                    coef[falling] = np.minimum.accumulate(coef[falling])
        return coef

    def in_estimates(self, estimates: Estimates, design: Design, coef: np.ndarray) -> Estimates:
        """Report the effects that `with_effects` gave to these levels, or that an order did."""
        if not (self.masks or self.schema.monotone):
            return estimates
        aside = design.basis.is_level & (design.mean_square == 0)
        return replace(estimates, coef=np.where(aside[:, None], coef, estimates.coef))

    def _expected_events(
        self, basis: Basis, coef: np.ndarray, name: str, weights: Weights
    ) -> np.ndarray:
        """Return each level's predicted total, over that of an average observation with events."""

        def step(block: Block) -> Arrays:
            block = block.weighted_rows()
            means = np.exp(basis.eta(block, coef)[:, 0])
            copies = block.weight / weights.each(block)
            codes = self._codes(block)[name]
            predicted = np.bincount(codes, block.weight * means, len(self.masks[name]))
            return predicted, block.weight @ block.target, copies @ (block.target != 0)

        predicted, total, events = self.source.fold(step)
        return predicted * events / total

    @property
    def notices(self) -> list[Notice]:
        notices = []
        names = self.levels.level_names(self.schema)
        for name, mask in self.masks.items():
            levels = [shown_level(names[name][at]) for at in np.flatnonzero(mask).tolist()]
            wording = (
                f"Set aside {len(levels):,} level(s) of "
                "{} whose targets are all zero, since their effects have no finite estimate: {}."
            )
            notices.append(Notice.naming(wording, [name], levels))
        return notices

    def _codes(self, block: Block) -> dict[str, np.ndarray]:
        """Return each row's level, by column."""
        columns = self.levels.level_names(self.schema)
        return dict(zip(columns, self.levels.level_codes(block), strict=True))


def _rising_levels(schema: Schema, name: str, count: int) -> np.ndarray:
    """Return the codes of a monotone column's levels, from the least effect to the greatest."""
    return level_order(schema, name, count)[:: direction(schema, name)]
