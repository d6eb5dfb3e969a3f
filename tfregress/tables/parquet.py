"""Parquet files and partitioned folders, streamed in batches however large a row group is."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from tfregress.errors import DataError, listing
from tfregress.tables.files import (
    HEAD_ROWS,
    Cells,
    Piece,
    Span,
    TableFile,
    check_width,
    piece_rows,
    reading,
    row_place,
)

ENDINGS = (".parquet", ".pq")
_SETTINGS = {
    # Without these two, Arrow holds whole row groups in memory.
    "pre_buffer": False,
    "buffer_size": 1 << 16,
    # Nanoseconds, the default, wrap around outside the years 1677 to 2262.
    "coerce_int96_timestamp_unit": "us",
}


def files_under(folder: Path) -> list[Path]:
    """List a folder's Parquet files. Writers hide their own under names that start with _ or ."""
    if (folder / "_delta_log").exists():
        raise DataError(f"{folder} is a Delta table, and may hold old rows. Export it as Parquet.")
    found = (path for path in folder.rglob("*") if path.suffix.lower() in ENDINGS)
    shown = (p for p in found if not any(n[0] in "_." for n in p.relative_to(folder).parts))
    files = sorted(filter(Path.is_file, shown))
    if not files:
        raise DataError(f"{folder} is a folder without Parquet files.")
    return files


class ParquetFile(TableFile):
    """The rows of `files`, which are `path` itself or lie under it."""

    has_header = True

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self.path = path
        self._parts = [_Part(file, path) for file in files]
        self._stored = self._parts[0].names
        if not self._stored:
            raise DataError(f"{path} has no columns.")
        for part in self._parts:
            if odd := sorted(set(part.names) ^ set(self._stored)):
                raise DataError(f"{part.path} and {files[0]} differ in the columns {listing(odd)}.")
        check_width(path, len(self._stored))
        self.names = tuple(name.strip() for name in self._stored)
        self._starts = list(accumulate((part.rows for part in self._parts), initial=0))
        self.head = self._read_head()

    def pieces(
        self, positions: Sequence[int], span: Span, plain_numbers: Collection[int] = ()
    ) -> Iterator[Piece]:
        names = [self._stored[position] for position in positions]
        return self._read(names, span.of(self._starts[-1]), piece_rows(len(names)))

    def verbatim(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        names = [self._stored[position] for position in positions]
        for part in self._parts:
            for _, columns in part.read(names, 0, part.rows, piece_rows(len(names))):
                yield columns

    def _read_head(self) -> Piece:
        rows = range(min(HEAD_ROWS, piece_rows(len(self._stored))))
        pieces = self._read(self._stored, rows, len(rows))
        tables = [pa.table(piece.columns, self._stored) for piece in pieces]
        if not tables:
            return Piece([pa.nulls(0) for _ in self._stored], partial(row_place, 0))
        with reading(self.path, "Parquet"):
            if len(tables) > 1:
                tables = [pa.concat_tables(tables, promote_options="permissive")]
            return Piece(
                [cells.combine_chunks() for cells in tables[0].columns], partial(row_place, 0)
            )

    def _read(self, names: Sequence[str], rows: range, step: int) -> Iterator[Piece]:
        for part, start in zip(self._parts, self._starts, strict=False):
            for first, columns in part.read(names, rows.start - start, rows.stop - start, step):
                with reading(part.path, "Parquet"):
                    columns = list(map(_usable, columns))
                yield Piece(columns, partial(row_place, start + first))


class _Part:
    """One file. The folders above it that are named like `year=2024` give it constant columns."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path = path
        with reading(path, "Parquet"), pq.ParquetFile(path, **_SETTINGS) as file:
            self._metadata = file.metadata
            self.rows = file.metadata.num_rows
            # pandas stores an index without a name as a column, and it is not data.
            stored = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
        folders = (name.split("=", 1) for name in path.relative_to(root).parts[:-1] if "=" in name)
        self._constants = {
            unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for name, value in folders
            if unquote(name) not in stored
        }
        self.names = [*self._constants, *stored]

    def read(
        self, names: Sequence[str], start: int, stop: int, step: int
    ) -> Iterator[tuple[int, list[Cells]]]:
        """Yield the columns of the rows from `start` to `stop`, with each batch's first row."""
        if stop <= 0 or start >= self.rows:
            return
        metadata = self._metadata
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        bounds = list(accumulate(sizes, initial=0))
        groups = [
            group
            for group, (low, high) in enumerate(pairwise(bounds))
            if max(low, start) < min(high, stop)
        ]
        if not groups:
            return
        stored = [name for name in names if name not in self._constants] or self.names[-1:]
        row = bounds[groups[0]]
        with (
            reading(self.path, "Parquet"),
            pq.ParquetFile(self.path, metadata=metadata, **_SETTINGS) as file,
        ):
            for batch in file.iter_batches(step, groups, stored):
                first = max(row, start)
                part = batch[first - row : stop - row]
                if len(part):
                    part.validate(full=True)  # Arrow does not check that text is UTF-8
                    yield first, [self._column(part, name) for name in names]
                row += len(batch)
                if row >= stop:
                    return

    def _column(self, batch: pa.RecordBatch, name: str) -> Cells:
        if name in self._constants:
            return pa.repeat(self._constants[name], len(batch))
        return batch.column(name)


def _usable(cells: Cells) -> Cells:
    """Turn the types that Arrow computes little with into ones that it does."""
    form = cells.type
    if pa.types.is_decimal(form):
        return cells.cast(pa.string()).cast(pa.float64())  # the direct cast rounds wrongly
    if pa.types.is_float16(form):
        return cells.cast(pa.float32())
    if pa.types.is_string_view(form):
        return cells.cast(pa.string())
    if pa.types.is_binary(form) or pa.types.is_large_binary(form):
        try:
            return cells.cast(pa.string())
        except pa.ArrowInvalid:
            return cells
    return cells
