"""What a formula asks of a table: which columns to read, and how, and then which terms to fit."""

import difflib
import functools
import importlib
import itertools
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import tfregress.terms
from tfregress.errors import DataError, SettingError, listing
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.families.targets import row_check
from tfregress.rows.block import Block
from tfregress.tables.columns import Column, Kind, level_name, loose
from tfregress.tables.schema import Schema
from tfregress.terms.category import Category
from tfregress.terms.grammar import Factor, Factors, distinct, parse
from tfregress.terms.interaction import Interaction
from tfregress.terms.number import Number
from tfregress.terms.polynomial import degree_of
from tfregress.terms.product import TRANSFORMS, Product
from tfregress.terms.term import Term

# The calls that are no kind of term. Each kind lists its own in `usages`.
_USAGES = *(f"{name}(a)" for name in TRANSFORMS), "C(a)", 'C(a, reference="x")', "C(a, reference=1)"
_OF_NUMBERS = "poly", *TRANSFORMS


class Formula:
    """A formula whose syntax and functions have been checked.

    Attributes:
        target: The name on the left side. `y` stands for the target, whatever that is called.
        logged: Whether the left side is a log.
        named: The columns that the right side spells out.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        left, self._explicit, self.intercept, self._mentioned = parse(text)
        self.has_left, left = left is not None, left or Factor.bare("y")
        if left.signature not in {Factor.bare("y").signature, _call("log(y)").signature}:
            raise SettingError(f"The left side of a formula is y or log(y), not {left}.")
        self.target, self.logged = left.columns[0], bool(left.function)
        self.named = _columns(self._mentioned)
        for factor in self._mentioned:
            if factor.function:
                _check_usage(factor)

    # Before the rows are read.

    def check_target(self, name: str) -> None:
        if self.target not in ("y", name):
            raise SettingError(f"The formula predicts {self.target!r}, but the target is {name!r}.")

    def features(self, names: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        """Choose among a table's columns.

        Args:
            roles: The columns that `.` leaves out, by their role. Only the cluster may be named.
        """
        require(self.named, names)
        terms = self._expanded([name for name in names if name not in roles.values()])
        used = set(_columns(itertools.chain(*terms)))
        for role, name in roles.items():
            if name in used and role != "cluster":
                raise SettingError(f"{name!r} is the {role}, so it cannot be in a term as well.")
        return [name for name in names if name in used]

    def column(self, name: str, infer: Callable[[str], Column]) -> Column:
        """Tell a feature's kind, given what its cells would make of it."""
        if name not in self.categorical:
            return infer(name)
        is_bare = any(Factor.bare(name) in term for term in self._explicit)
        if is_bare and infer(name).kind != Kind.CATEGORY:
            raise SettingError(
                f"The formula has {name!r} both as a number and in C(). A column has one kind."
            )
        return Column(name, Kind.CATEGORY)

    def ordered(self, schema: Schema) -> Schema:
        """Put each reference level first, where a fit looks for it."""
        levels = {
            name: tuple(dict.fromkeys([level, *schema.levels.get(name, ())]))
            for name, level in self.categorical.items()
            if level is not None and name in schema.names
        }
        return replace(schema, levels=schema.levels | levels)

    def row_check(self, family: Family, schema: Schema) -> Callable[[Block], None]:
        """Return what raises a `RowError` for a value outside a transform's or family's range."""
        terms = self._terms_on(schema)
        transforms = dict.fromkeys(f for term in terms for f in term if f.function in TRANSFORMS)
        checks = [row_check(Logged(family) if self.logged else family, schema)]
        checks += [_product((factor,), schema).check for factor in transforms]

        def check(block: Block) -> None:
            for one in checks:
                one(block)

        return check

    # Afterwards.

    def terms(self, schema: Schema, intercept: bool, standardize: bool) -> list[Term]:
        """Return the numbers and their products, then the categories, then their interactions."""
        self._check_references(schema)
        asked = sorted(self._terms_on(schema), key=len)
        alone = [term[0] for term in asked if len(term) == 1]
        powered = _columns(factor for factor in alone if factor.function == "poly")
        bare = _columns(factor for factor in alone if not factor.function)
        numbers = [name for name in bare if name not in schema.levels and name not in powered]
        categories = [name for name in bare if name in schema.levels]

        terms: list[Term] = [Number.on(schema, numbers)] if numbers else []
        crossed = []
        for term in asked:
            if len(term) == 1 and (kind := _kinds().get(term[0].function)):
                terms.append(kind.from_call(schema, term[0], standardize))
            elif not _categories(term, schema):
                terms += [_product(term, schema)] if len(term) > 1 or term[0].function else []
            elif len(term) > 1:
                crossed.append(term)
        terms += [Category.on(schema, categories)] if categories else []
        involved = {*_columns(itertools.chain(*crossed)), *schema.levels}
        related = (term for term in asked if involved.issuperset(_columns(term)))
        earlier = [term for term in related if _interacts(term) and term not in crossed]
        return terms + _interactions(crossed, [()] * intercept + earlier, schema, standardize)

    @functools.cached_property
    def categorical(self) -> dict[str, str | None]:
        """The columns in `C()`, each with any reference level."""
        references: dict[str, str | None] = {}
        for factor in (factor for factor in self._mentioned if factor.function == "C"):
            references.setdefault(name := factor.columns[0], None)
            for level in map(level_name, dict(factor.options).values()):
                if references[name] not in (None, level):
                    raise SettingError(f"The formula gives {name!r} two reference levels.")
                references[name] = level
        return references

    def _check_references(self, schema: Schema) -> None:
        for name, level in self.categorical.items():
            if level is not None and level not in (levels := schema.levels.get(name, (level,))):
                raise DataError(
                    f"Column {name!r} has no level {level!r} to be its reference."
                    f"{_suggestion(level, levels)} Its levels are {listing(levels)}."
                )

    def _expanded(self, dot: Sequence[str]) -> list[Factors]:
        """List the terms. `C()` has done its work once its column is read as a category."""
        terms = distinct(
            tuple(dict.fromkeys(Factor.bare(*f.columns) if f.function == "C" else f for f in term))
            for term in parse(self.text, dot).terms
        )
        if not terms:
            raise SettingError("The formula has no term, and so no column to predict from.")
        for term in terms:
            if len(term) > 1 and not _interacts(term):
                raise SettingError(
                    f"{_text(term)} has a function that cannot be in an interaction."
                )
        return terms

    def _terms_on(self, schema: Schema) -> list[Factors]:
        terms = self._expanded([name for name in schema.names if name != schema.cluster])
        numeric = set(schema.number_names)
        for factor in itertools.chain(*terms):
            if factor.function in _OF_NUMBERS and factor.columns[0] not in numeric:
                raise DataError(f"{factor} needs numbers, but {factor.columns[0]!r} is a category.")
        return terms


def require(named: Iterable[str], names: Sequence[str]) -> None:
    """Refuse a formula's column that is not among a table's."""
    known = set(names)
    for name in named:
        if name not in known:
            raise DataError(
                f"The formula names {name!r}, but there is no such column."
                f"{_suggestion(name, names)} The columns are {listing(names)}."
            )


def _product(term: Factors, schema: Schema, kind: type[Product] = Product, **more: Any) -> Product:
    categories = _categories(term, schema)
    numeric = [factor for factor in term if factor.columns[0] not in categories]
    return kind.on(
        schema,
        [factor.columns[0] for factor in numeric] + categories,
        text=_text(term),
        transforms=[f.function if f.function in TRANSFORMS else "" for f in numeric],
        degrees=[degree_of(f) if f.function == "poly" else 1 for f in numeric],
        **more,
    )


def _interactions(
    crossed: list[Factors], earlier: list[Factors], schema: Schema, standardize: bool
) -> list[Term]:
    """Make each interaction, and tell it which of its margins the terms before it span."""
    # For each product of numbers, the sets of categories by which it varies in the terms so far.
    spanned: defaultdict[frozenset[Any], list[list[str]]] = defaultdict(list)

    def margins_of(term: Factors) -> list[list[int]]:
        product, categories, margins = _product(term, schema), _categories(term, schema), []
        for position, powers in enumerate(product.exponents):
            sets = spanned[
                frozenset(zip(product.columns, product.transforms, powers, strict=False))
            ]
            shared = {tuple(i for i, name in enumerate(categories) if name in one) for one in sets}
            margins += [[position, *axes] for axes in sorted(shared)]
            sets.append(categories)
        return margins

    for term in earlier:
        margins_of(term)
    interactions: list[Term] = []
    for term in crossed:
        counts = [len(schema.levels[name]) for name in _categories(term, schema)]
        units = None if standardize else np.ones(_product(term, schema).size)
        settings = {"counts": counts, "margins": margins_of(term), "units": units}
        interactions.append(_product(term, schema, Interaction, **settings))
    return interactions


def _categories(term: Factors, schema: Schema) -> list[str]:
    return [name for name in _columns(term) if name in schema.levels]


def _interacts(term: Factors) -> bool:
    return all(factor.function in ("", *_OF_NUMBERS) for factor in term)


def _columns(factors: Iterable[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in factor.columns))


def _text(term: Factors) -> str:
    return ":".join(map(str, term))


def _call(usage: str) -> Factor:
    return parse(usage).mentioned[0]


def _kinds() -> dict[str, type[Term]]:
    """Find the kinds of term that a formula can call, by their functions' names."""
    _import_kinds()
    return {use.partition("(")[0]: kind for kind in Term.kinds.values() for use in kind.usages}


@functools.cache
def _import_kinds() -> None:
    for module in pkgutil.iter_modules(tfregress.terms.__path__):
        importlib.import_module(f"tfregress.terms.{module.name}")


def _check_usage(factor: Factor) -> None:
    usages = dict.fromkeys([*_USAGES, *(use for kind in _kinds().values() for use in kind.usages)])
    calls = list(map(_call, usages))
    if not (alike := [call for call in calls if call.function == factor.function]):
        functions = sorted({call.function for call in calls}, key=str.lower)
        raise SettingError(
            f"The formula has an unknown function, {factor.function!r}. "
            f"The functions are {listing(functions, str)}."
        )
    if factor.signature not in [call.signature for call in alike]:
        raise SettingError(
            f"The formula has {factor}, but the function is written {' or '.join(map(str, alike))}."
        )


def _suggestion(name: str, known: Sequence[str]) -> str:
    spellings = {loose(one): one for one in known}
    close = difflib.get_close_matches(loose(name), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""
