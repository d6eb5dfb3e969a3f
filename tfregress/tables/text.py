"""Separated text. Arrow parses the regular blocks, and Python's `csv` the ragged ones."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfregress.errors import DataError, RowError
from tfregress.tables.cells import MISSING
from tfregress.tables.files import HEAD_ROWS, Cells, Piece, ReadOptions, Span, TableFile, reading
from tfregress.tables.layout import TOP_ROWS, Row, cell_count, extent, find_layout, usual
from tfregress.tables.lines import TextFile, read_lines, records
from tfregress.tables.totals import total_label, totals_error

HEAD_BYTES = 1 << 20
BLOCK_BYTES = 16 << 20


class SeparatedFile(TableFile):
    separator: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self._file = TextFile(path, options.encoding)
        with self._file.open() as stream:
            if b"\0" in stream.peek():
                raise self._file.not_text(": it holds NUL bytes")
            # The further lines matter where a single row is nearly as long as the head.
            top = b"".join(read_lines(stream, size) for size in (HEAD_BYTES, 1, 1, 1, 1))
            text = top.decode("utf-8-sig")
            is_whole = not stream.peek()
            self._size = path.stat().st_size
        self.separator = options.separator or find_separator(text)

        with reading(path, "text"):
            found = list(islice(records(text, self.separator), HEAD_ROWS + 1))
        if len(found) > 2 and not is_whole:
            found.pop()  # it may be cut short inside a quoted cell
        rows = [[cell.strip() for cell in row] for _, row in found]
        if self.separator == " " and len(rows) > 1 and rows[0][: -len(rows[1])] == ["#"]:
            del rows[0][0]  # NumPy writes a header as "# x y"
        try:
            layout = find_layout(path, rows, options.header)
        except RowError as error:
            raise DataError(f"{path}, line {found[error.row][0] + 1}: {error.problem}") from None
        self.names = layout.names
        self.has_header = layout.has_header

        lines = top.splitlines(keepends=True)
        first = found[layout.skip][0] if layout.skip < len(found) else len(lines)
        while layout.has_header and not lines[first - 1].strip():
            first -= 1
        self._start = sum(map(len, lines[:first]))
        found = found[layout.skip :]
        rows = rows[layout.skip :]
        #: The cells in a row, with those that a trailing separator adds.
        self._width = max(len(self.names), usual([len(row) for row in rows] or [0]))
        self._can_split = self._file.can_seek and not any(
            "\n" in cell or "\r" in cell for _, row in found for cell in row
        )
        above = [line for line, _ in found]
        padded = [row for _, row in found]
        self.head = Piece(self._columns(padded), lambda row: f"line {above[row] + 1}")
        self._check_widths(rows, self.head)

    def pieces(
        self, positions: Sequence[int], span: Span, plain_numbers: Collection[int] = ()
    ) -> Iterator[Piece]:
        start = self._start
        stop = None
        if self._can_split:
            part = span.of(self._size - self._start)
            start += part.start
            stop = self._start + part.stop if span.stop < 1 else None
        elif not span.holds_middle:
            return
        last = None
        for last in self._file.blocks(self.separator, start, stop, BLOCK_BYTES):
            with reading(self.path, "text"):
                piece = self._parse(*last, positions, plain_numbers)
            yield piece
        if last and stop is None:
            self._refuse_totals(*last)

    def _parse(
        self, offset: int, block: bytes, positions: Sequence[int], plain_numbers: Collection[int]
    ) -> Piece:
        """Take the quickest route that can read the block."""
        width = len(self.names)
        if width == 1:
            block = _with_empty_cells(block if len(block) >= BLOCK_BYTES else block.rstrip())
        place = partial(self._place, offset, block)
        if self._suits_arrow(block):
            if plain_numbers:
                types = {p: pa.float64() if p in plain_numbers else pa.string() for p in positions}
                with contextlib.suppress(pa.ArrowInvalid):
                    columns = self._arrow(block, types)
                    # A row without numbers may be empty, and only its text can tell.
                    if not _share_a_null([cells for cells in columns if cells.type == "double"]):
                        return Piece(columns, place)
            with contextlib.suppress(pa.ArrowInvalid):
                columns = self._arrow(block, dict.fromkeys(range(width), pa.string()))
                return Piece([columns[p] for p in positions], place, _empty_rows(columns))
        rows = list(self._rows(block))
        columns = self._columns(rows)
        piece = Piece([columns[p] for p in positions], place, _empty_rows(columns))
        self._check_widths(rows, piece)
        return piece

    def _suits_arrow(self, block: bytes) -> bool:
        """Tell whether Arrow can parse a block. It cannot skip padding."""
        if self.separator == " ":
            return not any(padding in block for padding in (b"  ", b"\t", b"\n ", b" \n", b" \r"))
        padded_quote = re.escape(self.separator.encode()) + b' +"'
        return not (b'"' in block and b' "' in block and re.search(padded_quote, block))

    def _arrow(self, block: bytes, types: dict[int, pa.DataType]) -> list[Cells]:
        spare = dict.fromkeys(range(len(self.names), self._width), pa.null())
        named = {str(position): form for position, form in (types | spare).items()}
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=[str(position) for position in range(self._width)],
                block_size=max(1 << 20, self._width << 10),
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=b'"' in block),
            pyarrow.csv.ConvertOptions(
                column_types=named, include_columns=list(named), null_values=MISSING
            ),
        )
        return table.columns[: len(types)]

    def _columns(self, rows: Sequence[Row]) -> list[Cells]:
        width = len(self.names)
        even = (row if len(row) == width else [*row, *[""] * width][:width] for row in rows)
        columns = zip(*even, strict=True) if rows else [()] * width
        return [pa.array(cells, pa.string()) for cells in columns]

    def _check_widths(self, rows: Sequence[Row], piece: Piece) -> None:
        width = len(self.names)
        for index, row in enumerate(rows):
            if len(row) != width and extent(row) and not extent(row) <= width <= len(row):
                raise DataError(
                    f"{self.path}, {piece.place(index)}: {self.separator.join(row)[:60]!r} has "
                    f"{cell_count(len(row))}, and the table has {width}. Correct "
                    f"the row, put quotes around any cell that holds {self.separator!r}, or "
                    "use --separator."
                )

    def _place(self, offset: int, block: bytes, row: int) -> str:
        rows = records(block.decode(errors="replace"), self.separator)
        with reading(self.path, "text"):
            above, _ = next(islice(rows, row, None))
        return f"line {self._file.line_at(offset) + above}"

    def _rows(self, block: bytes) -> Iterator[Row]:
        try:
            yield from (row for _, row in records(block.decode(), self.separator))
        except UnicodeError as error:
            raise self._file.not_text() from error

    def _refuse_totals(self, offset: int, block: bytes) -> None:
        block = block.rstrip(b' \t\r\n"' + self.separator.encode())
        start = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        cells = block[start:].decode(errors="replace").replace('"', "").split(self.separator)
        if label := total_label(cells, self._rows(block[:start])):
            raise totals_error(self.path, f"line {self._file.line_at(offset + start)}", label)


def _with_empty_cells(block: bytes) -> bytes:
    """Spell out the empty cells of a single column, which a spreadsheet saves as blank lines."""
    return re.sub(rb"(?m)^[ \t]*(?=\r?\n)", b'""', block)


def _share_a_null(columns: Sequence[Cells]) -> bool:
    if not all(cells.null_count for cells in columns):
        return False
    return bool(np.all([np.asarray(cells.is_null()) for cells in columns], axis=0).any())


def _empty_rows(columns: Sequence[Cells]) -> np.ndarray:
    empty = np.ones(len(columns[0]), dtype=bool)
    for cells in columns:
        if empty.any():
            empty &= np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), ""))
    return empty


#: Ties go to the earlier: cells often hold commas, and seldom tabs.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?<!,)(?:[eE][-+]?\d+)?")


def find_separator(text: str) -> str:
    """Pick the mark that splits the most rows into the same number of cells."""
    if declared := re.match(r'"?sep=([\t -~])"?[\r\n]', text):
        return declared[1]
    rows = {mark: _top(text, mark) if mark in text else [] for mark in _SEPARATORS}
    best = max(rows, key=lambda mark: _agreement(rows[mark]))
    spaced = _top(text, " ")
    if _agreement(rows[best]):
        # 1,5 2,5 is two numbers with decimal commas, and not three cells.
        commas_are_decimal = (
            best == ","
            and _agreement(spaced)
            and all(
                re.fullmatch(r"[-+]?\d+(,\d+)?", cell)
                for row in spaced[1:] or spaced
                for cell in row
            )
        )
        tabs_are_padding = best == "\t" and _pads_with_tabs(rows[best], spaced)
        return " " if commas_are_decimal or tabs_are_padding else best
    # Spaces also lie inside the cells of a single column, such as names, or dates with times.
    has_numbers = any(_NUMBER.fullmatch(cell) for row in spaced for cell in row)
    if _agreement(spaced) and has_numbers and len(spaced[0]) > 1:
        return " "
    return ","


def _pads_with_tabs(tabbed: list[list[str]], spaced: list[list[str]]) -> bool:
    """Tell whether tabs only help spaces to line up the columns."""
    gain = _agreement(spaced) - _agreement(tabbed)
    if gain > 0 and all(_NUMBER.fullmatch(cell) for row in spaced[1:] for cell in row):
        return True
    crowded = sum(any(_holds_several_values(cell.strip()) for cell in row) for row in tabbed)
    return gain >= 0 and 2 * crowded >= len(tabbed)


def _holds_several_values(cell: str) -> bool:
    """Tell `8   307.0` from one value with spaces, such as `1 234,5` or `31 Jan 2024`."""
    parts = cell.split()
    numbers = sum(bool(_NUMBER.fullmatch(part)) for part in parts)
    if numbers < 2 or re.fullmatch(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?", cell):
        return False
    return numbers == len(parts) or cell.count("  ") > 1


def _top(text: str, separator: str) -> list[list[str]]:
    try:
        return [row for _, row in islice(records(text, separator), TOP_ROWS)]
    except csv.Error:  # the wrong separator makes one cell of a very long line
        return []


def _agreement(rows: list[list[str]]) -> int:
    """Count the rows of the usual width, give or take a trailing separator."""
    width = usual([len(row) for row in rows]) if rows else 0
    if width < 2:
        return 0
    return sum(extent(row) <= width <= len(row) + 1 and len(row) > 1 for row in rows)
