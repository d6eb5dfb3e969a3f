"""From the JSON values of a `:records` request to a block of rows.

This file only says what text a JSON value stands for. `tables` reads that text, as it does for
`tfregress predict`. Numbers, known levels and plain text skip that reader, which takes
milliseconds for each column.
"""

import asyncio
import math
import re
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfregress.errors import DataError
from tfregress.rows.block import Block
from tfregress.rows.encoding import total_offset
from tfregress.rows.schema import Schema
from tfregress.runs.model import Model
from tfregress.serve.budget import Pace
from tfregress.serve.keys import Keys
from tfregress.serve.tensors import show
from tfregress.tables import Column, Kind, ReadOptions, Table
from tfregress.tables.columns import MISSING_LEVEL, code_values, days, level_name
from tfregress.tables.dates import ISO_FORMS
from tfregress.tables.files import LoadedFile, Piece
from tfregress.tables.levels import LevelStyle, respell
from tfregress.tables.spelling import Spelling

_SLICE_ROWS = 4096
#: The readings of so many short cells are remembered, since unusual spellings recur.
_REMEMBERED, _SHORT = 10_000, 100
#: In any other unit, a count of this size would be a date in early 1970 or after the year 5000.
_MILLISECONDS = 1e11, 1e13
_DIGITS_OF_A_TIME = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d")
_ADVICE_OF_OPTIONS = re.compile(r"(Use|Correct it, or use) --(decimal|day-first)[^'\"]*$")
_ADVICE = {Kind.NUMBER: "Send it as a JSON number.", Kind.DATE: "Write it like 2024-01-31."}
_NUMERIC = frozenset({int, float, bool, type(None)})


class Reading(NamedTuple):
    block: Block
    #: By column, the level of each cell that training did not have.
    unknown: dict[str, list[str]]
    #: By column, how many numbers are missing.
    filled: dict[str, int]


class ColumnReader:
    """Matches the keys of rows of JSON with a model's columns, and reads numbers and dates.

    Args:
        unused: The columns that no prediction depends on. They are not read.
    """

    def __init__(self, schema: Schema, spelling: Spelling, unused: Collection[str] = ()) -> None:
        self.schema, self._spelling, self._unused = schema, spelling, unused
        self._keys = Keys([column.name for column in schema.inputs if column.name not in unused])
        self._quantities = [c for c in self.schema.inputs if c.kind is not Kind.CATEGORY]
        self._percentages = set(spelling.percentages or ())

    async def _numbers(self, columns: dict[str, list[Any]], rows: int, pace: Pace) -> np.ndarray:
        """Return the numbers and the days of all quantities, with NaN for a missing one."""
        numbers, texts = np.full((rows, len(self._quantities)), np.nan, order="F"), {}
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
            if not row % _SLICE_ROWS:
                await pace.pause()
        return pa.array(texts, pa.string())

    async def _read_text(
        self, texts: dict[int, pa.Array], kind: Kind, pace: Pace
    ) -> list[np.ndarray]:
        """Read text columns of one kind together, since one may show another's decimal mark."""
        columns = [self._quantities[at] for at in texts]
        names, cells = [column.name for column in columns], list(texts.values())
        if not self._spelling.decimal_comma and self._percentages.isdisjoint(names):
            with suppress(pa.ArrowInvalid):
                return [_plain(text, kind) for text in cells]

        file = _Body(Path("The body"), names, True, Piece(cells, "row {}".format))
        table = await asyncio.to_thread(Table, [file], [], ReadOptions(missing=self.schema.missing))
        (reader,), read = table.readers, []
        try:
            for position, column in enumerate(columns):
                self._spelling.carry_over(table, [column], [table.names[position]])
                parts = []
                for piece in file.slices([position], _SLICE_ROWS):
                    values = reader.read(column, position, piece)
                    parts.append(days(values) if kind is Kind.DATE else values.to_numpy())
                    await pace.pause()
                read.append(np.concatenate(parts))
        except DataError as error:
            message = re.sub("^The body, row", "Row", str(error))
            raise DataError(_ADVICE_OF_OPTIONS.sub(_ADVICE[kind], message)) from None
        return read


class RecordReader(ColumnReader):
    """Reads rows of JSON for one linear model.

    Attributes:
        categories: The categorical columns that it uses.
        watched: Those, and the numeric columns whose range it knows.
    """

    def __init__(self, run: Model) -> None:
        schema, unused, ranges = run.predictor.schema, run.predictor.unused, run.predictor.ranges
        super().__init__(schema, Spelling(**run.record.data.get("spelling", {})), unused)
        self.predictor, self.estimates = run.predictor, run.estimates
        self.categories = [name for name in schema.levels if name not in unused]
        self.watched = self.categories, ranges.watched(schema) if ranges else []
        self._remembered: dict[tuple[str, str], str] = {}
        # No request should wait for what a first prediction imports or compiles.
        self.predictor.family.mean(np.zeros(1))
        blank = Block.of(np.full((1, len(self.schema.number_names)), np.nan))
        with suppress(DataError):
            self.predictor.block_eta(
                replace(blank, codes=np.zeros((1, len(self.schema.levels)), np.int32))
            )

    async def read(self, rows: list[Any], pace: Pace) -> Reading:
        schema, columns, unknown = self.schema, await self._keys.columns(rows, pace), {}
        codes = np.zeros((len(rows), len(schema.levels)), np.int32)
        for at, name in enumerate(schema.levels):
            if name in self._unused:
                continue
            codes[:, at], levels = await self.levels(name, columns[name], pace)
            if levels:
                unknown[name] = levels

        numbers, features = await self._numbers(columns, len(rows), pace), len(schema.number_names)
        labels, offset = range(len(rows)), None
        if schema.offset_columns:
            offset = total_offset(numbers[:, features:], schema, labels)
        block = replace(Block.of(numbers[:, :features]), codes=codes, offset=offset)
        if schema.exposure is not None:
            block = replace(block, log_exposure=np.log(numbers[:, features]))
        gaps = zip(schema.number_names, np.isnan(numbers).sum(axis=0).tolist(), strict=False)
        filled = {name: count for name, count in gaps if count and name not in self._unused}
        return Reading(self.predictor.checked(block, labels), unknown, filled)

    async def numbers_of_inputs(self, inputs: dict[str, Any], rows: int, pace: Pace) -> np.ndarray:
        """Return the numbers of a `:predict` request that was answered, with NaN for its dates."""
        schema = self.schema
        numbers = np.full((rows, len(schema.number_names)), np.nan)
        if not schema.named:
            (matrix,) = inputs.values()
            for start in range(0, rows, _SLICE_ROWS):
                numbers[start : start + _SLICE_ROWS] = matrix[start : start + _SLICE_ROWS]
                if rows > _SLICE_ROWS:
                    await pace.pause()
        else:
            for at, column in enumerate(self._quantities[: numbers.shape[1]]):
                if column.kind is Kind.NUMBER:
                    numbers[:, at] = inputs[schema.input_names[column.name]]
                if rows > 1:
                    await pace.pause()
        if schema.missing:
            numbers[np.isin(numbers, code_values(schema.missing, Kind.NUMBER))] = np.nan
        return numbers

    async def levels(
        self, column: str, cells: Sequence[Any], pace: Pace
    ) -> tuple[list[int], list[str]]:
        """Return each cell's code, which is -1 for an unknown level, and list those levels."""
        known = self.schema.level_codes[column]
        with suppress(KeyError, TypeError):
            return [known[cell] for cell in cells], []
        levels: list[str] = []
        for start in range(0, len(cells), _SLICE_ROWS):
            some = enumerate(cells[start : start + _SLICE_ROWS], start)
            texts = [level_text(cell, known, row, column) for row, cell in some]
            respelled = self._respelled(column, set(texts).difference(known))
            levels += [respelled.get(text, text) for text in texts]
            await pace.pause()
        codes = [known.get(level, -1) for level in levels]
        return codes, [level for level in levels if level not in known]

    def _respelled(self, column: str, texts: set[str]) -> dict[str, str]:
        schema, remembered = self.schema, self._remembered
        found = {text: remembered[column, text] for text in texts if (column, text) in remembered}
        if new := list(texts.difference(found)):
            style = LevelStyle(schema.decimal, schema.missing, schema.levels[column])
            levels = respell(pa.array(new, pa.string()), style).fill_null(MISSING_LEVEL)
            found.update(zip(new, levels.to_pylist(), strict=True))
            if len(remembered) > _REMEMBERED:
                remembered.clear()
            remembered.update(((column, text), found[text]) for text in new if len(text) < _SHORT)
        return found


class _Body(LoadedFile):
    """A request's text, as the CSV file that would hold it."""

    separator = ","


def _plain(text: pa.Array, kind: Kind) -> np.ndarray:
    """Read finite numbers or ISO dates as programs write them, or raise `ArrowInvalid`."""
    if kind is Kind.DATE:
        for form in ISO_FORMS:
            with suppress(pa.ArrowInvalid):
                return (np.asarray(text.cast(form)) - np.datetime64(0, "s")) / np.timedelta64(
                    1, "D"
                )
    elif not np.isinf(numbers := np.asarray(text.cast(pa.float64()))).any():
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
        spellings = (name := str(cell)), name.lower(), name.upper()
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
