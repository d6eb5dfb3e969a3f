"""Spreadsheets, read as the text that a faithful export to CSV would hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tfregress.errors import DataError
from tfregress.tables.columns import level_name
from tfregress.tables.files import Cells, LoadedFile, Piece, ReadOptions, reading
from tfregress.tables.layout import Layout, extent, find_layout
from tfregress.tables.totals import total_label, totals_error


class Sheet(LoadedFile):
    """The rows of one sheet, below its header."""

    def __init__(self, path: Path, title: str | None, layout: Layout, whole: Piece) -> None:
        super().__init__(path, layout.names, layout.has_header, whole)
        self._title = title
        self._skip = layout.skip

    def verbatim(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        rows = _load(self.path, self._title)[0][self._skip :]
        yield [pa.array([level_name(row[at]) for row in rows], pa.string()) for at in positions]


def open_sheet(path: Path, options: ReadOptions) -> Sheet:
    cells, top = _load(path, options.sheet)
    rows = [[_spell(cell) for cell in row] for row in cells]
    layout = find_layout(path, rows, options.header)
    rows = rows[layout.skip :]

    def place(row: int) -> str:
        return f"row {top + layout.skip + row + 1}"

    empty = np.array([not extent(row) for row in rows], dtype=bool)
    if not empty.all():
        last = int(np.flatnonzero(~empty)[-1])
        if label := total_label(rows[last], rows[:last]):
            raise totals_error(path, place(last), label)
    columns = [pa.array([row[p] for row in rows], pa.string()) for p in range(len(layout.names))]
    return Sheet(path, options.sheet, layout, Piece(columns, place, empty))


def _load(path: Path, title: str | None) -> tuple[list[list[Any]], int]:
    """Return a sheet's cells, and the number of empty rows above them."""
    with (
        reading(path, "a spreadsheet"),
        path.open("rb") as stream,
        CalamineWorkbook.from_filelike(stream) as book,
    ):
        sheet = _choose(path, book, title)
        return sheet.to_python(), sheet.start[0] if sheet.start else 0


def _choose(path: Path, book: CalamineWorkbook, name: str | None) -> CalamineSheet:
    if name is not None:
        for title in book.sheet_names:
            if title.strip().casefold() == name.strip().casefold():
                return book.get_sheet_by_name(title, load_merged_cells=False)
        titles = ", ".join(map(repr, book.sheet_names))
        raise DataError(f"{path} has no sheet {name!r}. Give --sheet one of {titles}.")
    shown = (
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    )
    filled = [sheet for sheet in shown if sheet.height]
    if not filled:
        raise DataError(f"{path} is empty.")
    # A sheet of one column beside a wider one holds notes.
    tables = [sheet for sheet in filled if sheet.width > 1 and sheet.height > 1] or filled
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.name) for sheet in tables)
        raise DataError(f"{path} has several sheets. Give --sheet one of {titles}.")
    return tables[0]


def _spell(cell: object) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        # Exact, and says nothing about the decimal mark of the numbers that were typed as text.
        return np.format_float_scientific(cell, trim="0")
    return level_name(cell).strip()
