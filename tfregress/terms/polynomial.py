"""The powers and products of numeric columns."""

import functools
import operator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from tfregress.errors import SettingError
from tfregress.process.caching import cached_property
from tfregress.rows.block import Matrix
from tfregress.tables.schema import Schema
from tfregress.terms.compensated import Doubled, Numbers
from tfregress.terms.grammar import Factor
from tfregress.terms.monomials import MAX_DEGREE, Monomials
from tfregress.terms.scaling import Moments, Scaling
from tfregress.terms.survey import Survey
from tfregress.terms.term import Learning, Monomial, ScalingOf, Term, monomial_of

if TYPE_CHECKING:
    import keras


def degree_of(call: Factor) -> int:
    if (degree := call.arguments[1]) not in range(1, MAX_DEGREE + 1):
        raise SettingError(f"The degree in {call} must be a whole number from 1 to {MAX_DEGREE}.")
    return int(degree)


@dataclass(frozen=True, kw_only=True, eq=False)
class Polynomial(Term):
    """Every product of `min_degree` to `degree` of the columns.

    Attributes:
        column_scaling: Applied before the products are taken. If it is not given, it is learnt
            and standardises the columns. A penalty acts on the coefficients of those products.
    """

    degree: int
    min_degree: int = 1
    column_scaling: Scaling | None = None

    follows_standardize = False
    usages = ("poly(a, 3)",)

    @classmethod
    def from_call(cls, schema: Schema, call: Factor, standardize: bool) -> Self:
        scaling = None if standardize else Scaling.identity(1)
        return cls.on(schema, call.columns, degree=degree_of(call), column_scaling=scaling)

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
        return self.monomials.expand((numbers - self._columns.center) / self._columns.scale)

    def doubled_values(self, numbers: Matrix, codes: np.ndarray) -> Doubled:
        padded = Doubled.of(np.ones((len(self.numbers) + 1, len(numbers))))
        padded[:-1] = self._columns.of_doubled(Doubled.of(numbers.T))
        return functools.reduce(operator.mul, (padded[f] for f in self.monomials.factors))

    def learn(self, survey: Survey) -> Learning:
        columns = survey.moments_of(self.numbers)
        scaling = self.column_scaling or columns.scaling(survey.weight, survey.intercept)
        term = replace(self, column_scaling=scaling)

        def finish(moments: Moments) -> Learning:
            if survey.intercept:  # A product with a constant column only repeats another.
                varies = np.append(columns.deviation(survey.weight) > 0, True)
                moments.squares[~varies[term.monomials.factors].all(axis=0)] = 0
            return term.standardized(survey, moments)

        return term.measure(survey, finish)

    def recentred(self, coef: np.ndarray, scaling_of: ScalingOf) -> tuple[Self, np.ndarray]:
        old, new = self._columns, scaling_of(lambda numbers, _: numbers)
        between = Scaling((old.center - new.center) / new.scale, old.scale / new.scale)
        raw = self.monomials.absorb(between, self.scaling_or_identity.absorb(coef))
        term = replace(self, column_scaling=new)
        scaling = scaling_of(term.values)
        return replace(term, scaling=scaling), scaling.restate(raw)

    def in_own_units(self, coef: Numbers) -> Numbers:
        return self.monomials.absorb(self._columns, self.scaling_or_identity.absorb(coef))

    def layers(self, fill: np.ndarray, **weights: Any) -> list["keras.Layer"]:
        from tfregress import layers

        return [
            layers.Standardize(name="scale_columns").assign(self._columns, fill),
            layers.Polynomial(self.degree, self.min_degree, name="polynomial"),
            layers.Standardize(name="scale_terms").assign(self.scaling_or_identity),
            layers.Affine(name="affine", **weights),
        ]

    @property
    def _columns(self) -> Scaling:
        return self.column_scaling or Scaling.identity(len(self.numbers))
