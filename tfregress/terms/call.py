"""A formula's call of a function, as the kind of term that it names receives it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfregress.errors import DataError
from tfregress.rows.schema import Schema


class Call(NamedTuple):
    """A formula's call of a function, such as `s(a, by=c, k=10)`.

    Attributes:
        text: The call as the formula spells it.
        columns: The arguments and options that name columns.
    """

    text: str
    function: str
    arguments: Sequence[str | float]
    options: Mapping[str, str | float]
    columns: list[str]

    def __str__(self) -> str:
        return self.text

    def numeric_columns(self, schema: Schema) -> list[str]:
        """Return its columns, or refuse the call if one is a category."""
        for name in self.columns:
            if name in schema.levels:
                raise DataError(f"{self} needs numbers, but {name!r} is a category.")
        return self.columns


class Quota(NamedTuple):
    """The most that all the calls in a formula may ask for, of something such as knots."""

    what: str
    most: int
