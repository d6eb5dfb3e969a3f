"""What the search knows of each column, and how it writes that column's terms."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from tfregress.formula.grammar import Argument, Factor, Name
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind
from tfregress.terms.learning import Tally
from tfregress.terms.season import CYCLES
from tfregress.terms.spline import KNOTS

#: The bins of a column in a two-way table.
BINS = 32
# A number with up to this many values may get an effect for each, beside its curve.
_MOST_VALUES = 300
_MOST_SHAPES = 8
_FINEST = {"year": 366, "week": 168, "day": 24}


@dataclass(frozen=True, eq=False)
class Feature:
    """A column of the sample.

    Attributes:
        cells: Its numbers, with NaN for a missing one, or its levels' numbers.
        is_flag: Whether it is a number with two whole values, which can stand for levels.
        is_monotone: Whether it may have only the terms that can keep to a direction.
    """

    name: str
    kind: Kind
    cells: np.ndarray
    weight: np.ndarray
    is_flag: bool
    is_monotone: bool = False

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.cells.astype(np.float64), self.weight, len(self.cells) + 1)

    @property
    def distinct(self) -> int:
        return len(self.tally.values)

    @property
    def is_curve(self) -> bool:
        return self.kind != Kind.CATEGORY and self.distinct > 2

    @cached_property
    def is_missing(self) -> np.ndarray:
        return np.isnan(self.cells)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Number each row by its value. A missing one counts as the mean, as it does in a fit."""
        values, weights = self.tally[:2]
        filled = np.where(self.is_missing, weights @ values / weights.sum(), self.cells)
        return np.searchsorted(values[:-1], filled)

    @property
    def count(self) -> int:
        """How many of its bins are in use."""
        return min(self.distinct, BINS)

    @cached_property
    def bins(self) -> np.ndarray:
        """A number's bins hold equal shares. The rarest levels of a category share the last."""
        weights = self.tally.weights
        if self.is_curve:
            capped = np.minimum(weights, weights.sum() / 8)
            of_rank = (np.cumsum(capped) - capped / 2) * (BINS / capped.sum())
        else:
            of_rank = np.argsort(np.argsort(-weights, kind="stable"))
        return np.minimum(of_rank, BINS - 1).astype(np.uint8)[self.ranks]

    def terms(self, knots: int) -> list[Factor]:
        """Return the terms of its effect alone: the main one, and then any cycles."""
        if self.is_monotone and self.kind != Kind.CATEGORY and not self.is_curve:
            return [self.call("s", k=2)]
        if not self.is_curve:
            return [self.call("shrunk")]
        is_default = min(knots, self.distinct) == min(KNOTS["curve"][0], self.distinct)
        terms = [self.call("s") if is_default else self.call("s", k=knots)]
        if self.kind != Kind.DATE or self.distinct < 10 or self.is_monotone:
            return terms
        span, gap = np.ptp(self.tally.values), np.quantile(np.diff(self.tally.values), 0.25)
        for cycle, (period, usual) in CYCLES.items():
            if 2 * gap < period <= span / 1.5:
                # With enough rows, each day of the year or hour of the week gets a knot.
                fine = _FINEST[cycle]
                is_fine = fine != usual and gap < 1.1 * period / fine and self.distinct > 4 * fine
                terms.append(self.call("season", cycle, **({"k": fine} if is_fine else {})))
        return terms

    def shapes(self) -> np.ndarray:
        """Return `[shapes, rows]` that outline its effect: a line and a bend, or common levels."""
        if not self.is_curve:
            levels = np.arange(min(self.distinct, _MOST_SHAPES) if self.distinct > 2 else 1)
            return np.equal.outer(levels, self.bins).astype(np.float64)
        values = self.tally.values[self.ranks]
        return np.array([(values - values.mean()) / np.ptp(values), (self.bins / BINS - 0.5) ** 2])

    def exceptions(self) -> Iterator[tuple[Factor, np.ndarray, float]]:
        """Yield terms for rows that may not follow a number's curve.

        Each comes with every row's cell, and with the gain that chance alone might give it.
        """
        if self.kind == Kind.CATEGORY:
            return
        if self.is_missing.any():
            yield self.call("missing"), self.is_missing.astype(np.intp), 0.5
        values, weights = self.tally[:2]
        if self.kind == Kind.NUMBER and self.distinct > 8 and not self.is_monotone:
            if weights.max() > 0.02 * weights.sum():
                spike = float(values[weights.argmax()])
                yield self.call("equals", spike), (self.cells == spike).astype(np.intp), 3
            if self.distinct <= min(_MOST_VALUES, len(self.cells) / 3):
                yield self.call("shrunk"), self.ranks, 2

    def call(self, function: str, *more: Argument, **options: Argument) -> Factor:
        return Factor(function, (Name(self.name), *more), tuple(sorted(options.items())))


def features_of(rows: Block, schema: Schema, flags: Collection[str] = ()) -> list[Feature]:
    """List the columns that vary."""
    cells = dict(
        zip([*schema.number_names, *schema.levels], [*rows.numbers.T, *rows.codes.T], strict=True)
    )
    found = []
    for column in schema.columns:
        name = column.name
        is_flag, is_monotone = name in flags, name in schema.monotone
        found.append(
            Feature(name, column.kind, cells[name].copy(), rows.weight, is_flag, is_monotone)
        )
    return [one for one in found if one.distinct > 1 or (one.distinct and one.is_missing.any())]
