"""From a formula's factors to its terms, each of which is told what the others cover."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfregress.tables.schema import Schema
from tfregress.terms.category import Category
from tfregress.terms.functions import kinds
from tfregress.terms.grammar import Factors, columns_of, text_of
from tfregress.terms.interaction import Interaction
from tfregress.terms.number import Number
from tfregress.terms.polynomial import degree_of
from tfregress.terms.product import TRANSFORMS, Product
from tfregress.terms.term import Monomial, Term


@dataclass(frozen=True)
class Crossing:
    """How to make the terms of a fit.

    Attributes:
        standardize: Whether a penalty acts on standardised numbers.
        centre: Whether factors are centred before they are multiplied, where that leaves the model
            as it is. A penalty then does not depend on where a number's zero is.
    """

    schema: Schema
    intercept: bool = True
    standardize: bool = True
    centre: bool = False

    def terms(self, asked: Sequence[Factors]) -> list[Term]:
        """Return numbers and their products, then categories, their interactions, and smooths."""
        schema, asked = self.schema, sorted(asked, key=len)
        alone = [term[0] for term in asked if len(term) == 1]
        powered = columns_of(factor for factor in alone if factor.function == "poly")
        bare = columns_of(factor for factor in alone if not factor.function)
        numbers = [name for name in bare if name not in schema.levels and name not in powered]
        categories = [name for name in bare if name in schema.levels]

        terms: list[Term] = [Number.on(schema, numbers)] if numbers else []
        for factor in (factor for factor in alone if factor.function):
            if kind := kinds().get(factor.function):
                terms.append(kind.from_call(schema, factor, self.standardize))
            else:
                terms.append(self.product((factor,)))
        counts = [len(schema.levels[name]) for name in categories]
        levels = [Category.on(schema, categories, counts=counts)] if categories else []

        # For each product of numbers, the sets of categories by which it varies in some term.
        covered: dict[Monomial, list[set[str]]] = {frozenset(): [set()] * self.intercept}
        interactions: list[Term] = []

        def cover(term: Term) -> Term:
            for monomial, by in term.tables:
                covered.setdefault(monomial, []).append(set(by))
            return term

        for term in terms + levels:
            cover(term)
        for factors in sorted(asked[len(alone) :], key=lambda one: bool(self._categories(one))):
            made = cover(self._crossed(factors, covered))
            (interactions if len(made.categories) else terms).append(made)
        terms = [*terms, *levels, *interactions]
        return [term.beside(terms) for term in sorted(terms, key=lambda term: term.is_smooth)]

    def product(self, factors: Factors, kind: type[Product] = Product, **more: Any) -> Product:
        categories = self._categories(factors)
        numeric = [factor for factor in factors if factor.columns[0] not in categories]
        return kind.on(
            self.schema,
            [factor.columns[0] for factor in numeric] + categories,
            text=text_of(factors),
            transforms=[f.function if f.function in TRANSFORMS else "" for f in numeric],
            degrees=[degree_of(f) if f.function == "poly" else 1 for f in numeric],
            **more,
        )

    def _crossed(self, factors: Factors, covered: dict[Monomial, list[set[str]]]) -> Product:
        product, by = self.product(factors), self._categories(factors)
        own = [product.monomial(powers) for powers in product.exponents]
        lower = itertools.product(*(range(degree + 1) for degree in product.degrees))
        others = set(map(product.monomial, lower)).difference(own)
        centred = self.centre and all(set(by) in covered.get(one, ()) for one in others)
        settings: dict[str, Any] = {"centers": None} if centred else {}
        if not by:
            return self.product(factors, **settings)
        margins = {
            (position, *(axis for axis, name in enumerate(by) if name in earlier))
            for position, monomial in enumerate(own)
            for earlier in covered.get(monomial, ())
        }
        return self.product(
            factors,
            Interaction,
            counts=[len(self.schema.levels[name]) for name in by],
            margins=list(map(list, sorted(margins))),
            units=None if self.standardize else np.ones(product.size),
            **settings,
        )

    def _categories(self, factors: Factors) -> list[str]:
        return [name for name in columns_of(factors) if name in self.schema.levels]
