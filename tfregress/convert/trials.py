"""Running a query or a graph on probing rows, in memory, before anyone is given it."""

import contextlib
import math
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa

from tfregress.convert.probes import Probes
from tfregress.errors import SettingError
from tfregress.tables.columns import days

# Some builds of SQLite lack these.
_MATHS = {"exp": math.exp, "ln": math.log, "sqrt": math.sqrt, "floor": math.floor}


def try_query(probes: Probes, sql: str, engine: str, places: dict[str, str]) -> None:
    """Check a query of the table `probes`, in DuckDB or in SQLite."""
    rows = probes.rows[list(places)].rename(columns=places)
    if not places:  # A table needs a column, though an intercept reads none.
        rows = rows.reset_index()
    records = _in_sqlite(sql, rows) if engine == "sqlite" else _in_duckdb(sql, rows)
    answers = np.array(records, object)
    chances = answers[:, 1:] if probes.predictor.schema.labels else None
    probes.check("query", answers[:, 0], chances)


def _in_duckdb(sql: str, rows: pd.DataFrame) -> list[tuple[object, ...]]:
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("probes", pa.Table.from_pandas(rows, preserve_index=False))
        try:
            return database.execute(sql).fetchall()
        except duckdb.Error as error:
            raise SettingError(f"DuckDB cannot run this model's query: {error}") from None


def _in_sqlite(sql: str, rows: pd.DataFrame) -> list[tuple[object, ...]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for name, function in _MATHS.items():
            try:
                database.execute(f"SELECT {name}(1)")
            except sqlite3.OperationalError:
                database.create_function(name, 1, function)
        try:
            rows.to_sql("probes", database, index=False)
            return database.execute(sql).fetchall()
        except (sqlite3.Error, pd.errors.DatabaseError) as error:
            raise SettingError(f"SQLite cannot run this model's query: {error}") from None


def try_graph(probes: Probes, graph: bytes) -> None:
    """Check a graph in ONNX Runtime."""
    import onnxruntime

    schema = probes.predictor.schema
    if schema.labels:
        probes = probes.only_answered()
    if schema.named:
        arrays = [
            days(cells) if column in schema.date_names else cells.to_numpy()
            for column, cells in probes.rows.items()
        ]
    else:
        arrays = [probes.rows.to_numpy()]
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]
    prediction, *others = session.run(None, dict(zip(names, arrays, strict=True)))
    probes.check("graph", prediction, others[0] if others else None)
