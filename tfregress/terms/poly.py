"""The powers and products of numeric columns."""

import functools
import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from tfregress.errors import SettingError
from tfregress.linalg.double_double import Doubled, Numbers
from tfregress.linalg.scaling import Moments, Scaling
from tfregress.process.forks import cached_property
from tfregress.rows.block import Matrix
from tfregress.rows.schema import Schema
from tfregress.terms.call import Call, Quota
from tfregress.terms.form import Form, weighted_sum
from tfregress.terms.hierarchy import Monomial, monomial_of
from tfregress.terms.learning import Marginals
from tfregress.terms.term import Learning, ScalingOf, Term

PRODUCTS = Quota("powers and products of columns", 20_000)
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
        if not self.linear and self.count > PRODUCTS.most:
            raise SettingError(
                f"Degree {self.degree} on {self.columns:,} columns makes "
                f"{self.count:,} terms; the limit is {PRODUCTS.most:,}. "
                "Lower the degree or use fewer columns."
            )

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
        raw = coef.copy()
        scales = np.append(scaling.scale, 1)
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


def degree_of(call: Call) -> int:
    degree = call.arguments[1]
    if degree not in range(1, MAX_DEGREE + 1):
        raise SettingError(f"The degree in {call} must be a whole number from 1 to {MAX_DEGREE}.")
    return int(degree)


@dataclass(frozen=True, kw_only=True, eq=False)
class Poly(Term):
    """Every product of `min_degree` to `degree` of the columns.

    Attributes:
        column_scaling: Applied before the products are taken. If it is not given, it is learnt
            and standardises the columns. A penalty acts on the coefficients of those products.
    """

    degree: int
    min_degree: int = 1
    column_scaling: Scaling | None = None

    kind = "polynomial"
    follows_standardize = False
    usages = ("poly(a, 3)",)

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        scaling = None if standardize else Scaling.identity(1)
        return cls.on(schema, call.columns, degree=degree_of(call), column_scaling=scaling)

    @classmethod
    def demands(cls, call: Call) -> dict[Quota, int]:
        return {PRODUCTS: degree_of(call)}

    @cached_property
    def monomials(self) -> Monomials:
        return Monomials(len(self.numbers), self.degree, self.min_degree)

    @property
    def label(self) -> str:
        return f"poly({', '.join(self.columns)}, {self.degree})"

    @property
    def size(self) -> int:
        return self.monomials.count

    def names(self, schema: Schema) -> list[str]:
        return self.monomials.names(self.columns)

    @property
    def powers(self) -> sparse.csr_array:
        factors = self.monomials.factors
        cells = np.indices(factors.shape)[1].ravel(), factors.ravel()
        shape = self.size, len(self.numbers) + 1
        return sparse.csr_array((np.ones(factors.size), cells), shape=shape)[:, :-1]

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        products = self.monomials.products
        return [(monomial_of((self.columns[at], "", 1) for at in one), {}) for one in products]

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        scaling = self.column_scaling_or_identity
        return self.monomials.expand((numbers - scaling.center) / scaling.scale)

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        scaling = self.column_scaling_or_identity
        columns = zip(numbers, scaling.center, scaling.scale, strict=True)
        scaled = [(x - center) / scale for x, center, scale in columns]
        factors = [[scaled[at] for at in product] for product in self.monomials.products]
        return weighted_sum([functools.reduce(operator.mul, own) for own in factors], slopes)

    def doubled_values(self, numbers: Matrix, codes: np.ndarray) -> Doubled:
        padded = Doubled.of(np.ones((len(self.numbers) + 1, len(numbers))))
        padded[:-1] = self.column_scaling_or_identity.of_doubled(Doubled.of(numbers.T))
        return functools.reduce(operator.mul, (padded[f] for f in self.monomials.factors))

    def learn(self, marginals: Marginals) -> Learning:
        columns = marginals.moments_of(self.numbers)
        scaling = self.column_scaling
        if scaling is None:
            scaling = columns.scaling(marginals.weight, marginals.intercept)
        term = replace(self, column_scaling=scaling)

        def finish(moments: Moments) -> Learning:
            if marginals.intercept:  # A product with a constant column only repeats another.
                varies = np.append(columns.deviation(marginals.weight) > 0, True)
                moments.squares[~varies[term.monomials.factors].all(axis=0)] = 0
            return term.standardized(marginals, moments)

        return term.measure(marginals, finish)

    def recentred(self, coef: np.ndarray, scaling_of: ScalingOf) -> tuple[Self, np.ndarray]:
        old = self.column_scaling_or_identity
        new = scaling_of(lambda numbers, _: numbers)
        between = Scaling((old.center - new.center) / new.scale, old.scale / new.scale)
        raw = self.monomials.absorb(between, self.scaling_or_identity.absorb(coef))
        term = replace(self, column_scaling=new)
        scaling = scaling_of(term.values)
        return replace(term, scaling=scaling), scaling.restate(raw)

    def in_own_units(self, coef: Numbers) -> Numbers:
        of_products = self.scaling_or_identity.absorb(coef)
        return self.monomials.absorb(self.column_scaling_or_identity, of_products)

    @property
    def column_scaling_or_identity(self) -> Scaling:
        return self.column_scaling or Scaling.identity(len(self.numbers))
