"""From a formula's factors to its terms, each of which is told what the others cover."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfregress.formula.grammar import Factor, Factors, columns_of, text_of
from tfregress.linalg.scaling import Scaling
from tfregress.rows.schema import Schema
from tfregress.terms.basis import arranged
from tfregress.terms.category import Category
from tfregress.terms.grouping import GROUPINGS, Grouping, ascending_numbers
from tfregress.terms.hierarchy import Monomial, monomial_of
from tfregress.terms.interaction import Interaction
from tfregress.terms.number import Number
from tfregress.terms.poly import Poly, degree_of
from tfregress.terms.product import FLAG, TRANSFORMS, Product
from tfregress.terms.term import Term


def standard_terms(schema: Schema, degree: int = 1, scale_columns: bool = True) -> list[Term]:
    """Return the numbers, or their products up to a degree, and then the categories.

    Args:
        scale_columns: Whether products are taken of standardised columns or of raw ones.
    """
    numbers = schema.number_names
    if degree == 1 or not numbers:
        terms: list[Term] = [Number.on(schema, numbers)]
    else:
        scaling = None if scale_columns else Scaling.identity(len(numbers))
        terms = [Poly.on(schema, numbers, degree=degree, column_scaling=scaling)]
    if schema.levels:
        terms.append(Category.on(schema, list(schema.levels)))
    return terms


class _Earlier:
    """For each product of numbers, the sets of categories by which it varies in the terms so far.

    Attributes:
        tables: Those that have coefficients of their own.
        spanned: Those that the terms can fit. The two slopes of `x:flag` can fit `x` as well.
    """

    def __init__(self, intercept: bool) -> None:
        self.tables: dict[Monomial, list[set[str]]] = defaultdict(list)
        self.spanned: dict[Monomial, list[set[str]]] = defaultdict(list)
        if intercept:
            self._add(frozenset(), set())

    def add(self, term: Term) -> None:
        for monomial, by in term.tables:
            self._add(monomial, set(by))

    def _add(self, monomial: Monomial, by: set[str]) -> None:
        self.tables[monomial].append(by)
        self.spanned[_as_numbers(monomial)].append(by)


def _as_numbers(monomial: Monomial) -> Monomial:
    """Replace a flag's false by 1, and its true by the number. Together they span the same."""
    return monomial_of(
        (column, "", power - 1) if transform == FLAG else (column, transform, power)
        for column, transform, power in monomial
    )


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
        schema = self.schema
        asked = sorted(asked, key=len)
        alone = [term[0] for term in asked if len(term) == 1]
        powered = columns_of(factor for factor in alone if factor.function == "poly")
        bare = columns_of(factor for factor in alone if not factor.function)
        numbers = [name for name in bare if name not in schema.levels and name not in powered]
        categories = [name for name in bare if name in schema.levels]
        # Without an intercept or a category, the two levels of the first boolean take its place.
        leading = []
        if not self.intercept and not self._categories(tuple(alone)):
            leading = [name for name in numbers if name in schema.booleans][:1]
        numbers = [name for name in numbers if name not in leading]

        terms: list[Term] = [Number.on(schema, numbers)] if numbers else []
        kinds = Term.functions()
        for factor in alone:
            if factor.function in kinds:
                kind = kinds[factor.function]
                terms.append(kind.from_call(schema, factor.call, self.standardize))
            elif factor.function:
                terms.append(self.product((factor,)))
        counts = [len(schema.levels[name]) for name in categories]
        levels = [Category.on(schema, categories, counts=counts)] if categories else []

        earlier = _Earlier(self.intercept)
        for term in terms + levels:
            earlier.add(term)
        interactions: list[Term] = []
        crossed = [(Factor.bare(name),) for name in leading] + asked[len(alone) :]
        for factors in sorted(crossed, key=lambda one: bool(self._categories(one))):
            made = self._crossed(factors, earlier)
            earlier.add(made)
            if isinstance(made, Interaction):
                interactions.append(made)
            else:
                terms.append(made)
        return arranged([*terms, *levels, *interactions])

    def product(
        self,
        factors: Factors,
        kind: type[Product] = Product,
        flags: Collection[Factor] = (),
        **more: Any,
    ) -> Product:
        categories = self._categories(factors)
        numeric = [factor for factor in factors if factor not in categories.values()]
        clips = list(map(self._clip, numeric))

        def transform(factor: Factor) -> str:
            if factor in flags:
                return FLAG
            return factor.function if factor.function in TRANSFORMS else ""

        def degree(factor: Factor) -> int:
            if factor in flags:
                return 2
            return degree_of(factor.call) if factor.function == "poly" else 1

        return kind.on(
            self.schema,
            [factor.columns[0] for factor in (*numeric, *categories.values())],
            text=text_of(factors),
            transforms=list(map(transform, numeric)),
            degrees=list(map(degree, numeric)),
            clips=clips if any(clips) else (),
            **more,
        )

    def _crossed(self, factors: Factors, earlier: _Earlier) -> Product:
        flags = [factor for factor in factors if self._needs_both_levels(factor, factors, earlier)]
        product = self.product(factors, flags=flags)
        by = self._categories(factors)
        own = [product.monomial(powers) for powers in product.exponents]
        lower = itertools.product(*(range(degree + 1) for degree in product.degrees))
        others = set(map(product.monomial, lower)).difference(own)
        centred = self.centre and all(set(by) in earlier.tables[one] for one in others)
        margins = {
            (position, *(axis for axis, name in enumerate(by) if name in categories))
            for position, monomial in enumerate(own)
            for categories in earlier.spanned[_as_numbers(monomial)]
        }
        settings: dict[str, Any] = {"flags": flags, "margins": list(map(list, sorted(margins)))}
        if centred:
            settings["centers"] = None
        if not by:
            return self.product(factors, **settings)
        grouped = list(map(self._grouping, by.values()))
        return self.product(
            factors,
            Interaction,
            counts=[
                len(grouping.names if grouping else self.schema.levels[name])
                for name, grouping in zip(by, grouped, strict=True)
            ],
            grouped=grouped,
            units=None if self.standardize else np.ones(product.size),
            **settings,
        )

    def _needs_both_levels(self, factor: Factor, factors: Factors, earlier: _Earlier) -> bool:
        """R's rule: true is a contrast with false only if the model has the rest of the term."""
        if factor.function or factor.columns[0] not in self.schema.booleans:
            return False
        others = tuple(other for other in factors if other != factor)
        rest = self.product(others)
        by = set(self._categories(others))
        return not all(
            any(by <= categories for categories in earlier.spanned[rest.monomial(powers)])
            for powers in rest.exponents
        )

    def _categories(self, factors: Factors) -> dict[str, Factor]:
        """Pick the factors that have levels, by their names in `Term.tables`. Bands come first."""
        categories = {}
        for factor in sorted(factors, key=lambda factor: factor.function != "bands"):
            if factor.function in GROUPINGS:
                categories[str(factor)] = factor
            elif not factor.function and factor.columns[0] in self.schema.levels:
                categories[factor.columns[0]] = factor
        return categories

    def _grouping(self, factor: Factor) -> Grouping | None:
        if factor.function not in GROUPINGS:
            return None
        return GROUPINGS[factor.function].from_call(self.schema, factor.call)

    def _clip(self, factor: Factor) -> list[Any] | None:
        """Return a factor's entry in `Product.clips`."""
        clip = factor if factor.function == "clip" else factor.clip
        return None if clip is None else [*ascending_numbers(self.schema, clip.call), str(clip)]
