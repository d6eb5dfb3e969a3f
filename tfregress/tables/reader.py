"""Read the columns of one file as numbers, dates or categories, in that file's spelling."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.internals import create_dataframe_from_blocks

from tfregress.errors import DataError
from tfregress.process.forks import cached_property
from tfregress.tables import dates, numbers
from tfregress.tables.cells import NULL_TEXT, CellError, count, is_text, matches, refuse, values
from tfregress.tables.columns import Column, Kind, code_values, days
from tfregress.tables.files import HEAD_ROWS, Cells, Piece, Span, TableFile
from tfregress.tables.kinds import are_serial_codes, stored_kind, text_kind
from tfregress.tables.levels import LevelStyle, parse_levels, respell, spell
from tfregress.tables.read_options import ReadOptions
from tfregress.tables.totals import refuse_sums


class Reader:
    """Converts one file's cells. It learns each column's spelling from its first values."""

    def __init__(self, file: TableFile, options: ReadOptions) -> None:
        self.file, self._options = file, options
        self._styles: dict[int, numbers.NumberStyle] = {}
        #: The columns that are categories only because they start as text.
        self._presumed_text: set[int] = set()
        #: What the table or a fitted model knows of each category.
        self.level_styles: dict[int, LevelStyle] = {}
        #: The columns that a model's training file wrote in the accounting format.
        self.accounts: set[int] = set()
        self._head = self._blank_codes(file.head)
        self._file_marks = _decimal_marks(self._head)
        self.has_decimal_comma = "," in (options.decimal or self._file_marks)
        #: Whether 1.234 may mean 1234, as it may in a file that semicolons separate.
        self.points_may_group = file.separator == ";"
        #: The order of day and month where neither the options nor the column show it.
        self.day_first: bool | None = None

    def kind(self, position: int) -> Kind | None:
        """Infer a column's kind, or give None if the file has no value in it."""
        sample, index = self._sample(position)
        cells = sample.columns[index]
        if not _has_value(cells):
            return None
        name = self.file.names[position]
        advice = f" If the column is not a quantity, use --categorical {name!r} or --drop {name!r}."
        with self._locating_errors(position, sample, cells, advice):
            kind = stored_kind(cells) or text_kind(cells)
            if kind is Kind.DATE and is_text(cells):
                dates.refuse_unclear_months(values(cells))
            if kind is not Kind.CATEGORY and is_text(cells):
                self._convert(position, kind, cells)
        return kind

    def presume_text(self, position: int) -> None:
        """Make it an error if a column that starts as words goes on as numbers."""
        if not are_serial_codes(self._text(position).drop_null()):
            self._presumed_text.add(position)

    def distinct(self, position: int, whole: bool = False) -> pa.Array:
        """List the values of a column, as its head shows them or in the whole file."""
        sample, index = self._sample(position)
        pieces = self._pieces([position], Span()) if whole else ()
        parts = chain([sample.columns[index]], (piece.columns[0] for piece in pieces))
        found = (respell(spell(_decoded(cells.unique())), LevelStyle()) for cells in parts)
        return pa.chunked_array(found).unique().drop_null()

    def declared_order(self, position: int) -> tuple[str, ...]:
        """List the levels of an ordered dictionary."""
        cells = self._head.columns[position]
        if not (pa.types.is_dictionary(cells.type) and cells.type.ordered):
            return ()
        return tuple(self._convert(position, Kind.CATEGORY, cells.dictionary).categories)

    def frames(
        self, columns: Sequence[Column], positions: Sequence[int], span: Span, keep_empty: bool
    ) -> Iterator[pd.DataFrame]:
        plain = {
            position
            for position, column in zip(positions, columns, strict=True)
            if column.kind is Kind.NUMBER and self._style(position).is_plain
        }
        pieces = 0
        for piece in self._pieces(positions, span, plain):
            frame, pieces = self._frame(columns, positions, piece), pieces + 1
            if not keep_empty and piece.empty_rows is not None:
                frame = frame[~piece.empty_rows] if piece.empty_rows.any() else frame
            if len(frame):
                yield frame.reset_index(drop=True)
        # Only a small file, of one piece, is likely to have a row of sums.
        if pieces == 1 and span == Span() and len(frame):
            refuse_sums(self.file.path, partial(piece.place, frame.index[-1]), frame)

    def read(self, column: Column, position: int, piece: Piece) -> pd.Series:
        """Read a piece that holds some cells of one column."""
        return self._frame([column], [position], self._blank_codes(piece))[column.name]

    def has_values(self, position: int) -> bool:
        sample, index = self._sample(position)
        return _has_value(sample.columns[index])

    def holds_booleans(self, position: int) -> bool:
        return numbers.are_booleans(self._text(position))

    def holds_percentages(self, position: int) -> bool:
        return self._style(position).symbol == "%"

    def has_leading_zeros(self, position: int) -> bool:
        sample, index = self._sample(position)
        cells = sample.columns[index]
        return is_text(cells) and count(matches(cells, r"0\d\d+\s*")) > 0

    def holds_accounts(self, position: int) -> bool:
        return self._style(position).zero_padding == 1

    def has_zero_dashes(self, position: int) -> bool:
        cells, padding = self._head.columns[position], self._style(position).zero_padding
        return bool(padding and is_text(cells) and count(numbers.are_zero_dashes(cells, padding)))

    def shows_day_first(self, position: int) -> bool | None:
        if self._options.day_first is not None:
            return self._options.day_first
        shown = dates.shows_day_first(self._text(position))
        return self.day_first if shown is None else shown

    def _pieces(
        self, positions: Sequence[int], span: Span, plain: Collection[int] = ()
    ) -> Iterator[Piece]:
        return map(self._blank_codes, self.file.pieces(positions, span, plain))

    def _blank_codes(self, piece: Piece) -> Piece:
        """Empty the text cells that spell one of the user's codes for a missing value."""
        if not self._options.missing:
            return piece
        codes = pa.array(self._options.missing)
        columns = [
            pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), codes), NULL_TEXT, cells)
            if is_text(cells)
            else cells
            for cells in piece.columns
        ]
        return replace(piece, columns=columns)

    def _frame(
        self, columns: Sequence[Column], positions: Sequence[int], piece: Piece
    ) -> pd.DataFrame:
        """Put all numbers in one block, so that `to_numpy` on them need not copy."""
        places = [place for place, column in enumerate(columns) if column.kind is Kind.NUMBER]
        matrix = np.empty((len(places), len(piece.columns[0])))
        blocks = [(matrix, np.array(places))] if places else []
        free_rows, codes = iter(matrix), self._options.missing
        for place, (column, position) in enumerate(zip(columns, positions, strict=True)):
            with self._locating_errors(position, piece, piece.columns[place]):
                read = self._convert(position, column.kind, piece.columns[place])
                if column.kind is Kind.NUMBER:
                    chunks = read.chunks if isinstance(read, pa.ChunkedArray) else [read]
                    row = next(free_rows)
                    np.concatenate([np.empty(0), *map(np.asarray, chunks)], out=row)
                    refuse(np.isinf(row), "is infinite. Correct it, or leave it empty")
                    if codes:
                        row[np.isin(row, code_values(codes, Kind.NUMBER))] = np.nan
                elif column.kind is Kind.DATE:
                    read = read.copy()
                    if codes:
                        read[np.isin(days(pd.Series(read)), code_values(codes, Kind.DATE))] = "NaT"
                    blocks.append((read[np.newaxis], np.array([place])))
                else:
                    if position in self._presumed_text:
                        _refuse_numbers(piece.columns[place], read)
                    blocks.append((read, np.array([place])))
        names = pd.Index([column.name for column in columns])
        return create_dataframe_from_blocks(blocks, pd.RangeIndex(matrix.shape[1]), names)

    def _convert(self, position: int, kind: Kind, cells: Cells) -> Cells:
        if kind is Kind.NUMBER and cells.type == pa.float64():
            return cells
        stored = stored_kind(cells)
        if kind is Kind.CATEGORY:
            style = self.level_styles.get(position, LevelStyle())
            decimal = self._style(position).decimal
            return parse_levels(
                cells, replace(style, decimal=decimal, missing=self._options.missing)
            )
        if pa.types.is_dictionary(cells.type):
            return self._convert(position, kind, _decoded(cells))
        if kind is Kind.NUMBER and stored is kind:
            return cells.cast(pa.float64(), safe=False)
        if kind is Kind.NUMBER:
            return numbers.parse_numbers(cells, self._style(position))
        if stored is Kind.DATE:
            return np.asarray(cells.cast(dates.TIMESTAMP, safe=False))
        return dates.parse_dates(cells, self.shows_day_first(position))

    def _style(self, position: int) -> numbers.NumberStyle:
        """Take the decimal mark from the options, else the column, else the rest of the file."""
        if position not in self._styles:
            sample, index = self._sample(position)
            marks, symbol, padding = self._file_marks, "", None
            # In a comma-separated file, a decimal comma is more often a typo than the rule.
            habit = len(marks) == 1 and marks[0] != self.file.separator
            decimal = self._options.decimal or (marks[0] if habit else None)
            cells = sample.columns[index]
            if is_text(cells) and ((marks and not habit) or not numbers.are_plain(cells)):
                text = self._text(position)
                decimal = self._options.decimal or next(iter(numbers.decimal_marks(text)), decimal)
                symbol = numbers.usual_symbol(text)
                padding = numbers.zero_padding(cells, decimal, symbol)
            padding = 1 if position in self.accounts else padding
            doubtful = ".," if self.points_may_group else ","
            self._styles[position] = numbers.NumberStyle(decimal, doubtful, symbol, padding)
        return self._styles[position]

    def _text(self, position: int) -> Cells:
        sample, index = self._sample(position)
        return values(sample.columns[index])

    def _sample(self, position: int) -> tuple[Piece, int]:
        """Give the piece that shows what a column holds, and the column's place in it."""
        head = self._head
        if _has_value(head.columns[position]):
            return head, position
        return self._late_samples.get(position, (head, position))

    @cached_property
    def _late_samples(self) -> dict[int, tuple[Piece, int]]:
        """Find the first values of all the columns that the head leaves empty, in one pass."""
        head = self._head.columns
        empty = [position for position, cells in enumerate(head) if not _has_value(cells)]
        samples = {}
        for piece in self._pieces(empty, Span()):
            for position, cells in zip(empty, piece.columns, strict=True):
                if position not in samples and _has_value(cells):
                    samples[position] = _first_values(cells, piece), 0
            if len(samples) == len(empty):
                break
        return samples

    @contextmanager
    def _locating_errors(
        self, position: int, piece: Piece, cells: Cells, advice: str = ""
    ) -> Iterator[None]:
        path, name = self.file.path, self.file.names[position]
        try:
            yield
        except CellError as error:
            cell = str(cells[error.row].as_py()).strip()[:80]
            where = f"{path}, {piece.place(error.row)}, column {name!r}"
            raise DataError(f"{where}: {cell!r} {error.problem}.{advice}") from None


def _decimal_marks(head: Piece) -> list[str]:
    """List the decimal marks that the columns of numbers prove."""
    columns = [cells.cast(pa.string()) for cells in head.columns if is_text(cells)]
    if not columns:
        return []
    text = values(pa.concat_arrays(columns))
    numeric, filled = (
        np.asarray(marks.fill_null(False)).reshape(len(columns), len(columns[0])).sum(axis=1)
        for marks in (numbers.look_like_numbers(text), text.is_valid())
    )
    return numbers.decimal_marks(text.filter(np.repeat(2 * numeric >= filled, len(columns[0]))))


def _refuse_numbers(cells: Cells, levels: pd.Categorical) -> None:
    if is_text(cells):
        numeric = numbers.look_like_numbers(pa.array(levels.categories, pa.string()))
        rows = np.append(np.asarray(numeric), False)[levels.codes]
        if 2 * rows.sum() > max((levels.codes >= 0).sum(), HEAD_ROWS):
            refuse(
                rows,
                "is one of many numbers in a column that starts as text. Leave the cells "
                "without a number empty, or name the column with --categorical or --drop",
            )


def _decoded(cells: Cells) -> Cells:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _has_value(cells: Cells) -> bool:
    if not is_text(cells):
        return not pa.types.is_null(cells.type)
    if len(cells) and (cells[0].as_py() or "")[-1:].isdigit():
        return True  # the usual case, which spares wide files three calls a column
    return values(cells).null_count < len(cells)


def _first_values(cells: Cells, piece: Piece) -> Piece:
    present = (values(cells) if is_text(cells) else cells).is_valid()
    rows = np.flatnonzero(np.asarray(present))[:HEAD_ROWS]
    place = piece.place
    return Piece([cells.take(rows)], lambda row: place(int(rows[row])))
