"""What a formula asks of a table: which columns to read, and how, and then which terms to fit."""

import difflib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfregress.errors import DataError, SettingError, listing
from tfregress.families import Family
from tfregress.families.family import row_check
from tfregress.families.logged import Logged
from tfregress.formula.expansion import Crossing
from tfregress.formula.grammar import Factor, Factors, columns_of, distinct, parse, text_of
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import CLUSTER_ROLES, Schema
from tfregress.rows.source import Source
from tfregress.tables.columns import Column, Kind, level_name, loose
from tfregress.terms.grouping import GROUPINGS
from tfregress.terms.poly import PRODUCTS, degree_of
from tfregress.terms.product import TRANSFORMS
from tfregress.terms.term import Term

#: In place of a formula, this asks for one to be chosen.
AUTO = "auto"
# The functions of one numeric column, which may be in an interaction.
_OF_NUMBERS = "poly", "clip", *TRANSFORMS
# The calls that are no kind of term. Each kind lists its own in `usages`.
_USAGES = (
    *(f"{name}(a)" for name in TRANSFORMS),
    *("C(a)", 'C(a, reference="x")', "C(a, reference=1)"),
    *("clip(a, 40, 300)", 'clip(d, "2023-01-01", "2024-01-01")'),
)


class Formula:
    """A formula whose syntax and functions have been checked.

    Attributes:
        target: The name on the left side. `y` stands for the target, whatever that is called.
        logged: Whether the left side is a log.
        family: The one that the left side asks for, if any.
        named: The columns that the right side spells out.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        left, self._explicit, self.intercept, self._mentioned = parse(text)
        self.has_left = left is not None
        if left is None:
            left = Factor.bare("y")
        allowed = [_example(one).signature for one in ("y", "log(y)", "poisson(y)")]
        if left.signature not in allowed or left.clip:
            raise SettingError(
                f"The left side of a formula is y or log(y), or poisson(y) for counts, not {left}."
            )
        self.target = left.columns[0]
        self.logged = left.function == "log"
        self.family = "poisson" if left.function == "poisson" else None
        self.named = columns_of(self._mentioned)
        for factor in {factor.signature: factor for factor in self._mentioned}.values():
            if factor.function:
                _check_usage(factor)
        _check_size(self._explicit)

    # Before the rows are read.

    @property
    def needs_zones(self) -> bool:
        """Whether a term may follow a date's local clock."""
        return any(factor.function in ("season", "bands", "clip") for factor in self._mentioned)

    def check_target(self, name: str) -> None:
        if self.target not in ("y", name):
            raise SettingError(f"The formula predicts {self.target!r}, but the target is {name!r}.")

    def features(self, names: Sequence[str], roles: Mapping[str, str]) -> list[str]:
        """Choose among a table's columns.

        Args:
            roles: The columns that `.` leaves out, by their role. Only a cluster may be named.
        """
        require(self.named, names)
        terms = self._expanded([name for name in names if name not in roles.values()])
        used = set(columns_of(itertools.chain(*terms)))
        for role, name in roles.items():
            if name in used and role not in CLUSTER_ROLES:
                raise SettingError(f"{name!r} is the {role}, so it cannot be in a term as well.")
        return [name for name in names if name in used]

    def column(self, name: str, infer: Callable[[str], Column]) -> Column:
        """Tell a feature's kind, given what its cells would make of it."""
        if name not in self.categorical:
            return infer(name)
        is_bare = any(Factor.bare(name) in term for term in self._explicit)
        if is_bare and infer(name).kind != Kind.CATEGORY:
            raise SettingError(
                f"The formula has {name!r} both as a number and in C() or lump(). "
                "A column has one kind."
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
        checks += [Crossing(schema).product((factor,)).check for factor in transforms]

        def check(block: Block) -> None:
            for one in checks:
                one(block)

        return check

    # Afterwards.

    def counted(self, schema: Schema, rows: Source, counts: bool) -> Schema:
        """Count the rows of each level that `lump` may pool.

        Args:
            counts: Whether the weights count rows.
        """
        lumped = columns_of(factor for factor in self._mentioned if factor.function == "lump")
        places = {name: at for at, name in enumerate(schema.levels) if name in lumped}
        if not places:
            return schema

        def step(block: Block) -> Arrays:
            copies = block.weight if counts else block.weight > 0
            return tuple(
                np.bincount(block.codes[:, at], copies, len(schema.levels[name]))
                for name, at in places.items()
            )

        return replace(schema, level_rows=dict(zip(places, rows.fold(step), strict=True)))

    def terms(self, schema: Schema, **settings: bool) -> list[Term]:
        """Make the terms, with the settings of `Crossing`."""
        self._check_references(schema)
        return Crossing(schema, **settings).terms(self._terms_on(schema))

    @cached_property
    def categorical(self) -> dict[str, str | None]:
        """The columns in `C()` or `lump()`, each with any reference level."""
        references: dict[str, str | None] = {}
        for factor in (factor for factor in self._mentioned if factor.function in ("C", "lump")):
            name = factor.columns[0]
            references.setdefault(name, None)
            for level in map(level_name, dict(factor.options).values()):
                if references[name] not in (None, level):
                    raise SettingError(f"The formula gives {name!r} two reference levels.")
                references[name] = level
        return references

    def _check_references(self, schema: Schema) -> None:
        for name, level in self.categorical.items():
            levels = schema.levels.get(name)
            if level is not None and levels is not None and level not in levels:
                raise DataError(
                    f"Column {name!r} has no level {level!r} to be its reference."
                    f"{_suggestion(level, levels)} Its levels are {listing(levels)}."
                )

    def _expanded(self, dot: Sequence[str]) -> list[Factors]:
        """List the terms. `C()` has done its work once its column is read as a category."""
        terms = distinct(
            tuple(dict.fromkeys(Factor.bare(*f.columns) if f.function == "C" else f for f in term))
            for term in (parse(self.text, dot).terms if "." in self.text else self._explicit)
        )
        if not terms:
            raise SettingError("The formula has no term, and so no column to predict from.")
        crossable = "", *_OF_NUMBERS, *GROUPINGS
        for term in terms:
            if len(term) > 1 and any(f.function not in crossable for f in term):
                raise SettingError(
                    f"{text_of(term)} has a function that cannot be in an interaction."
                )
        _check_size(terms)
        return terms

    def _terms_on(self, schema: Schema) -> list[Factors]:
        terms = self._expanded([name for name in schema.names if name not in schema.cluster_names])
        numeric = set(schema.number_names)
        for factor in itertools.chain(*terms):
            if factor.function in _OF_NUMBERS and factor.columns[0] not in numeric:
                raise DataError(f"{factor} needs numbers, but {factor.columns[0]!r} is a category.")
        _check_one_set_of_levels([term[0] for term in terms if len(term) == 1], numeric)
        return terms


def _check_one_set_of_levels(alone: Sequence[Factor], numeric: set[str]) -> None:
    """Refuse two terms that each give one column levels, which could not be told apart."""
    first: dict[str, Factor] = {}
    for factor in alone:
        name = factor.columns[0]
        if factor.function in GROUPINGS or not (factor.function or name in numeric):
            if name in first:
                raise SettingError(
                    f"The formula has both {first[name]} and {factor}, but a column can have only "
                    f"one set of levels. Keep one of them. To leave {name!r} out of the dot, write "
                    f". - {Factor.bare(name)}."
                )
            first[name] = factor


@functools.cache
def _example(usage: str) -> Factor:
    return parse(usage).mentioned[0]


def _check_usage(factor: Factor) -> None:
    """Refuse a call of an unknown function, or one that is unlike all its function's usages."""
    of_kinds = [usage for kind in Term.functions().values() for usage in kind.usages]
    examples = [_example(usage) for usage in dict.fromkeys([*_USAGES, *of_kinds])]
    alike = [example for example in examples if example.function == factor.function]
    if not alike:
        functions = sorted({example.function for example in examples}, key=str.lower)
        raise SettingError(
            f"The formula has an unknown function, {factor.function!r}. "
            f"The functions are {', '.join(functions)}."
        )
    if _form(factor) not in map(_form, alike):
        raise SettingError(
            f"The formula has {factor}, but the function is written {' or '.join(map(str, alike))}."
        )


def _form(factor: Factor) -> tuple[object, ...]:
    """Return a call's signature, without the repeats of an argument that may be repeated."""
    kind = Term.functions().get(factor.function)
    if kind is None or not kind.is_variadic:
        return factor.signature
    later = factor.signature[2:]
    return *factor.signature[:2], *(one for one, _ in itertools.groupby(later))


def _check_size(terms: Sequence[Factors]) -> None:
    """Count what the terms make of numbers. Levels are counted once the rows are read."""
    kinds = Term.functions()
    counts = Counter({PRODUCTS: 0})
    for term in terms:
        if len(term) > 1:
            counts[PRODUCTS] += math.prod(degree_of(f.call) for f in term if f.function == "poly")
        elif term[0].function in kinds:
            counts.update(kinds[term[0].function].demands(term[0].call))
    for quota, count in counts.items():
        if count > quota.most:
            raise SettingError(
                f"The formula has {count:,} {quota.what}; the limit is {quota.most:,}."
            )


def require(named: Iterable[str], names: Sequence[str]) -> None:
    """Refuse a formula's column that is not among a table's."""
    known = set(names)
    for name in named:
        if name not in known:
            raise DataError(
                f"The formula names {name!r}, but there is no such column."
                f"{_suggestion(name, names)} The columns are {listing(names)}."
            )


def _suggestion(name: str, known: Sequence[str]) -> str:
    spellings = {loose(one): one for one in known}
    close = difflib.get_close_matches(loose(name), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""
