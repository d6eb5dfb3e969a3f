"""One table made of one or more files, which must stay the same while they are read."""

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
from tfregress.tables.files import Cells, ReadOptions, Span, TableFile, reading
from tfregress.tables.levels import LevelStyle, na_is_a_code
from tfregress.tables.matrices import SparseFile, open_arrays
from tfregress.tables.reader import FileColumn, Reader
from tfregress.tables.text import SeparatedFile
from tfregress.tables.totals import refuse_second_header
from tfregress.tables.zones import zone_of_text

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAY_FORMATS = (".npz", ".mat")
BINARY_FORMATS = (*parquet.ENDINGS, *_SHEETS, *ARRAY_FORMATS)

_DEFAULTS = ReadOptions()


class Stamps:
    """The size, the time and the inode of a file, or of a folder's files, when they were opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "a file"):
            if not path.exists():
                raise DataError(f"{path} does not exist.")
            if not (path.is_file() or path.is_dir()):
                raise DataError(f"{path} is a stream, not a file.")
            self.files = parquet.files_under(path) if path.is_dir() else [path]
            self._stamps = list(map(_stamp, self.files))
        self.size = sum(stamp[0] for stamp in self._stamps if stamp)
        if not self.size:
            raise DataError(f"{path} is empty.")

    def check(self) -> None:
        for file, stamp in zip(self.files, self._stamps, strict=True):
            now = _stamp(file)
            if now != stamp:
                raise DataError(
                    f"{file} changed while it was being read{'' if now else ': it is gone'}. "
                    "Run the command again once nothing writes to it."
                )

    def watch(self, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield the frames, and check for a changed file afterwards, even if reading failed."""
        try:
            yield from frames
        except Exception:
            self.check()
            raise
        self.check()


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


class Table:
    """The rows of some files with the same columns. Made by `open_table`.

    Attributes:
        names: the columns of the first file. Without a header they are x1, x2 and so on.
        has_header: whether the file gave those names.
        has_decimal_comma: whether some file shows one.
        is_text: whether the first file is separated text.
        path: that of the first file, for messages.
        files: the files that hold the rows, with those of a folder in its place.
        readers: one for each file.
    """

    def __init__(
        self, files: Sequence[TableFile], stamps: Sequence[Stamps], options: ReadOptions
    ) -> None:
        first = files[0]
        self.names = tuple(map(tidy, first.names))
        self.has_header = first.has_header
        self.is_text = first.separator is not None
        self.path = first.path
        self.files = [file for stamp in stamps for file in stamp.files]
        self.readers = [Reader(file, options) for file in files]
        self._columns = [_match(self.names, reader, first.path) for reader in self.readers]
        self._stamps = stamps
        self._missing = options.missing
        self.has_decimal_comma = any(reader.has_decimal_comma for reader in self.readers)
        if self.has_decimal_comma:
            for reader in self.readers:
                reader.points_may_group = True

    def find(self, name: str) -> str:
        """Give the column that a user means, ignoring letter case and padding if need be."""
        if name in self._columns[0]:
            return name
        alike = [known for known in self.names if loose(known) == loose(name)]
        if len(alike) == 1:
            return alike[0]
        raise self.no_column(name)

    def no_column(self, name: str) -> DataError:
        """Make the error for a name that means no one column, with those that come close."""
        close = [known for known in self.names if loose(known) == loose(name)]
        if not close:
            close = difflib.get_close_matches(name, self.names, n=1)
        message = f"{self.path} has no column {name!r}."
        if close:
            message += f" Did you mean {' or '.join(map(repr, close))}?"
        message += f" Its columns are {listing(self.names)}."
        if not self.has_header:
            message += " It was read as having no header; for text or a sheet, see --header."
        return DataError(message)

    def column(self, name: str) -> FileColumn:
        """Give a column of the first file, which speaks for the table in how cells are spelled."""
        return self._columns[0][name]

    def in_each_file(self, name: str) -> list[FileColumn]:
        return [columns[name] for columns in self._columns]

    def infer(self, name: str) -> Column:
        """Tell a column's kind from its first values. A column with none counts as numbers."""
        name = self.find(name)
        kinds = (column.kind() for column in self.in_each_file(name))
        kind = next(filter(None, kinds), Kind.NUMBER)
        if kind is Kind.CATEGORY:
            for column in self.in_each_file(name):
                column.presume_text()
        return Column(name, kind)

    def declared_order(self, name: str) -> tuple[str, ...]:
        return self.column(name).declared_order()

    def is_ordered(self, name: str) -> bool:
        return bool(self.declared_order(name))

    def holds_booleans(self, name: str) -> bool:
        return self.column(name).holds_booleans()

    def zone(self, name: str) -> str | None:
        """Take the zone that a column's type names, or else read all its times for their zone."""
        columns = self.in_each_file(name)
        if named := next(filter(None, (column.declared_zone() for column in columns)), None):
            return named
        pieces = (cells for column in columns for cells in column.times_with_offsets())
        return zone_of_text(pieces, columns[0].shows_day_first())

    def expect_levels(self, name: str, levels: Sequence[str]) -> None:
        """Read a category as a fitted model's levels settle it, or as written if there are none."""
        for column in self.in_each_file(name):
            column.level_style = LevelStyle(known=levels, verbatim=not levels)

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
            raise DataError(f"{self.path} has one column, {repeated[0]!r}, where two are needed.")
        for name, column in zip(names, columns, strict=True):
            if column.kind is Kind.CATEGORY:
                self._settle_levels(name)
        files = zip(self.readers, self._columns, self._spans(*share), self._stamps, strict=True)

        def frames() -> Iterator[pd.DataFrame]:
            for reader, own, span, stamp in files:
                if span.start < span.stop:
                    chosen = [own[name] for name in names]
                    yield from stamp.watch(reader.frames(columns, chosen, span, keep_empty_rows))

        return _read_ahead(frames())

    def verbatim(self, names: Sequence[str]) -> Iterator[Sequence[Cells]]:
        """Yield some columns of all rows as the files hold them, to be copied and not read."""
        for reader, own in zip(self.readers, self._columns, strict=True):
            yield from reader.file.verbatim([own[name].position for name in names])

    def place(
        self, row: int, share: tuple[int, int] = (0, 1), keep_empty_rows: bool = False
    ) -> str:
        """Say where the files have a row of `frames`. It reads them again, so it is for errors."""
        for reader, span in zip(self.readers, self._spans(*share), strict=True):
            if span.start >= span.stop:
                continue
            for piece in reader.file.pieces([0], span):
                rows = np.arange(len(piece.columns[0]))
                if piece.empty_rows is not None and not keep_empty_rows:
                    rows = rows[~piece.empty_rows]
                if row < len(rows):
                    return reader.file.locate(piece.place(int(rows[row])))
                row -= len(rows)
        return str(self.path)

    def sparse(
        self, columns: Sequence[Column], share: tuple[int, int] = (0, 1)
    ) -> "csr_array | None":
        """Give the rows of `frames` as one sparse matrix, if that is how the files hold them."""
        files = [r.file for r in self.readers if isinstance(r.file, SparseFile)]
        if len(files) < len(self.readers) or any(c.kind is not Kind.NUMBER for c in columns):
            return None
        from scipy.sparse import vstack

        codes = code_values(self._missing, Kind.NUMBER)
        parts = []
        for file, span, own in zip(files, self._spans(*share), self._columns, strict=True):
            rows = span.of(file.matrix.shape[0]) if span.start < span.stop else range(0)
            part = file.matrix[rows.start : rows.stop][:, [own[c.name].position for c in columns]]
            if 0 in codes or np.isin(part.data, codes).any() or not np.isfinite(part.data).all():
                raise DataError(
                    f"{file.path} is read as a sparse matrix, which cannot hold a missing "
                    "value or an infinity. Replace them."
                )
            parts.append(part)
        return vstack(parts, "csr")

    def _settle_levels(self, name: str) -> None:
        """Decide for all files at once what a category's doubtful cells mean."""
        columns = self.in_each_file(name)
        if all(column.level_style is not None for column in columns):
            return

        def distinct(whole: bool) -> pa.Array:
            return pa.concat_arrays([column.distinct(whole) for column in columns]).unique()

        @cache
        def keeps_na() -> bool:
            # The head of a sorted file may hold APAC alone, with EU and NA far below. Or it
            # may hold AL and AZ, which are countries too, and not yet NY and TX.
            undecided = count(matches(head, "[A-Z]{3,}")) == len(head)
            return (undecided or na_is_a_code(head)) and na_is_a_code(distinct(whole=True))

        head = distinct(whole=False)
        for column in columns:
            column.level_style = LevelStyle(dotted_times=are_dotted_times(head), keeps_na=keeps_na)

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
    ending = path.suffix.lower()
    if ending in parquet.ENDINGS or files != [path]:
        return parquet.ParquetFile(path, files)
    if ending in ARRAY_FORMATS:
        return open_arrays(path, options)
    if ending in _SHEETS:
        from tfregress.tables.sheets import open_sheet

        return open_sheet(path, options)
    return SeparatedFile(path, options)


def _match(names: Sequence[str], reader: Reader, first: Path) -> dict[str, FileColumn]:
    """Find each of the table's columns in one file."""
    file = reader.file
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
    return {name: FileColumn(reader, position) for name, position in found.items()}


def _read_ahead(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Read the next frame while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, frames, None)
        while True:
            frame = coming.result()
            if frame is None:
                return
            coming = thread.submit(next, frames, None)
            yield frame


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]
