"""Numeric columns as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfregress.rows.block import Matrix
from tfregress.rows.schema import Schema
from tfregress.terms.form import Form, weighted_sum
from tfregress.terms.hierarchy import Monomial, monomial_of
from tfregress.terms.learning import Marginals
from tfregress.terms.term import Learning, Term


@dataclass(frozen=True, kw_only=True, eq=False)
class Number(Term):
    """A slope for each of any number of columns, which are read in place."""

    plain = True

    @property
    def size(self) -> int:
        return len(self.numbers)

    def names(self, schema: Schema) -> list[str]:
        return list(self.columns)

    @property
    def parts(self) -> dict[str, int]:
        return dict.fromkeys(self.columns, 1)

    @property
    def powers(self) -> sparse.csr_array:
        return sparse.eye_array(self.size, format="csr")

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        return [(monomial_of([(name, "", 1)]), {}) for name in self.columns]

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        return numbers

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        return weighted_sum(numbers, slopes)

    @property
    def made(self) -> int:
        return 0

    def increments(self, column: str, order: np.ndarray) -> np.ndarray:
        return np.eye(1, self.size, self.columns.index(column))

    def learn(self, marginals: Marginals) -> Learning:
        return self.standardized(marginals, marginals.moments_of(self.numbers))
