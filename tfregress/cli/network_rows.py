"""A network's answers for the rows of a file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress.cli.kept import Kept
from tfregress.cli.new_rows import rows_of
from tfregress.errors import DataError, RunFolderError, SettingError, listing
from tfregress.rows.ingest import Chunk
from tfregress.runs.codec import read_run
from tfregress.runs.manifest import holds_network
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.network_table import NO_COLUMNS, Arrays, NetworkTable
from tfregress.runs.spreadsheet import header, to_csv
from tfregress.runs.versions import locate
from tfregress.tables import Column, Table


def open_model(path: Path) -> Model | Network:
    folder = locate(path)
    return Network(folder) if holds_network(folder) else read_run(folder)


def columns_of(network: Network) -> NetworkTable:
    if network.table is None:
        raise RunFolderError(
            f"The network in {network.folder} cannot read a file. {NO_COLUMNS} "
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
            f"{table.readers[0].file.path} has no header, but the network takes its columns by "
            f"name: {listing(columns.schema.names)}."
        )
    return rows_of(columns.schema, {}, table, target)


def outputs_for(network: Network, chunk: Chunk) -> Arrays:
    columns = columns_of(network)
    with chunk.blamed():
        return columns.answers(columns.cells(chunk.features), network.run)


def network_csv(network: Network, table: Table, keep: Sequence[str]) -> Iterator[bytes]:
    """Yield the pieces of a CSV file, with a column for each value of each output."""
    rows, names = network_rows(network, table), _answer_names(network)
    kept = Kept(table, keep, names)
    top = header([*kept.names, *names])
    for chunk, _ in rows:
        outputs, count = outputs_for(network, chunk), chunk.features.shape[0]
        copied = kept.take(count)
        columns = [copied[name].array for name in kept.names]
        for values in outputs.values():
            columns += list(_writable(values).reshape(count, -1).T)
        yield top + to_csv(pd.DataFrame(dict(enumerate(columns))).rename(columns=str), False)
        top = b""


def _answer_names(network: Network) -> list[str]:
    """Number an output's values from 0, as Keras numbers classes."""
    names = []
    for part in network.layout["outputs"]:
        name, shape = part["name"], part["shape"][1:]
        if None in shape:
            raise SettingError(f"Output {name!r} has no fixed length, so CSV cannot hold it.")
        width = int(np.prod(shape))
        names += [name] if width == 1 else [f"{name}_{at}" for at in range(width)]
    return names


def _writable(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return np.char.decode(values.astype(bytes), errors="replace")
    return values.astype(np.float32) if values.dtype == np.float16 else values
