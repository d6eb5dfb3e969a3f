"""Categorical columns, with an indicator for each level."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from tfregress.linalg.design_matrix import indicators, spans_of
from tfregress.rows.block import Matrix
from tfregress.rows.schema import Schema
from tfregress.tables.columns import shown_level
from tfregress.terms.form import Form, lookup, total
from tfregress.terms.hierarchy import Monomial
from tfregress.terms.learning import Marginals
from tfregress.terms.term import Learning, Levels, Term


def level_names(schema: Schema, column: str) -> list[str]:
    return [f"{column}={shown_level(level)}" for level in schema.levels[column]]


def level_steps(order: np.ndarray, size: int, first: int = 0) -> np.ndarray:
    """Return `Term.increments` for a coefficient a level, with level 0's at `first`."""
    steps = np.zeros((max(len(order) - 1, 0), size))
    rows = np.arange(len(steps))
    steps[rows, first + order[:-1]] = -1
    steps[rows, first + order[1:]] = 1
    return steps


@dataclass(frozen=True, kw_only=True, eq=False)
class Category(Term):
    """An effect for each level of any number of columns. Their indicators are one sparse matrix.

    Attributes:
        counts: How many levels each column has.
        shares: Each level's share of the training weight, column after column.
    """

    counts: Sequence[int] = ()
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))

    follows_standardize = False

    @property
    def size(self) -> int:
        return len(self.shares)

    def names(self, schema: Schema) -> list[str]:
        return [name for column in self.columns for name in level_names(schema, column)]

    @property
    def parts(self) -> dict[str, int]:
        return dict(zip(self.columns, self.counts, strict=True))

    @property
    def covers(self) -> Sequence[str]:
        return self.columns

    @property
    def powers(self) -> sparse.csr_array:
        columns = len(self.columns)
        return sparse.eye_array(columns, format="csr")[np.arange(columns).repeat(self.counts)]

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        return [(frozenset(), {name: count}) for name, count in self.parts.items()]

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        """An unseen level leaves its column's indicators at zero."""
        return indicators(codes, self.counts)

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        """An unseen level gets the average effect, as it does from a `Predictor`."""
        tables = [np.append(slopes[one.span], one.shares @ slopes[one.span]) for one in self.levels]
        return total(list(map(lookup, tables, levels)))

    @property
    def nonzeros(self) -> int:
        return len(self.categories)

    @property
    def made(self) -> int:
        return 0

    def learn(self, marginals: Marginals) -> Learning:
        term = self.with_shares([marginals.shares[column] for column in self.categories])
        return term, term.shares

    def with_shares(self, shares: Sequence[np.ndarray]) -> "Category":
        return replace(self, counts=list(map(len, shares)), shares=np.concatenate(shares))

    @property
    def levels(self) -> list[Levels]:
        placed = zip(self.columns, spans_of(self.counts), strict=True)
        return [Levels(name, span, self.shares[span]) for name, span in placed]

    def increments(self, column: str, order: np.ndarray) -> np.ndarray:
        return level_steps(order, self.size, sum(self.counts[: self.columns.index(column)]))

    def level_names(self, schema: Schema) -> dict[str, Sequence[str]]:
        """Unlike `levels`, this works before the term is learnt."""
        return {column: schema.levels[column] for column in self.columns}

    def level_codes(self, codes: np.ndarray) -> list[np.ndarray]:
        return list(codes.T)
