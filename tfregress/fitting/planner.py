"""Which columns a fit reads, and as what. The estimators and `tfregress fit` both ask here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from tfregress.errors import DataError, SettingError, listing
from tfregress.formula.formula import Formula
from tfregress.rows.block import Matrix
from tfregress.rows.schema import CLUSTER_ROLES, Schema
from tfregress.tables.columns import Column, Kind


class NamedColumns(Protocol):
    """What the planner asks of the data: a `Table` of files, or a DataFrame's `FrameColumns`."""

    @property
    def names(self) -> Sequence[str]: ...

    def infer(self, name: str) -> Column:
        """Tell a column's kind."""

    def declared_order(self, name: str) -> tuple[str, ...]:
        """List a category's levels, if its type puts them in an order."""

    def is_ordered(self, name: str) -> bool:
        """Tell whether that order runs from low to high, and is not just one of listing them."""

    def holds_booleans(self, name: str) -> bool:
        """Tell whether a column of numbers is written as true and false."""

    def zone(self, name: str) -> str | None:
        """Name the time zone of a column of dates, if it has one. This may read the column."""


@dataclass(frozen=True)
class Choices:
    """What the user has said about the columns.

    Attributes:
        target: Its name, which no feature may have. A formula can name it instead.
        roles: The column of each of `ROLES` that is set.
        categorical: The columns to read as categories, whatever they hold.
        kept: The columns to use even if they look like identifiers.
        is_auto: Whether a formula is to be chosen.
        monotone: 1 or -1 for each column with which the prediction must rise or fall.
    """

    target: str | None = None
    formula: Formula | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    weights: str | None = None
    dropped: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    kept: frozenset[str] = frozenset()
    is_auto: bool = False
    monotone: Mapping[str, int] = field(default_factory=dict)

    def available(self, names: Iterable[str]) -> list[str]:
        """List the columns that are free to be the target or features."""
        apart = {*self.dropped, self.weights}
        for role, name in self.roles.items():
            # A cluster's column is a feature as well if the user says how to read it as one.
            if role not in CLUSTER_ROLES or name not in self.kept | self.categorical:
                apart.add(name)
        return [name for name in names if name not in apart]

    def column(self, data: NamedColumns, name: str) -> Column:
        return Column(name, Kind.CATEGORY) if name in self.categorical else data.infer(name)


@dataclass(frozen=True)
class ColumnPlan:
    """The columns of a fit, as far as they are known before all rows are read.

    Attributes:
        schema: `ingest` completes its levels and classes.
        droppable: The text columns that `ingest` leaves out if they prove to be identifiers.
        suspects: The columns that are left out already.
    """

    schema: Schema
    droppable: frozenset[str] = frozenset()
    suspects: tuple[str, ...] = ()

    def declaring(self, **fields: Any) -> Self:
        """Add to the schema what only the caller knows, such as the order of the classes."""
        return replace(self, schema=replace(self.schema, **fields))

    def identifiers(self, read: Schema) -> list[str]:
        """List the columns that `ingest` left out, given the schema that it returned."""
        return [name for name in self.schema.levels if name not in read.levels]


def plan_columns(
    data: NamedColumns,
    choices: Choices,
    is_suspect: Callable[[Column], bool] = lambda column: False,
) -> ColumnPlan:
    """Choose the features and their kinds. There may be none, which the caller must refuse.

    Args:
        is_suspect: Tells a column to leave out, unless the user asked for it or all are such.
    """
    formula = choices.formula
    target = _target(choices)

    def infer(name: str) -> Column:
        return choices.column(data, name)

    if formula:
        names = _in_formula(formula, data.names, target, choices)
        columns = [formula.column(name, infer) for name in names]
        asked_for = choices.kept.union(formula.named)
    else:
        columns = [infer(name) for name in choices.available(data.names) if name != target]
        asked_for = choices.kept
    asked_for = asked_for.union(choices.monotone)

    suspects = [c.name for c in columns if c.name not in asked_for and is_suspect(c)]
    if len(suspects) == len(columns):
        suspects = []
    columns = [column for column in columns if column.name not in suspects]

    levels = {c.name: data.declared_order(c.name) for c in columns if c.kind is Kind.CATEGORY}
    roles: dict[str, Any] = dict(choices.roles)
    schema = Schema(tuple(columns), target=target or "y", levels=levels, **roles)
    if choices.monotone:
        _check_monotone(choices, target, schema.names)
        ordered = [name for name in choices.monotone if name in levels and data.is_ordered(name)]
        orders = {name: levels[name] for name in ordered}
        schema = replace(schema, monotone=dict(choices.monotone), orders=orders)
    if formula:
        booleans = frozenset(filter(data.holds_booleans, schema.number_names))
        schema = replace(formula.ordered(schema), booleans=booleans)
    if choices.is_auto or (formula and formula.needs_zones):
        zones = {name: data.zone(name) for name in sorted(schema.date_names)}
        schema = replace(schema, zones={name: zone for name, zone in zones.items() if zone})
    return ColumnPlan(schema, frozenset(levels) - choices.categorical - asked_for, tuple(suspects))


def plan_matrix(matrix: Matrix, choices: Choices) -> ColumnPlan:
    """Plan for columns without names. A matrix is always taken whole."""
    target = _target(choices)
    if choices.roles:
        raise SettingError(
            f"{next(iter(choices.roles))} names a column, so X must be a DataFrame. In a dense "
            "array, give the column's position, counted from 0."
        )
    schema = Schema.of_matrix(matrix.shape[1], target=target or "y")
    if choices.formula:
        choices.formula.features(schema.names, {})  # It refuses a name that is not among them.
        if choices.formula.categorical:
            raise DataError("C() and lump() make a column a category, so X must be a DataFrame.")
        if matrix.dtype == bool:
            schema = replace(schema, booleans=frozenset(schema.names))
    return ColumnPlan(schema)


def _check_monotone(choices: Choices, target: str | None, features: Sequence[str]) -> None:
    """Refuse a column that has another role. One that a formula leaves out has no effect at all."""
    roles = dict.fromkeys(choices.dropped, "dropped")
    for role, name in {"target": target, "weights": choices.weights, **choices.roles}.items():
        if name is not None and name not in features:
            roles[name] = f"the {role.replace('_', ' ')}"
    for name in choices.monotone:
        if name in roles:
            raise SettingError(f"Column {name!r} is {roles[name]}, so it cannot be monotone.")


def _target(choices: Choices) -> str | None:
    """Name the target, if the user or the formula does."""
    formula = choices.formula
    if formula is None:
        return choices.target
    if choices.target is None:
        return None if formula.target == "y" else formula.target
    formula.check_target(choices.target)
    return choices.target


def _in_formula(
    formula: Formula, names: Sequence[str], target: str | None, choices: Choices
) -> list[str]:
    """List the columns that a formula's terms use."""
    if both := sorted(choices.dropped.intersection(formula.named)):
        raise SettingError(f"Column {listing(both)} is in the formula, and also dropped.")
    roles = {"target": target, **choices.roles, "weights": choices.weights}
    taken = {role: name for role, name in roles.items() if name is not None}
    return formula.features([name for name in names if name not in choices.dropped], taken)
