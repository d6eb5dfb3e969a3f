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
        dates = [column.name for column in columns if column.kind == Kind.DATE]
        numbers = [column.name for column in columns if column.kind == Kind.NUMBER]
        orders = {table.column(name).shows_day_first() for name in dates} - {None}
        percentages = [name for name in numbers if table.column(name).holds_percentages()]
        return cls(
            table.has_decimal_comma,
            orders.pop() if len(orders) == 1 else None,
            percentages if table.is_text else None,
            [name for name in numbers if table.column(name).holds_accounts()],
        )

    def carry_over(self, table: Table, columns: Sequence[Column], places: Sequence[str]) -> None:
        """Prepare to read the same columns from another table, where they are called `places`."""
        for reader in table.readers:
            reader.points_may_group |= self.decimal_comma
            reader.day_first = self.day_first
        for column, place in zip(columns, places, strict=True):
            for found in table.in_each_file(place):
                found.expects_accounts = column.name in self.accounts
        self.check_percentages(table, columns, places)

    def check_percentages(
        self, table: Table, columns: Sequence[Column], places: Sequence[str]
    ) -> None:
        if self.percentages is None:
            return
        for column, place in zip(columns, places, strict=True):
            if column.kind != Kind.NUMBER:
                continue
            had = column.name in self.percentages
            for found in table.in_each_file(place):
                if found.file.separator and found.has_values() and found.holds_percentages() != had:
                    raise DataError(
                        f"{found.file.path}, column {place!r}: the first training file wrote "
                        f"this {'with' if had else 'without'} a percent sign. Write it the same "
                        "way, since 5% is 0.05."
                    )
