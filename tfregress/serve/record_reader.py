"""The rows of a `:records` request, as a linear model or a network takes them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfregress.errors import DataError, RowError
from tfregress.prediction.explanation import Reasons
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.encoding import total_offset
from tfregress.runs.model import Model
from tfregress.runs.network_table import Arrays, NetworkTable
from tfregress.serve.budget import Pace
from tfregress.serve.column_reader import SLICE_ROWS, ColumnReader, level_text
from tfregress.serve.tensors import output_values
from tfregress.tables import Kind
from tfregress.tables.columns import MISSING_LEVEL, code_values
from tfregress.tables.levels import LevelStyle, respell
from tfregress.tables.spelling import Spelling

#: The readings of so many short cells are remembered, since unusual spellings recur.
_REMEMBERED = 10_000
_SHORT = 100


class Reading(NamedTuple):
    block: Block
    #: By column, the level of each cell that training did not have.
    unknown: dict[str, list[str]]
    #: By column, how many numbers are missing.
    filled: dict[str, int]


class RecordReader(ColumnReader):
    """Reads rows of JSON for one linear model.

    Args:
        optional: The columns to read, if they are sent, although no prediction depends on them.

    Attributes:
        for_intervals: The reader that also reads the columns which only the intervals depend on.
        categories: The categorical columns that it uses.
        watched: Those, and the numeric columns whose range it knows.
    """

    def __init__(self, model: Model, optional: frozenset[str] = frozenset()) -> None:
        self.predictor = model.predictor
        self.estimates = model.estimates
        schema = self.predictor.schema
        unused = self.predictor.unused - optional
        spelling = Spelling(**model.record.data.get("spelling", {}))
        super().__init__(schema, spelling, unused, optional)
        spread = self.estimates.noise.spread if self.estimates.noise else None
        more = unused & spread.columns(self.predictor) if spread else None
        self.for_intervals: RecordReader = RecordReader(model, more) if more else self
        self.categories = [name for name in schema.levels if name not in unused]
        ranges = self.predictor.ranges
        with_ranges = ranges.watched(schema) if ranges else []
        self.watched = self.categories, with_ranges
        self._remembered: dict[tuple[str, str], str] = {}
        # No request should wait for what a first prediction imports or compiles.
        self.predictor.family.mean(np.zeros(1))
        blank = Block.of(np.full((1, len(self.schema.number_names)), np.nan))
        with suppress(DataError):
            self.predictor.block_eta(
                replace(blank, codes=np.zeros((1, len(self.schema.levels)), np.int32))
            )

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons.of(self.predictor)

    async def read(self, rows: list[Any], pace: Pace) -> Reading:
        schema = self.schema
        columns = await self._columns(rows, pace)
        unknown = {}
        codes = np.zeros((len(rows), len(schema.levels)), np.int32)
        for at, name in enumerate(schema.levels):
            if name in self._unused:
                continue
            codes[:, at], levels = await self.levels(name, columns[name], pace)
            if levels:
                unknown[name] = levels

        numbers = await self._numbers(columns, len(rows), pace)
        features = len(schema.number_names)
        labels = range(len(rows))
        offset = None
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
            for start in range(0, rows, SLICE_ROWS):
                numbers[start : start + SLICE_ROWS] = matrix[start : start + SLICE_ROWS]
                if rows > SLICE_ROWS:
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
        for start in range(0, len(cells), SLICE_ROWS):
            some = enumerate(cells[start : start + SLICE_ROWS], start)
            texts = [level_text(cell, known, row, column) for row, cell in some]
            respelled = self._respelled(column, set(texts).difference(known))
            levels += [respelled.get(text, text) for text in texts]
            await pace.pause()
        codes = [known.get(level, -1) for level in levels]
        return codes, [level for level in levels if level not in known]

    def _respelled(self, column: str, texts: set[str]) -> dict[str, str]:
        schema = self.schema
        remembered = self._remembered
        found = {text: remembered[column, text] for text in texts if (column, text) in remembered}
        if new := list(texts.difference(found)):
            style = LevelStyle(schema.decimal, schema.missing, schema.levels[column])
            levels = respell(pa.array(new, pa.string()), style).fill_null(MISSING_LEVEL)
            found.update(zip(new, levels.to_pylist(), strict=True))
            if len(remembered) > _REMEMBERED:
                remembered.clear()
            remembered.update(((column, text), found[text]) for text in new if len(text) < _SHORT)
        return found


class NetworkReader(ColumnReader):
    """Reads rows of JSON for one network.

    Args:
        run: Runs its SavedModel.
    """

    def __init__(self, table: NetworkTable, run: Callable[[Arrays], Arrays]) -> None:
        super().__init__(table.schema, Spelling(**table.spelling))
        self.table = table
        self._run = run
        self.watched: tuple[list[str], list[str]] = list(table.looked_up), []

    async def read(self, rows: list[Any], pace: Pace) -> Arrays:
        columns = await self._columns(rows, pace)
        numbers = await self._numbers(columns, len(rows), pace)
        cells = dict(zip(self.schema.number_names, numbers.T, strict=True))
        for column in self.schema.columns:
            if column.kind is Kind.CATEGORY:
                name = column.name
                known = self.table.levels_of(name)
                texts = [level_text(c, known, row, name) for row, c in enumerate(columns[name])]
                cells[name] = np.array(texts, object)
                await pace.pause()
        return cells

    def predictions(self, cells: Arrays, rows: slice) -> list[Any]:
        """Give each of some rows' answers the form that it has in `:predict`."""
        try:
            some = {name: values[rows] for name, values in cells.items()}
            outputs = self.table.answers(some, self._run)
        except RowError as error:
            raise RowError(rows.start + error.row, error.problem) from None
        columns = [output_values(name, values) for name, values in outputs.items()]
        if len(columns) == 1:
            return list(columns[0])
        return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]
