"""Reading a file for a model that is already fitted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfregress.errors import DataError
from tfregress.rows.ingest import Chunk
from tfregress.rows.schema import Schema
from tfregress.runs.model import Model
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.spelling import Spelling


def table_for(run: Model, path: Path, reading: ReadOptions) -> Table:
    """Open a file, with the model's codes for a missing value."""
    return open_table([path], replace(reading, missing=run.predictor.schema.missing))


def rows_for(run: Model, table: Table, target: Column | None = None) -> Iterator[tuple[Chunk, int]]:
    """Yield the model's inputs under their own names, with any target that is asked for.

    Beside each chunk is the number of rows that it leaves out because they have no target.
    """
    schema = run.predictor.schema
    takes_sparse = run.predictor.basis.is_plain and not schema.offset_columns
    return rows_of(schema, dict(run.record.data), table, target, takes_sparse)


def rows_of(
    schema: Schema,
    trained: dict[str, Any],
    table: Table,
    target: Column | None,
    takes_sparse: bool = False,
) -> Iterator[tuple[Chunk, int]]:
    """Do the work of `rows_for`, given what `run.json` says of the training file."""
    wanted = [*schema.inputs, *filter(None, [target])]
    names = [column.name for column in wanted]
    places = _places(schema, trained, table, names, table.readers[0].file.path)
    Spelling(**trained.get("spelling", {})).carry_over(table, wanted, places)
    asked = [Column(place, column.kind) for place, column in zip(places, wanted, strict=True)]
    for name, column in zip(names, asked, strict=True):
        if column.kind == Kind.CATEGORY:
            table.expect_levels(column.name, schema.levels.get(name) or schema.labels)

    matrix = None
    if takes_sparse:
        matrix = table.sparse(asked[: len(schema.columns)])
    if matrix is not None and target is None:
        return iter([(Chunk(matrix, np.empty(0)), 0)])
    read = slice(None) if matrix is None else slice(-1, None)

    def chunks(frames: Iterator[pd.DataFrame]) -> Iterator[tuple[Chunk, int]]:
        start = 0
        for rows in frames:
            frame, skipped = rows.set_axis(names[read], axis=1), 0
            if target is not None:
                frame, skipped = with_target(frame, target.name)
            positions, start = start + frame.index, start + len(rows)
            features = frame if matrix is None else matrix[positions.to_numpy()]
            answers = np.empty(0) if target is None else frame[target.name]
            place = placer(table, positions, keep_empty_rows=target is None)
            yield Chunk(features, answers, None, place), skipped

    # A row of empty cells keeps its place, so that the answers line up with the rows.
    return chunks(table.frames(asked[read], keep_empty_rows=target is None))


def with_target(frame: pd.DataFrame, target: str) -> tuple[pd.DataFrame, int]:
    """Leave out the rows that have no target, and count them."""
    known = frame[target].notna()
    return frame if known.all() else frame[known], int((~known).sum())


def placer(table: Table, positions: pd.Index, **reading: Any) -> Callable[[int], str]:
    """Tell where a chunk's rows are, given their positions among those of `table.frames`."""
    return lambda row: table.place(positions[row], **reading)


def _places(
    schema: Schema, trained: dict[str, Any], table: Table, wanted: list[str], path: Path
) -> list[str]:
    """Match by name, or by position if this file or the training file had no names."""
    had_names = schema.named and trained.get("has_header", True)
    if table.has_header and (had_names or set(wanted) <= set(table.names)):
        return [table.find(name) for name in wanted]
    everything = trained.get("columns", [*schema.input_names, schema.target])
    for layout in (everything, [name for name in everything if name != schema.target], wanted):
        if len(layout) == len(table.names) and set(wanted) <= set(layout):
            by_position = dict(zip(layout, table.names, strict=True))
            if table.has_header and any(n in layout and n != at for at, n in by_position.items()):
                break  # The file's own names contradict their positions.
            return [by_position[name] for name in wanted]
    if table.has_header and set(wanted) & set(table.names):
        return [table.find(name) for name in wanted]
    raise DataError(
        f"{path} has {len(table.names):,} columns, which are matched by position since it or the "
        f"training file has no header. The model needs {len(wanted):,}, or the "
        f"{len(everything):,} of the training file."
    )
