"""The terms' `tables` of coefficients, and the lower-order tables that each one builds on."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

#: A product of numbers, as the column, the transform or `""`, and the power of each factor.
Monomial: TypeAlias = frozenset[tuple[str, str, int]]


def monomial_of(factors: Iterable[tuple[str, str, int]]) -> Monomial:
    powers: Counter[tuple[str, str]] = Counter()
    for column, transform, power in factors:
        powers[column, transform] += power
    return frozenset((*base, power) for base, power in powers.items() if power)


class PlacedTable(NamedTuple):
    """The coefficients of one product of numbers, by some categories.

    Attributes:
        positions: Those of the coefficients, with an axis for each of `categories`.
    """

    monomial: Monomial
    categories: list[str]
    positions: np.ndarray

    @property
    def meaning(self) -> tuple[Monomial, frozenset[str]]:
        """What it multiplies, whichever term has it and in whatever order."""
        return self.monomial, frozenset(self.categories)

    def along(self, categories: Iterable[str]) -> np.ndarray:
        """Return `positions` with its axes in another order."""
        return self.positions.transpose([self.categories.index(name) for name in categories])


def placed_tables(
    start: int, tables: Iterable[tuple[Monomial, dict[str, int]]]
) -> list[PlacedTable]:
    """Lay out `Term.tables`, from the position of the term's first coefficient."""
    placed = []
    for monomial, counts in tables:
        shape = list(counts.values())
        positions = np.arange(start, start + math.prod(shape)).reshape(shape)
        placed.append(PlacedTable(monomial, list(counts), positions))
        start += positions.size
    return placed
