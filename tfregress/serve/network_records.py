"""The predictions of a network with named columns, for the rows of a `:records` request."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfregress.errors import RowError
from tfregress.runs.network_table import Arrays, NetworkTable
from tfregress.serve.budget import Pace
from tfregress.serve.record_reader import ColumnReader, level_text
from tfregress.serve.tensors import output_values
from tfregress.tables import Kind
from tfregress.tables.spelling import Spelling


class NetworkReader(ColumnReader):
    """Reads rows of JSON for one network.

    Args:
        run: Runs its SavedModel.
    """

    def __init__(self, table: NetworkTable, run: Callable[[Arrays], Arrays]) -> None:
        super().__init__(table.schema, Spelling())
        self.table, self._run = table, run
        self.watched: tuple[list[str], list[str]] = list(table.looked_up), []

    async def read(self, rows: list[Any], pace: Pace) -> Arrays:
        columns = await self._keys.columns(rows, pace)
        numbers = await self._numbers(columns, len(rows), pace)
        cells = dict(zip(self.schema.number_names, numbers.T, strict=True))
        for column in self.schema.columns:
            if column.kind is Kind.CATEGORY:
                name, known = column.name, self.table.levels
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
