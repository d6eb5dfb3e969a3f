"""Parquet, streamed in batches however large its row groups are."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tfregress.errors import DataError
from tfregress.tables.source import (
    HEAD_ROWS,
    Cells,
    Piece,
    Source,
    Span,
    check_width,
    piece_rows,
    reading,
)


class ParquetSource(Source):
    has_header = True

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "Parquet"), pq.ParquetFile(path) as file:
            self._metadata = file.metadata
            # pandas stores an index without a name as a column, and it is not data.
            fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
        if not fields:
            raise DataError(f"{path} has no columns.")
        check_width(path, len(fields))
        self._stored = [field.name for field in fields]
        self.names = tuple(name.strip() for name in self._stored)
        rows = range(min(HEAD_ROWS, piece_rows(len(fields)), self._metadata.num_rows))
        nothing = Piece([pa.nulls(0) for _ in fields], partial(_place, 0))
        self.head = next(self._read(range(len(fields)), rows, len(rows)), nothing)

    def pieces(
        self, positions: Sequence[int], span: Span, plain_numbers: Collection[int] = ()
    ) -> Iterator[Piece]:
        return self._read(positions, span.of(self._metadata.num_rows), piece_rows(len(positions)))

    def _read(self, positions: Sequence[int], rows: range, step: int) -> Iterator[Piece]:
        metadata = self._metadata
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        bounds = list(accumulate(sizes, initial=0))
        groups = [
            group
            for group, (start, stop) in enumerate(pairwise(bounds))
            if max(start, rows.start) < min(stop, rows.stop)
        ]
        if not groups:
            return
        names = [self._stored[position] for position in positions]
        start = bounds[groups[0]]
        # Without these two settings, Arrow holds whole row groups in memory.
        settings = {"pre_buffer": False, "buffer_size": 1 << 16}
        with (
            reading(self.path, "Parquet"),
            pq.ParquetFile(self.path, metadata=metadata, **settings) as file,
        ):
            for batch in file.iter_batches(step, groups, names):
                first = max(start, rows.start)
                part = batch[first - start : rows.stop - start]
                if len(part):
                    part.validate(full=True)  # Arrow does not check that text is UTF-8
                    columns = [_usable(part.column(name)) for name in names]
                    yield Piece(columns, partial(_place, first))
                start += len(batch)
                if start >= rows.stop:
                    return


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


def _place(first: int, row: int) -> str:
    return f"row {first + row + 1}"
