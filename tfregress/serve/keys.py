"""From the objects of a `:records` request to the columns that a model needs."""

import operator
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tfregress.errors import DataError, RowError, listing
from tfregress.serve.budget import Pace
from tfregress.serve.tensors import show
from tfregress.tables.columns import loose


class Keys:
    """Matches keys as `predict` matches columns: exactly, or else whatever the case and padding."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = dict.fromkeys(names)
        alike = Counter(map(loose, names))
        self._by_loose = {loose(name): name for name in names if alike[loose(name)] == 1}

    async def columns(self, rows: list[Any], pace: Pace) -> dict[str, list[Any]]:
        """A key that some rows lack is an empty cell there. One that all lack is an error."""
        columns = {}
        with suppress(KeyError, TypeError):
            for name in self._names:
                columns[name] = list(map(operator.itemgetter(name), rows))
                if len(rows) > 1:
                    await pace.pause()
            return columns

        columns = {name: [None] * len(rows) for name in self._names}
        found: set[str] = set()
        for index, row in enumerate(rows):
            cells = self._cells(index, row)
            found.update(cells)
            for name, cell in cells.items():
                columns[name][index] = cell
            await pace.pause()
        if absent := [name for name in self._names if name not in found]:
            where = "Row 0 lacks" if len(rows) == 1 else "Row 0, like every other row, lacks"
            raise DataError(
                f"{where} {listing(absent)}, which the model needs. Send null for a missing value."
            )
        return columns

    def _cells(self, index: int, row: Any) -> dict[str, Any]:
        if type(row) is not dict:
            raise RowError(index, f"{show(row)} is not an object with a key for each column.")
        cells = {}
        for key, cell in row.items():
            name = key if key in self._names else self._by_loose.get(loose(key))
            if name is None or (name != key and name in row):
                continue
            if name in cells:
                raise RowError(index, f"more than one key spells the column {name!r}.")
            cells[name] = cell
        return cells
