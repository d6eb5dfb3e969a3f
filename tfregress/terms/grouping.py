"""Making levels of a column's values: the bands of a number, or a category's common levels.

A grouping is the same alone and in an interaction. It is settled before any term is learnt, so
all the folds of a cross-validation have the same levels.
"""

import abc
import itertools
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tfregress.errors import DataError, SettingError
from tfregress.process.forks import cached_property
from tfregress.rows.schema import Schema
from tfregress.tables.columns import days
from tfregress.terms.call import Call
from tfregress.terms.form import Form

#: The name of the level that the rare ones share.
POOL = "(other)"


@dataclass(frozen=True)
class Grouping(abc.ABC):
    """Its fields are JSON values, and are saved with the term.

    Attributes:
        text: The call as the formula spells it.
        names: Those of the levels that it makes.
    """

    text: str
    names: list[str]

    @classmethod
    @abc.abstractmethod
    def from_call(cls, schema: Schema, call: Call) -> Self: ...

    @abc.abstractmethod
    def codes(self, column: np.ndarray) -> np.ndarray:
        """Return the level of each of a column's numbers or codes, or -1 if it has none."""

    @abc.abstractmethod
    def tensor_codes(self, column: Any) -> Any:
        """Return `codes` in TensorFlow operations."""

    @abc.abstractmethod
    def form(self, column: Form) -> Form:
        """Return `codes` as an index, which is the count of its levels in place of -1."""

    def to_json(self) -> dict[str, Any]:
        return {"grouping": type(self).__name__, **asdict(self)}

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Grouping":
        settings = dict(saved)
        kind: Any = {"Edges": Edges, "Pool": Pool}[settings.pop("grouping")]
        return kind(**settings)


@dataclass(frozen=True)
class Edges(Grouping):
    """The bands between some ascending `edges`. A number on an edge is in the band above it."""

    edges: list[float]

    @classmethod
    def from_call(cls, schema: Schema, call: Call) -> Self:
        edges = ascending_numbers(schema, call)
        spelled = [_spelled(edge) for edge in call.arguments[1:]]
        under = "before" if call.columns[0] in schema.date_names else "under"
        between = [f"{low} to {under} {high}" for low, high in itertools.pairwise(spelled)]
        return cls(call.text, [f"{under} {spelled[0]}", *between, f"from {spelled[-1]}"], edges)

    def codes(self, column: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, column, "right").astype(np.int32)

    def tensor_codes(self, column: Any) -> Any:
        import tensorflow as tf

        return tf.reduce_sum(tf.cast(column[:, None] >= np.array(self.edges), tf.int32), axis=1)

    def form(self, column: Form) -> Form:
        return column.interval(self.edges)


@dataclass(frozen=True)
class Pool(Grouping):
    """A category's common levels, and then one for all the others, if it has any others.

    Attributes:
        kept: The codes of the common levels.
        count: How many levels the category has.
        takes_new_levels: If not, a new level gets the average, as it does in a plain category.
    """

    kept: list[int]
    count: int
    takes_new_levels: bool = True

    @classmethod
    def from_call(cls, schema: Schema, call: Call) -> Self:
        column, fewest = call.columns[0], float(call.arguments[1])
        if fewest < 1 or not fewest.is_integer():
            raise SettingError(
                f"In {call}, the number is the fewest rows that a level needs to have an effect of "
                "its own, so it must be a whole number of at least 1."
            )
        levels = schema.levels[column]
        kept = [code for code, rows in enumerate(schema.level_rows[column]) if rows >= fewest]
        names = [levels[code] for code in kept]
        has_pool = len(kept) < len(levels)
        if has_pool:
            pool = POOL
            while pool in levels:
                pool += "'"
            names.append(pool)
        return cls(call.text, names, kept, len(levels), has_pool)

    @cached_property
    def lookup(self) -> np.ndarray:
        """The level that each code becomes. The last entry is that of a new level."""
        lookup = np.full(self.count + 1, len(self.kept), np.int32)
        lookup[self.kept] = np.arange(len(self.kept))
        if not self.takes_new_levels:
            lookup[-1] = -1
        return lookup

    def codes(self, column: np.ndarray) -> np.ndarray:
        return self.lookup[column]

    def tensor_codes(self, column: Any) -> Any:
        import tensorflow as tf

        is_new = (column < 0) | (column > self.count)
        return tf.gather(self.lookup, tf.where(is_new, self.count, column))

    def form(self, column: Form) -> Form:
        return column.recoded(np.where(self.lookup < 0, len(self.names), self.lookup))


#: The groupings, by their functions in a formula.
GROUPINGS: dict[str, type[Grouping]] = {"bands": Edges, "lump": Pool}


def ascending_numbers(schema: Schema, call: Call) -> list[float]:
    """Read the arguments that follow a call's column, as numbers or as dates in days."""
    (column,) = call.numeric_columns(schema)
    given = call.arguments[1:]
    is_date = column in schema.date_names
    if is_date != isinstance(given[0], str):
        holds = 'dates. Write them in quotes, as "2024-01-31"' if is_date else "numbers, not dates"
        raise DataError(f"{call} does not suit {column!r}, which holds {holds}.")
    if is_date:
        numbers = [_in_days(str(text), schema.zones.get(column), call) for text in given]
    else:
        numbers = [float(number) for number in given]
    if any(low >= high for low, high in itertools.pairwise(numbers)):
        raise SettingError(f"In {call}, each value must be above the one before it.")
    return numbers


def _in_days(text: str, zone: str | None, call: Call) -> float:
    """A time that names no zone is on the column's own clock."""
    time: Any = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if pd.isna(time) or not text[:1].isdigit():
        raise SettingError(f'In {call}, {text!r} is not a date. Write it as "2024-01-31".')
    if zone is not None and time.tzinfo is None:
        time = time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return float(days(pd.Series([time]))[0])


def _spelled(edge: str | float) -> str:
    return edge if isinstance(edge, str) else np.format_float_positional(edge, trim="-")
