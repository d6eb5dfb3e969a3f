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
from tfregress.tables.files import HEAD_ROWS, Cells, Piece, ReadOptions, Span, TableFile
from tfregress.tables.kinds import are_serial_codes, stored_kind, text_kind
from tfregress.tables.levels import LevelStyle, parse_levels, respell, spell
from tfregress.tables.totals import refuse_sums
from tfregress.tables.zones import has_offsets


class Reader:
    """Gives one file's cells, and knows the habits of spelling that its columns share.

    Attributes:
        head: The first rows.
        decimal_marks: Those that the head proves.
        points_may_group: Whether 1.234 may mean 1234, as it may in a file that semicolons separate.
        day_first: The order of day and month where neither the options nor a column show it.
    """

    def __init__(self, file: TableFile, options: ReadOptions) -> None:
        self.file = file
        self.options = options
        self.head = self.blank_codes(file.head)
        self.decimal_marks = _decimal_marks(self.head)
        self.has_decimal_comma = "," in (options.decimal or self.decimal_marks)
        self.points_may_group = file.separator == ";"
        self.day_first: bool | None = None

    def frames(
        self,
        asked: Sequence[Column],
        columns: Sequence["FileColumn"],
        span: Span,
        keep_empty: bool,
    ) -> Iterator[pd.DataFrame]:
        """Read some of this file's columns, under the names and as the kinds that are asked."""
        plain = {
            column.position
            for one, column in zip(asked, columns, strict=True)
            if one.kind is Kind.NUMBER and column.number_style.is_plain
        }
        pieces = 0
        for piece in self.pieces([column.position for column in columns], span, plain):
            pieces += 1
            frame = _frame(asked, columns, piece, self.options.missing)
            if not keep_empty and piece.empty_rows is not None and piece.empty_rows.any():
                frame = frame[~piece.empty_rows]
            if len(frame):
                yield frame.reset_index(drop=True)
        # Only a small file, of one piece, is likely to have a row of sums.
        if pieces == 1 and span == Span() and len(frame):
            refuse_sums(self.file.path, partial(piece.place, frame.index[-1]), frame)

    def pieces(
        self, positions: Sequence[int], span: Span, plain: Collection[int] = ()
    ) -> Iterator[Piece]:
        return map(self.blank_codes, self.file.pieces(positions, span, plain))

    def blank_codes(self, piece: Piece) -> Piece:
        """Empty the text cells that spell one of the user's codes for a missing value."""
        if not self.options.missing:
            return piece
        codes = pa.array(self.options.missing)
        columns = [
            pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), codes), NULL_TEXT, cells)
            if is_text(cells)
            else cells
            for cells in piece.columns
        ]
        return replace(piece, columns=columns)

    def sample(self, position: int) -> Piece:
        """Give the cells that show what one column holds, which may lie below the head."""
        cells = self.head.columns[position]
        if not _has_value(cells) and position in self._late_samples:
            return self._late_samples[position]
        return Piece([cells], self.head.place)

    @cached_property
    def _late_samples(self) -> dict[int, Piece]:
        """Find the first values of all the columns that the head leaves empty, in one pass."""
        head = self.head.columns
        empty = [position for position, cells in enumerate(head) if not _has_value(cells)]
        samples = {}
        for piece in self.pieces(empty, Span()):
            for position, cells in zip(empty, piece.columns, strict=True):
                if position not in samples and _has_value(cells):
                    samples[position] = _first_values(cells, piece)
            if len(samples) == len(empty):
                break
        return samples


class FileColumn:
    """Converts one column of one file. It learns the column's spelling from its first values.

    Attributes:
        level_style: What the table or a fitted model knows of it as a category, once it knows.
        expects_accounts: Whether a model's training file wrote it in the accounting format.
    """

    def __init__(self, reader: Reader, position: int) -> None:
        self._reader = reader
        self.file = reader.file
        self.position = position
        self.level_style: LevelStyle | None = None
        self.expects_accounts = False
        self._is_presumed_text = False

    # What its first values show.

    def kind(self) -> Kind | None:
        """Infer the kind, or give None if the file has no value in this column."""
        cells = self._cells
        if not _has_value(cells):
            return None
        name = self.file.names[self.position]
        advice = f" If the column is not a quantity, use --categorical {name!r} or --drop {name!r}."
        with self.locating_errors(self._sample, cells, advice):
            kind = stored_kind(cells) or text_kind(cells)
            if kind is Kind.DATE and is_text(cells):
                dates.refuse_unclear_months(values(cells))
            if kind is not Kind.CATEGORY and is_text(cells):
                self._convert(kind, cells)
        return kind

    def distinct(self, whole: bool = False) -> pa.Array:
        """List the values, as the head shows them or in the whole file."""
        pieces = self._reader.pieces([self.position], Span()) if whole else ()
        parts = chain([self._cells], (piece.columns[0] for piece in pieces))
        found = (respell(spell(_decoded(cells.unique())), LevelStyle()) for cells in parts)
        return pa.chunked_array(found).unique().drop_null()

    def declared_order(self) -> tuple[str, ...]:
        """List the levels of an ordered dictionary."""
        cells = self._reader.head.columns[self.position]
        if not (pa.types.is_dictionary(cells.type) and cells.type.ordered):
            return ()
        return tuple(self._convert(Kind.CATEGORY, cells.dictionary).categories)

    def has_values(self) -> bool:
        return _has_value(self._cells)

    def holds_booleans(self) -> bool:
        return numbers.are_booleans(values(self._cells))

    def holds_percentages(self) -> bool:
        return self.number_style.symbol == "%"

    def holds_accounts(self) -> bool:
        return self.number_style.zero_padding == 1

    def has_leading_zeros(self) -> bool:
        return is_text(self._cells) and count(matches(self._cells, r"0\d\d+\s*")) > 0

    def has_zero_dashes(self) -> bool:
        cells = self._reader.head.columns[self.position]
        padding = self.number_style.zero_padding
        if not padding or not is_text(cells):
            return False
        return count(numbers.are_zero_dashes(cells, padding)) > 0

    def declared_zone(self) -> str | None:
        return getattr(self._cells.type, "tz", None)

    def times_with_offsets(self) -> Iterator[Cells]:
        """Yield all its cells, if its first times are written with an offset from UTC."""
        first = _decoded(self._cells)
        if is_text(first) and has_offsets(first):
            for piece in self._reader.pieces([self.position], Span()):
                yield _decoded(piece.columns[0])

    def shows_day_first(self) -> bool | None:
        if self._reader.options.day_first is not None:
            return self._reader.options.day_first
        shown = dates.shows_day_first(values(self._cells))
        return self._reader.day_first if shown is None else shown

    @cached_property
    def number_style(self) -> numbers.NumberStyle:
        """Take the decimal mark from the options, else the column, else the rest of the file."""
        reader = self._reader
        marks = reader.decimal_marks
        # In a comma-separated file, a decimal comma is more often a typo than the rule.
        has_habit = len(marks) == 1 and marks[0] != reader.file.separator
        decimal = reader.options.decimal
        if decimal is None and has_habit:
            decimal = marks[0]
        symbol = ""
        padding = None
        cells = self._cells
        if is_text(cells) and ((marks and not has_habit) or not numbers.are_plain(cells)):
            text = values(cells)
            if reader.options.decimal is None:
                decimal = next(iter(numbers.decimal_marks(text)), decimal)
            symbol = numbers.usual_symbol(text)
            padding = numbers.zero_padding(cells, decimal, symbol)
        if self.expects_accounts:
            padding = 1
        doubtful = ".," if reader.points_may_group else ","
        return numbers.NumberStyle(decimal, doubtful, symbol, padding)

    @cached_property
    def _sample(self) -> Piece:
        return self._reader.sample(self.position)

    @property
    def _cells(self) -> Cells:
        return self._sample.columns[0]

    # Reading it.

    def presume_text(self) -> None:
        """Make it an error if a column that starts as words goes on as numbers."""
        if not are_serial_codes(values(self._cells).drop_null()):
            self._is_presumed_text = True

    def read(self, asked: Column, piece: Piece) -> pd.Series:
        """Read a piece that holds some cells of this column alone."""
        piece = self._reader.blank_codes(piece)
        return _frame([asked], [self], piece, self._reader.options.missing)[asked.name]

    def convert(self, kind: Kind, cells: Cells) -> Cells:
        """Turn some of its cells into Arrow's floats, NumPy's dates or a categorical."""
        converted = self._convert(kind, cells)
        if kind is Kind.CATEGORY and self._is_presumed_text:
            _refuse_numbers(cells, converted)
        return converted

    @contextmanager
    def locating_errors(self, piece: Piece, cells: Cells, advice: str = "") -> Iterator[None]:
        """Turn a `CellError` among some cells into an error that says where the cell is."""
        file = self.file
        try:
            yield
        except CellError as error:
            where = f"{file.locate(piece.place(error.row))}, column {file.names[self.position]!r}"
            cell = str(cells[error.row].as_py()).strip()[:80]
            if error.option:
                advice = f" {file.remedy(error.option)}{advice}"
            raise DataError(f"{where}: {cell!r} {error.problem}.{advice}") from None

    def _convert(self, kind: Kind, cells: Cells) -> Cells:
        if kind is Kind.NUMBER and cells.type == pa.float64():
            return cells
        stored = stored_kind(cells)
        if kind is Kind.CATEGORY:
            style = replace(
                self.level_style or LevelStyle(),
                decimal=self.number_style.decimal,
                missing=self._reader.options.missing,
            )
            return parse_levels(cells, style)
        if pa.types.is_dictionary(cells.type):
            return self._convert(kind, _decoded(cells))
        if kind is Kind.NUMBER and stored is kind:
            return cells.cast(pa.float64(), safe=False)
        if kind is Kind.NUMBER:
            return numbers.parse_numbers(cells, self.number_style)
        if stored is Kind.DATE:
            return np.asarray(cells.cast(dates.TIMESTAMP, safe=False))
        return dates.parse_dates(cells, self.shows_day_first())


def _frame(
    asked: Sequence[Column], columns: Sequence[FileColumn], piece: Piece, codes: tuple[str, ...]
) -> pd.DataFrame:
    """Put all numbers in one block, so that `to_numpy` on them need not copy.

    Args:
        codes: The user's codes for a missing value.
    """
    places = [place for place, one in enumerate(asked) if one.kind is Kind.NUMBER]
    matrix = np.empty((len(places), len(piece.columns[0])))
    blocks = [(matrix, np.array(places))] if places else []
    free_rows = iter(matrix)
    for place, (one, column) in enumerate(zip(asked, columns, strict=True)):
        with column.locating_errors(piece, piece.columns[place]):
            read = column.convert(one.kind, piece.columns[place])
            if one.kind is Kind.NUMBER:
                chunks = read.chunks if isinstance(read, pa.ChunkedArray) else [read]
                row = next(free_rows)
                np.concatenate([np.empty(0), *map(np.asarray, chunks)], out=row)
                refuse(np.isinf(row), "is infinite. Correct it, or leave it empty")
                if codes:
                    row[np.isin(row, code_values(codes, Kind.NUMBER))] = np.nan
            elif one.kind is Kind.DATE:
                read = read.copy()
                if codes:
                    read[np.isin(days(pd.Series(read)), code_values(codes, Kind.DATE))] = "NaT"
                blocks.append((read[np.newaxis], np.array([place])))
            else:
                blocks.append((read, np.array([place])))
    names = pd.Index([one.name for one in asked])
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(matrix.shape[1]), names)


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
