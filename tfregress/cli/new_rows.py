"""Reading a file for a model that is already fitted."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfregress.errors import DataError, RunFolderError, listing
from tfregress.rows.ingest import Chunk
from tfregress.rows.schema import Schema
from tfregress.runs.codec import read_run
from tfregress.runs.manifest import holds_network
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.network_table import NO_COLUMNS, Arrays, NetworkTable
from tfregress.runs.versions import locate
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.spelling import Spelling


def table_for(model: Model | Network, path: Path, reading: ReadOptions) -> Table:
    """Open a file, with the model's codes for a missing value."""
    if isinstance(model, Network):
        missing = (model.table and model.table.schema.missing) or reading.missing
    else:
        missing = model.predictor.schema.missing
    return open_table([path], replace(reading, missing=missing))


def rows_for(
    model: Model, table: Table, target: Column | None = None
) -> Iterator[tuple[Chunk, int]]:
    """Yield the model's inputs under their own names, with any target that is asked for.

    Beside each chunk is the number of rows that it leaves out because they have no target.
    """
    schema = model.predictor.schema
    takes_sparse = model.predictor.basis.is_plain and not schema.offset_columns
    return rows_of(schema, model.record.data, table, target, takes_sparse)


def rows_of(
    schema: Schema,
    trained: Mapping[str, Any],
    table: Table,
    target: Column | None,
    takes_sparse: bool = False,
) -> Iterator[tuple[Chunk, int]]:
    """Do the work of `rows_for`, given what `run.json` says of the training file."""
    wanted = schema.inputs if target is None else (*schema.inputs, target)
    names = [column.name for column in wanted]
    places = places_of(schema, trained, table, wanted)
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
            frame = rows.set_axis(names[read], axis=1)
            skipped = 0
            if target is not None:
                frame, skipped = with_target(frame, target.name)
            positions = start + frame.index
            start += len(rows)
            features = frame if matrix is None else matrix[positions.to_numpy()]
            answers = np.empty(0) if target is None else frame[target.name]
            place = placer(table, positions, keep_empty_rows=target is None)
            yield Chunk(features, answers, None, place), skipped

    # A row of empty cells keeps its place, so that the answers line up with the rows.
    return chunks(table.frames(asked[read], keep_empty_rows=target is None))


def with_target(frame: pd.DataFrame, target: str) -> tuple[pd.DataFrame, int]:
    """Leave out the rows that have no target, and count them."""
    known = frame[target].notna()
    if known.all():
        return frame, 0
    return frame[known], int((~known).sum())


def placer(table: Table, positions: pd.Index, **reading: Any) -> Callable[[int], str]:
    """Tell where a chunk's rows are, given their positions among those of `table.frames`."""
    return lambda row: table.place(positions[row], **reading)


def places_of(
    schema: Schema, trained: Mapping[str, Any], table: Table, wanted: tuple[Column, ...]
) -> list[str]:
    """Match by name, or by position if this file or the training file had no names."""
    names = [column.name for column in wanted]
    had_names = schema.named and trained.get("has_header", True)
    if table.has_header and (had_names or set(names) <= set(table.names)):
        return _by_name(table, wanted)
    everything = trained.get("columns", [*schema.input_names, schema.target])
    for layout in (everything, [name for name in everything if name != schema.target], names):
        if len(layout) == len(table.names) and set(names) <= set(layout):
            by_position = dict(zip(layout, table.names, strict=True))
            if table.has_header and any(n in layout and n != at for at, n in by_position.items()):
                break  # The file's own names contradict their positions.
            return [by_position[name] for name in names]
    if table.has_header and set(names) & set(table.names):
        return _by_name(table, wanted)
    raise DataError(
        f"{table.path} has {len(table.names):,} columns, which are matched by position since it "
        f"or the training file has no header. The model needs {len(names):,}, or the "
        f"{len(everything):,} of the training file."
    )


def _by_name(table: Table, wanted: tuple[Column, ...]) -> list[str]:
    binding = Schema(wanted).bind(table.names)
    for column in wanted:
        if not binding.has(column.name):
            raise table.no_column(column.name)
    return [table.names[binding.position(column.name)] for column in wanted]


def open_model(path: Path) -> Model | Network:
    folder = locate(path)
    return Network(folder) if holds_network(folder) else read_run(folder)


def columns_of(network: Network) -> NetworkTable:
    if network.table is None:
        raise RunFolderError(
            f"The Keras model in {network.folder} cannot read a file. {NO_COLUMNS} "
            "Use tfregress serve, or tfregress.load in Python."
        )
    return network.table


def network_rows(
    network: Network, table: Table, target: Column | None = None
) -> Iterator[tuple[Chunk, int]]:
    """Yield the rows as `rows_for` does."""
    columns = columns_of(network)
    if not (table.has_header or columns.is_ordered):
        raise DataError(
            f"{table.path} has no header, but the model takes its columns by "
            f"name: {listing(columns.schema.names)}."
        )
    return rows_of(columns.schema, {"spelling": columns.spelling}, table, target)


def outputs_for(network: Network, chunk: Chunk) -> Arrays:
    columns = columns_of(network)
    with chunk.blamed():
        return columns.answers(columns.cells(chunk.features), network.run)
