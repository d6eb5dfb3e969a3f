"""Polynomial terms, with interactions."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfregress.errors import SettingError
from tfregress.process.caching import cached_property
from tfregress.terms.compensated import Numbers
from tfregress.terms.scaling import Scaling

MAX_POLYNOMIAL_TERMS = 20_000
MAX_DEGREE = 50


@dataclass(frozen=True)
class Monomials:
    """The products of `min_degree` to `degree` of the columns, in scikit-learn's order."""

    columns: int
    degree: int = 1
    min_degree: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.min_degree <= self.degree <= MAX_DEGREE:
            raise SettingError(f"The degree must be from 1 to {MAX_DEGREE}, not {self.degree}.")
        if not self.linear and self.count > MAX_POLYNOMIAL_TERMS:
            raise SettingError(
                f"Degree {self.degree} on {self.columns:,} columns makes "
                f"{self.count:,} terms; the limit is {MAX_POLYNOMIAL_TERMS:,}. "
                "Lower the degree or use fewer columns."
            )

    @property
    def made(self) -> int:
        """How many numbers are computed for each row. Linear terms are the columns themselves."""
        return 0 if self.linear else self.count

    @property
    def linear(self) -> bool:
        return self.degree == 1 or self.columns == 0

    @property
    def count(self) -> int:
        up_to = (self.degree, self.min_degree - 1)
        high, low = (math.comb(self.columns + degree, degree) for degree in up_to)
        return high - low

    @cached_property
    def products(self) -> list[tuple[int, ...]]:
        """List each term's columns: `(0, 0, 1)` is x0² x1."""
        return [
            product
            for degree in range(self.min_degree, self.degree + 1)
            for product in itertools.combinations_with_replacement(range(self.columns), degree)
        ]

    @cached_property
    def factors(self) -> np.ndarray:
        """`[degree, terms]` positions in `[columns, 1]`, whose product down a column is a term."""
        ones = (self.columns,) * self.degree
        return np.array([(product + ones)[: self.degree] for product in self.products]).T

    def expand(self, values: np.ndarray) -> np.ndarray:
        padded = np.vstack([values.T, np.ones(len(values))])
        terms = padded[self.factors[0]]
        for factor in self.factors[1:]:
            terms *= padded[factor]
        return terms.T

    def names(self, columns: Sequence[str]) -> list[str]:
        return [
            " ".join(
                columns[column] + (f"^{power}" if power > 1 else "")
                for column, power in Counter(product).items()
            )
            for product in self.products
        ]

    def absorb(self, scaling: Scaling, coef: Numbers) -> Numbers:
        """Turn coefficients of products of scaled columns into those of raw ones, intercept first.

        The scales are divided out, and then each center is moved to zero by Horner's Taylor shift.
        """
        raw, scales = coef.copy(), np.append(scaling.scale, 1)
        for factor in self.factors:
            raw[1:] /= scales[factor, None]
        for column in np.flatnonzero(scaling.center).tolist():
            for lowest in range(self.degree):
                for power in range(self.degree, lowest, -1):
                    terms, lowered = self._lowerings[column, power]
                    raw[lowered] -= raw[terms] * scaling.center[column]
        return raw

    @cached_property
    def _lowerings(self) -> dict[tuple[int, int], np.ndarray]:
        """By column and power, the positions of such terms and of those with one power less."""
        position = {product: row for row, product in enumerate([(), *self.products])}
        pairs = defaultdict(list)
        for product, row in position.items():
            for column, power in Counter(product).items():
                at = product.index(column)
                pairs[column, power].append((row, position[product[:at] + product[at + 1 :]]))
        return {key: np.array(rows).T for key, rows in pairs.items()}
