"""The columns that `predict --keep` copies from its file to its answers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tfregress.errors import DataError, SettingError
from tfregress.tables import Table
from tfregress.tables.files import Cells


class Kept:
    """Reads some columns a second time, as they were written, in step with the predictions.

    Args:
        taken: The names of the answers' own columns.
    """

    def __init__(self, table: Table, asked: Sequence[str], taken: Sequence[str]) -> None:
        self.names = list(dict.fromkeys(map(table.find, asked)))
        if clashes := [name for name in self.names if name in taken]:
            raise SettingError(
                f"--keep {clashes[0]!r}: the answers have a column of that name. "
                "Rename it in the file."
            )
        self._table, self._file = table, table.readers[0].file
        self._pieces = self._file.verbatim([table.positions[0][name] for name in self.names])
        self._waiting = pd.DataFrame()

    def take(self, rows: int) -> pd.DataFrame:
        """Return the cells of the next rows."""
        parts = [self._waiting] if len(self._waiting) else []
        while self.names and sum(map(len, parts)) < rows:
            if (columns := next(self._pieces, None)) is None:
                self._table.check_unchanged()
                raise DataError(f"{self._file.path} has fewer rows when it is read again.")
            cells = map(self._writable, self.names, columns)
            parts.append(pd.DataFrame(dict(zip(self.names, cells, strict=True))))
        if not parts:
            return self._waiting
        frame = pd.concat(parts, ignore_index=True)
        self._waiting = frame.iloc[rows:]
        return frame.iloc[:rows]

    def _writable(self, name: str, cells: Cells) -> pd.Series:
        """Spell cells as text, with every digit. An empty one is the empty text."""
        if pa.types.is_floating(cells.type):  # Arrow would give a long whole number an exponent.
            return pd.Series([_spell(number) for number in np.asarray(cells)], dtype="str")
        try:
            return cells.cast(pa.string()).fill_null("").to_pandas()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise DataError(
                f"--keep {name!r}: CSV cannot hold a column of the type {cells.type}."
            ) from None


def _spell(number: np.floating) -> str:
    return "" if np.isnan(number) else np.format_float_positional(number, trim="-")
