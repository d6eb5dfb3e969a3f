"""From the objects of a `:records` request to the numbers and texts of a model's columns.

This file only says what text a JSON value stands for. `tables` reads that text, as it does for
`tfregress predict`. Numbers, known levels and plain text skip that reader, which takes
milliseconds for each column.
"""

import asyncio
import math
import operator
import re
from collections.abc import Collection, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfregress.errors import DataError, RowError, listing
from tfregress.rows.schema import Schema
from tfregress.serve.budget import Pace
from tfregress.serve.tensors import show
from tfregress.tables import Column, Kind, ReadOptions, Table
from tfregress.tables.columns import MISSING_LEVEL, code_values, days, level_name
from tfregress.tables.dates import ISO_FORMS
from tfregress.tables.files import LoadedFile, Piece
from tfregress.tables.spelling import Spelling

SLICE_ROWS = 4096
#: In any other unit, a count of this size would be a date in early 1970 or after the year 5000.
_MILLISECONDS = 1e11, 1e13
_DIGITS_OF_A_TIME = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d")
_ADVICE = {Kind.NUMBER: "Send it as a JSON number.", Kind.DATE: "Write it like 2024-01-31."}
_NUMERIC = frozenset({int, float, bool, type(None)})


class ColumnReader:
    """Matches the keys of rows of JSON with a model's columns, and reads numbers and dates.

    Args:
        unused: The columns that no prediction depends on. They are not read.
        optional: The columns that are read, but that a request may leave out.
    """

    def __init__(
        self,
        schema: Schema,
        spelling: Spelling,
        unused: Collection[str] = (),
        optional: Collection[str] = (),
    ) -> None:
        self.schema = schema
        self._spelling = spelling
        self._unused = unused
        self._optional = optional
        self._needed = [column.name for column in schema.inputs if column.name not in unused]
        self._quantities = [c for c in self.schema.inputs if c.kind is not Kind.CATEGORY]
        self._percentages = set(spelling.percentages or ())

    async def _columns(self, rows: list[Any], pace: Pace) -> dict[str, list[Any]]:
        """A key that some rows lack is an empty cell there. One that all lack is an error."""
        columns = {}
        with suppress(KeyError, TypeError):  # Usually each row has every name, as it is.
            for name in self._needed:
                columns[name] = list(map(operator.itemgetter(name), rows))
                if len(rows) > 1:
                    await pace.pause()
            return columns

        columns = {name: [None] * len(rows) for name in self._needed}
        found: set[str] = set()
        keys = None
        for index, row in enumerate(rows):
            if type(row) is not dict:
                raise RowError(index, f"{show(row)} is not an object with a key for each column.")
            if list(row) != keys:  # Most rows have the keys of the row before.
                keys = list(row)
                positions, repeated = self.schema.bind(keys)
                if repeated and not repeated.isdisjoint(columns):
                    name = min(repeated.intersection(columns))
                    raise RowError(index, f"more than one key spells the column {name!r}.")
                found.update(positions)
            cells = list(row.values())
            for name, position in positions.items():
                if name in columns:
                    columns[name][index] = cells[position]
            await pace.pause()
        found.update(self._optional)
        if absent := [name for name in self._needed if name not in found]:
            where = "Row 0 lacks" if len(rows) == 1 else "Row 0, like every other row, lacks"
            raise DataError(
                f"{where} {listing(absent)}, which the model needs. Send null for a missing value."
            )
        return columns

    async def _numbers(self, columns: dict[str, list[Any]], rows: int, pace: Pace) -> np.ndarray:
        """Return the numbers and the days of all quantities, with NaN for a missing one."""
        numbers = np.full((rows, len(self._quantities)), np.nan, order="F")
        texts = {}
        for at, column in enumerate(self._quantities):
            if column.name in self._unused:
                continue
            if rows > 1:
                await pace.pause()
            cells = columns[column.name]
            is_number = column.kind is Kind.NUMBER and column.name not in self._percentages
            if is_number and _NUMERIC.issuperset(map(type, cells)):
                with suppress(OverflowError):
                    numbers[:, at] = cells
                    continue
            texts[at] = await self._split(column, cells, numbers[:, at], is_number, pace)
        if np.isinf(numbers).any():
            row, at = np.argwhere(np.isinf(numbers))[0].tolist()
            problem = "is infinite. Correct it, or send null"
            raise _refusal(row, self._quantities[at].name, numbers[row, at].item(), problem)

        for kind in (Kind.NUMBER, Kind.DATE):
            some = {at: cells for at, cells in texts.items() if self._quantities[at].kind is kind}
            if some:
                read = await self._read_text(some, kind, pace)
                for at, values in zip(some, read, strict=True):
                    np.copyto(numbers[:, at], values, where=~np.isnan(values))
        if self.schema.missing:
            for at, column in enumerate(self._quantities):
                coded = numbers[:, at, None] == code_values(self.schema.missing, column.kind)
                numbers[coded.any(axis=1), at] = np.nan
        return numbers

    async def _split(
        self, column: Column, cells: list[Any], numbers: np.ndarray, is_number: bool, pace: Pace
    ) -> pa.Array:
        """Put a column's JSON numbers in `numbers`, and return its other cells as text."""
        texts: list[str | None] = [None] * len(cells)
        for row, cell in enumerate(cells):
            if type(cell) is str:
                texts[row] = cell if cell.strip() else None
            elif _is_missing(cell, row, column.name):
                pass
            elif is_number and abs(cell) < 1e308:
                numbers[row] = cell
            elif is_number or level_name(cell) in self.schema.missing:
                texts[row] = level_name(cell)
            elif column.kind is Kind.DATE:
                texts[row] = _date_text(cell, row, column.name)
            else:
                problem = 'may be a percentage or a fraction. Send it as training had it, like "5%"'
                raise _refusal(row, column.name, cell, problem)
            if not row % SLICE_ROWS:
                await pace.pause()
        return pa.array(texts, pa.string())

    async def _read_text(
        self, texts: dict[int, pa.Array], kind: Kind, pace: Pace
    ) -> list[np.ndarray]:
        """Read text columns of one kind together, since one may show another's decimal mark."""
        columns = [self._quantities[at] for at in texts]
        names = [column.name for column in columns]
        cells = list(texts.values())
        if not self._spelling.decimal_comma and self._percentages.isdisjoint(names):
            with suppress(pa.ArrowInvalid):
                return [_plain(text, kind) for text in cells]

        file = _Body(names, cells, kind)
        table = await asyncio.to_thread(Table, [file], [], ReadOptions(missing=self.schema.missing))
        read = []
        for position, column in enumerate(columns):
            name = table.names[position]
            self._spelling.carry_over(table, [column], [name])
            parts = []
            for piece in file.slices([position], SLICE_ROWS):
                values = table.column(name).read(column, piece)
                parts.append(days(values) if kind is Kind.DATE else values.to_numpy())
                await pace.pause()
            read.append(np.concatenate(parts))
        return read


class _Body(LoadedFile):
    """A request's text of one kind, as the CSV file that would hold it."""

    separator = ","

    def __init__(self, names: list[str], cells: list[pa.Array], kind: Kind) -> None:
        super().__init__(Path("The body"), names, True, Piece(cells, "Row {}".format))
        self._kind = kind

    def locate(self, place: str) -> str:
        return place

    def remedy(self, option: str) -> str:
        """A request has no such options."""
        return _ADVICE[self._kind]


def _plain(text: pa.Array, kind: Kind) -> np.ndarray:
    """Read finite numbers or ISO dates as programs write them, or raise `ArrowInvalid`."""
    if kind is Kind.DATE:
        for form in ISO_FORMS:
            with suppress(pa.ArrowInvalid):
                elapsed = np.asarray(text.cast(form)) - np.datetime64(0, "s")
                return elapsed / np.timedelta64(1, "D")
    else:
        numbers = np.asarray(text.cast(pa.float64()))
        if not np.isinf(numbers).any():
            return numbers
    raise pa.ArrowInvalid


def _is_missing(cell: Any, row: int, column: str) -> bool:
    if type(cell) in (list, dict):
        raise _refusal(row, column, cell, "is not a number, text, true, false or null")
    return cell is None or (type(cell) is float and math.isnan(cell))


def level_text(cell: Any, known: Container[str], row: int, column: str) -> str:
    if type(cell) is str:
        return cell
    if type(cell) is bool:  # JSON has one spelling for what files write in three.
        name = str(cell)
        spellings = name, name.lower(), name.upper()
        return next((text for text in spellings if text in known), name)
    return MISSING_LEVEL if _is_missing(cell, row, column) else level_name(cell)


def _date_text(number: float, row: int, column: str) -> str:
    """Spell milliseconds since 1970 as a date, if the number can be nothing else."""
    least, most = _MILLISECONDS
    if least <= abs(number) < most and not _DIGITS_OF_A_TIME.fullmatch(level_name(number)):
        return str(np.datetime64(round(number * 1000), "us"))
    problem = 'is not clearly milliseconds since 1970. Send the date as text, like "2024-01-31"'
    raise _refusal(row, column, number, problem)


def _refusal(row: int, column: str, cell: Any, problem: str) -> DataError:
    return DataError(f"Row {row}, column {column!r}: {show(cell)} {problem}.")
