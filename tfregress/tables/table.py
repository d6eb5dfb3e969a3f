"""One table made of one or more files."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from tfregress.errors import DataError, SettingError, listing
from tfregress.tables import parquet
from tfregress.tables.cells import count, matches
from tfregress.tables.columns import Column, Kind, code_values, loose, tidy
from tfregress.tables.dates import are_dotted_times
from tfregress.tables.files import Span, TableFile
from tfregress.tables.frames import SparseFile, open_arrays
from tfregress.tables.levels import LevelStyle, na_is_a_code
from tfregress.tables.read_options import ReadOptions
from tfregress.tables.reader import Reader
from tfregress.tables.stamps import Stamps
from tfregress.tables.text import SeparatedFile
from tfregress.tables.totals import refuse_second_header

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAY_FORMATS = (".npz", ".mat")
BINARY_FORMATS = (*parquet.ENDINGS, *_SHEETS, *ARRAY_FORMATS)

_DEFAULTS = ReadOptions()


class Table:
    """The rows of some files with the same columns. Made by `open_table`.

    Attributes:
        names: the columns of the first file. Without a header they are x1, x2 and so on.
        has_header: whether the file gave those names.
        has_decimal_comma: whether some file shows one.
        files: the files that hold the rows, with those of a folder in its place.
        readers, positions: for each file, its reader and where it has each column.
    """

    def __init__(
        self, files: Sequence[TableFile], stamps: Sequence[Stamps], options: ReadOptions
    ) -> None:
        first, self._stamps, self._missing = files[0], stamps, options.missing
        self.files = [file for stamp in stamps for file in stamp.files]
        self.names = tuple(map(tidy, first.names))
        self.has_header = first.has_header
        self._path = first.path
        self.readers = [Reader(file, options) for file in files]
        self.positions = [_match(self.names, file, first.path) for file in files]
        self.has_decimal_comma = any(reader.has_decimal_comma for reader in self.readers)
        if self.has_decimal_comma:
            for reader in self.readers:
                reader.points_may_group = True

    def find(self, name: str) -> str:
        """Give the column that a user means, ignoring letter case and padding if need be."""
        if name in self.positions[0]:
            return name
        alike = [known for known in self.names if loose(known) == loose(name)]
        if len(alike) == 1:
            return alike[0]
        close = alike or difflib.get_close_matches(name, self.names, n=1)
        message = f"{self._path} has no column {name!r}."
        if close:
            message += f" Did you mean {' or '.join(map(repr, close))}?"
        message += f" Its columns are {listing(self.names)}."
        if not self.has_header:
            message += " It was read as having no header; for text or a sheet, see --header."
        raise DataError(message)

    def infer(self, name: str) -> Column:
        """Tell a column's kind from its first values. A column with none counts as numbers."""
        name = self.find(name)
        kinds = (reader.kind(position) for reader, position in self._places(name))
        kind = next(filter(None, kinds), Kind.NUMBER)
        if kind is Kind.CATEGORY:
            for reader, position in self._places(name):
                reader.presume_text(position)
        return Column(name, kind)

    def expect_levels(self, name: str, levels: Sequence[str]) -> None:
        """Read a category as a fitted model's levels settle it, or as written if there are none."""
        for reader, position in self._places(name):
            reader.level_styles[position] = LevelStyle(known=levels, verbatim=not levels)

    def check_unchanged(self) -> None:
        for stamp in self._stamps:
            stamp.check()

    def frames(
        self,
        columns: Sequence[Column],
        share: tuple[int, int] = (0, 1),
        *,
        keep_empty_rows: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows in order, in pieces of bounded size, each column read as the asked kind.

        Args:
            columns: what to read. The frames' columns have these names, in this order.
            share: (i, n) reads the i-th of n contiguous parts of about equal size.
            keep_empty_rows: whether a row of separators alone is a row of missing values.
                By default it is skipped, as blank lines always are.
        """
        if not 0 <= share[0] < share[1]:
            raise SettingError(f"There is no share {share[0]} among {share[1]}.")
        if not columns:
            raise SettingError("At least one column must be read.")
        names = [self.find(column.name) for column in columns]
        if repeated := _repeated(names):
            raise DataError(f"{self._path} has one column, {repeated[0]!r}, where two are needed.")
        for name, column in zip(names, columns, strict=True):
            if column.kind is Kind.CATEGORY:
                self._settle_levels(name)
        files = zip(self.readers, self.positions, self._spans(*share), self._stamps, strict=True)
        return _read_ahead(
            frame
            for reader, positions, span, stamp in files
            if span.start < span.stop
            for frame in stamp.watch(
                reader.frames(columns, [positions[name] for name in names], span, keep_empty_rows)
            )
        )

    def place(
        self, row: int, share: tuple[int, int] = (0, 1), keep_empty_rows: bool = False
    ) -> str:
        """Say where the files have a row of `frames`. It reads them again, so it is for errors."""
        for reader, span in zip(self.readers, self._spans(*share), strict=True):
            for piece in reader.file.pieces([0], span) if span.start < span.stop else ():
                rows = np.arange(len(piece.columns[0]))
                if piece.empty_rows is not None and not keep_empty_rows:
                    rows = rows[~piece.empty_rows]
                if row < len(rows):
                    return f"{reader.file.path}, {piece.place(int(rows[row]))}"
                row -= len(rows)
        return str(self._path)

    def sparse(
        self, columns: Sequence[Column], share: tuple[int, int] = (0, 1)
    ) -> "csr_array | None":
        """Give the rows of `frames` as one sparse matrix, if that is how the files hold them."""
        files = [r.file for r in self.readers if isinstance(r.file, SparseFile)]
        if len(files) < len(self.readers) or any(c.kind is not Kind.NUMBER for c in columns):
            return None
        from scipy.sparse import vstack

        parts, codes = [], code_values(self._missing, Kind.NUMBER)
        for file, span, positions in zip(files, self._spans(*share), self.positions, strict=True):
            rows = span.of(file.matrix.shape[0]) if span.start < span.stop else range(0)
            part = file.matrix[rows.start : rows.stop][:, [positions[c.name] for c in columns]]
            if 0 in codes or np.isin(part.data, codes).any() or not np.isfinite(part.data).all():
                raise DataError(
                    f"{file.path} is read as a sparse matrix, which cannot hold a missing "
                    "value or an infinity. Replace them."
                )
            parts.append(part)
        return vstack(parts, "csr")

    def _places(self, name: str) -> list[tuple[Reader, int]]:
        return [(r, at[name]) for r, at in zip(self.readers, self.positions, strict=True)]

    def _settle_levels(self, name: str) -> None:
        """Decide for all files at once what a category's doubtful cells mean."""
        places = self._places(name)
        if all(position in reader.level_styles for reader, position in places):
            return

        def distinct(whole: bool) -> pa.Array:
            return pa.concat_arrays([reader.distinct(at, whole) for reader, at in places]).unique()

        @cache
        def keeps_na() -> bool:
            # The head of a sorted file may hold APAC alone, with EU and NA far below. Or it
            # may hold AL and AZ, which are countries too, and not yet NY and TX.
            undecided = count(matches(head, "[A-Z]{3,}")) == len(head)
            return (undecided or na_is_a_code(head)) and na_is_a_code(distinct(whole=True))

        head = distinct(whole=False)
        for reader, position in places:
            reader.level_styles[position] = LevelStyle(
                dotted_times=are_dotted_times(head), keeps_na=keeps_na
            )

    def _spans(self, worker: int, workers: int) -> Iterator[Span]:
        """Lay the files end to end, and give the part of each that falls to one worker."""
        sizes = [stamp.size for stamp in self._stamps]
        start, stop = (Fraction(sum(sizes) * edge, workers) for edge in (worker, worker + 1))
        for size in sizes:
            yield Span(max(start / size, Fraction(0)), min(stop / size, Fraction(1)))
            start, stop = start - size, stop - size


def open_table(paths: Sequence[Path], options: ReadOptions = _DEFAULTS) -> Table:
    """Open files that hold the same columns, reading only the head of text and Parquet."""
    if not paths:
        raise DataError("No file was given.")
    stamps = [Stamps(Path(path)) for path in paths]
    files = [_open(stamp.path, stamp.files, options) for stamp in stamps]
    if not any(len(file.head.columns[0]) for file in files):
        raise DataError(f"{paths[0]} has column names but no rows.")
    for file in files:
        if file.has_header and not isinstance(file, parquet.ParquetFile):
            refuse_second_header(file.path, file.head)
    return Table(files, stamps, options)


def read_table(path: Path, options: ReadOptions = _DEFAULTS) -> pd.DataFrame:
    """Read a whole file, each column as the kind that it seems to be."""
    table = open_table([path], options)
    columns = [table.infer(name) for name in table.names]
    frames = list(table.frames(columns))
    if not frames:
        raise DataError(f"{path} has column names but no rows.")
    levels = [column.name for column in columns if column.kind is Kind.CATEGORY]
    # Pieces with different levels join as plain text.
    return pd.concat(frames, ignore_index=True).astype(dict.fromkeys(levels, "category"))


def _open(path: Path, files: list[Path], options: ReadOptions) -> TableFile:
    if (ending := path.suffix.lower()) in parquet.ENDINGS or files != [path]:
        return parquet.ParquetFile(path, files)
    if ending in ARRAY_FORMATS:
        return open_arrays(path, options)
    if ending in _SHEETS:
        from tfregress.tables.sheets import open_sheet

        return open_sheet(path, options)
    return SeparatedFile(path, options)


def _match(names: Sequence[str], file: TableFile, first: Path) -> dict[str, int]:
    """Find each of the table's columns in one file."""
    own = [tidy(name) for name in file.names]
    if repeated := _repeated(own):
        raise DataError(f"{file.path} has more than one column named {listing(repeated)}.")
    exact = {name: position for position, name in enumerate(own)}
    alike = {loose(name): position for position, name in enumerate(own)}
    found = {name: exact.get(name, alike.get(loose(name), -1)) for name in names}
    taken = set(found.values())
    if len(own) != len(names) or taken != set(range(len(own))):
        lacks = [name for name in names if found[name] < 0]
        adds = [name for position, name in enumerate(own) if position not in taken]
        changes = [f"{verb} {listing(x)}" for verb, x in (("lacks", lacks), ("adds", adds)) if x]
        raise DataError(
            f"{file.path} does not have the columns of {first}: it "
            f"{' and '.join(changes) or 'has fewer'}."
        )
    return found


def _read_ahead(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Read the next frame while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = thread.submit(next, frames, None)
            yield frame


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]
