"""One table made of one or more files."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import pandas as pd

from tfregress.errors import DataError, SettingError, listing
from tfregress.tables.arrays import open_arrays
from tfregress.tables.columns import Column, Kind, loose, tidy
from tfregress.tables.options import ReadOptions
from tfregress.tables.parquet import ParquetSource
from tfregress.tables.reader import Reader
from tfregress.tables.source import Source, Span, reading
from tfregress.tables.text import TextSource

_PARQUET = (".parquet", ".pq")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAY_FORMATS = (".npz", ".mat")
BINARY_FORMATS = (*_PARQUET, *_SHEETS, *ARRAY_FORMATS)

_DEFAULTS = ReadOptions()


class Table:
    """The rows of some files with the same columns. Made by `open_table`.

    Attributes:
        names: the columns of the first file. Without a header they are x1, x2 and so on.
        has_header: whether the file gave those names.
        has_decimal_comma: whether some file shows one.
        readers, positions: for each file, its reader and where it has each column.
    """

    def __init__(self, sources: Sequence[Source], options: ReadOptions) -> None:
        first = sources[0]
        self.names = tuple(map(tidy, first.names))
        self.has_header = first.has_header
        self._path = first.path
        self.readers = [Reader(source, options) for source in sources]
        self.positions = [_match(self.names, source, first.path) for source in sources]
        self.has_decimal_comma = any(reader.has_decimal_comma for reader in self.readers)
        if self.has_decimal_comma:
            for reader in self.readers:
                reader.doubts_points = True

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
        files = list(zip(self.readers, self.positions, strict=True))
        kinds = (reader.kind(positions[name]) for reader, positions in files)
        kind = next(filter(None, kinds), Kind.NUMBER)
        if kind is Kind.CATEGORY:
            for reader, positions in files:
                reader.presumed_text.add(positions[name])
        return Column(name, kind)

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
        return _read_ahead(
            frame
            for reader, positions, span in zip(
                self.readers, self.positions, self._spans(*share), strict=True
            )
            if span.start < span.stop
            for frame in reader.frames(
                columns, [positions[name] for name in names], span, keep_empty_rows
            )
        )

    def _spans(self, worker: int, workers: int) -> Iterator[Span]:
        """Lay the files end to end, and give the part of each that falls to one worker."""
        sizes = [_size(reader.source.path) for reader in self.readers]
        start, stop = (Fraction(sum(sizes) * edge, workers) for edge in (worker, worker + 1))
        for size in sizes:
            yield Span(max(start / size, Fraction(0)), min(stop / size, Fraction(1)))
            start, stop = start - size, stop - size


def open_table(paths: Sequence[Path], options: ReadOptions = _DEFAULTS) -> Table:
    """Open files that hold the same columns, reading only the head of text and Parquet."""
    if not paths:
        raise DataError("No file was given.")
    sources = [_open(Path(path), options) for path in paths]
    if not any(len(source.head.columns[0]) for source in sources):
        raise DataError(f"{paths[0]} has column names but no rows.")
    return Table(sources, options)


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


def _open(path: Path, options: ReadOptions) -> Source:
    _size(path)
    if (ending := path.suffix.lower()) in _PARQUET:
        return ParquetSource(path)
    if ending in ARRAY_FORMATS:
        return open_arrays(path, options)
    if ending in _SHEETS:
        from tfregress.tables.sheets import open_sheet

        return open_sheet(path, options)
    return TextSource(path, options)


def _size(path: Path) -> int:
    """Measure a file, and refuse what is not a file with something in it."""
    with reading(path, "a file"):
        if not path.exists():
            raise DataError(f"{path} does not exist.")
        if not path.is_file():
            raise DataError(f"{path} is {'a folder' if path.is_dir() else 'a stream'}, not a file.")
        if not (size := path.stat().st_size):
            raise DataError(f"{path} is empty.")
    return size


def _match(names: Sequence[str], source: Source, first: Path) -> dict[str, int]:
    """Find each of the table's columns in one file."""
    own = [tidy(name) for name in source.names]
    if repeated := _repeated(own):
        raise DataError(f"{source.path} has more than one column named {listing(repeated)}.")
    exact = {name: position for position, name in enumerate(own)}
    alike = {loose(name): position for position, name in enumerate(own)}
    found = {name: exact.get(name, alike.get(loose(name), -1)) for name in names}
    taken = set(found.values())
    if len(own) != len(names) or taken != set(range(len(own))):
        lacks = [name for name in names if found[name] < 0]
        adds = [name for position, name in enumerate(own) if position not in taken]
        changes = [f"{verb} {listing(x)}" for verb, x in (("lacks", lacks), ("adds", adds)) if x]
        raise DataError(
            f"{source.path} does not have the columns of {first}: it "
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
