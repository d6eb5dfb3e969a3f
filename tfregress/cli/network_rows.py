"""A network's answers for the rows of a file."""

from collections.abc import Iterator
from pathlib import Path

from tfregress.cli.new_rows import rows_of
from tfregress.errors import DataError, RunFolderError, listing
from tfregress.rows.ingest import Chunk
from tfregress.runs.codec import read_run
from tfregress.runs.manifest import holds_network
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.network_table import NO_COLUMNS, Arrays, NetworkTable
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
            f"{table.path} has no header, but the network takes its columns by "
            f"name: {listing(columns.schema.names)}."
        )
    return rows_of(columns.schema, {}, table, target)


def outputs_for(network: Network, chunk: Chunk) -> Arrays:
    columns = columns_of(network)
    with chunk.blamed():
        return columns.answers(columns.cells(chunk.features), network.run)
