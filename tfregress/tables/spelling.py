"""How a model's training file wrote its numbers and dates, which a few new rows may not show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfregress.errors import DataError
from tfregress.tables.columns import Column, Kind
from tfregress.tables.table import Table


@dataclass(frozen=True)
class Spelling:
    """The conventions of a table.

    Attributes:
        day_first: The order of day and month, if all its dates show the same.
        percentages: The columns that carry a percent sign. Only text files can tell.
        accounts: The columns in the accounting format, where a padded dash is zero.
    """

    decimal_comma: bool = False
    day_first: bool | None = None
    percentages: list[str] | None = None
    accounts: Sequence[str] = ()

    @classmethod
    def of(cls, table: Table, columns: Sequence[Column]) -> Self:
        reader, positions = table.readers[0], table.positions[0]
        dates, numbers = (
            [column.name for column in columns if column.kind == kind]
            for kind in (Kind.DATE, Kind.NUMBER)
        )
        orders = {reader.shows_day_first(positions[name]) for name in dates} - {None}
        percentages = [name for name in numbers if reader.holds_percentages(positions[name])]
        return cls(
            table.has_decimal_comma,
            orders.pop() if len(orders) == 1 else None,
            percentages if reader.file.separator else None,
            [name for name in numbers if reader.holds_accounts(positions[name])],
        )

    def carry_over(self, table: Table, columns: Sequence[Column], places: Sequence[str]) -> None:
        """Prepare to read the same columns from another table, where they are called `places`."""
        accounts = [at for c, at in zip(columns, places, strict=True) if c.name in self.accounts]
        for reader, positions in zip(table.readers, table.positions, strict=True):
            reader.accounts = {positions[place] for place in accounts}
            reader.points_may_group |= self.decimal_comma
            reader.day_first = self.day_first
        self.check_percentages(table, columns, places)

    def check_percentages(
        self, table: Table, columns: Sequence[Column], places: Sequence[str]
    ) -> None:
        for reader, positions in zip(table.readers, table.positions, strict=True):
            if self.percentages is None or not reader.file.separator:
                continue
            for column, place in zip(columns, places, strict=True):
                had, position = column.name in self.percentages, positions[place]
                is_filled = column.kind == Kind.NUMBER and reader.has_values(position)
                if is_filled and reader.holds_percentages(position) != had:
                    raise DataError(
                        f"{reader.file.path}, column {place!r}: the first training file wrote "
                        f"this {'with' if had else 'without'} a percent sign. Write it the same "
                        "way, since 5% is 0.05."
                    )
