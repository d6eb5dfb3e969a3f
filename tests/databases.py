"""Databases and ONNX Runtime, each of which scores a frame with a converted model."""

import contextlib
import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import warnings
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import psycopg
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal


def quoted(name):
    return '"{}"'.format(name.replace('"', '""'))


class Database:
    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.connection = connection

    def run(self, sql):
        return self.connection.execute(sql)

    def read(self, sql):
        cursor = self.run(sql)
        return pd.DataFrame(cursor.fetchall(), columns=[one[0] for one in cursor.description])

    def load(self, frame, table="rows"):
        """Make a table with the column types that are usual for a frame's."""
        self.run(f"DROP TABLE IF EXISTS {table}")
        if self.dialect == "duckdb":
            self.connection.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)).create(
                table
            )
        elif self.dialect == "sqlite":
            frame.to_sql(table, self.connection, index=False)
        else:
            columns = (f"{quoted(name)} {_postgres_type(cells)}" for name, cells in frame.items())
            self.run(f"CREATE TABLE {table} ({', '.join(columns)})")
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in frame.astype(object).where(frame.notna(), None).to_numpy():
                    copy.write_row(row)

    def load_cells(self, kind, cells):
        """Make a table of one column `x`, from a type and some literals."""
        self.run("DROP TABLE IF EXISTS rows")
        self.run(f"CREATE TABLE rows (x {kind})")
        for cell in cells:
            self.run(f"INSERT INTO rows VALUES ({cell})")

    def score(self, model, frame=None):
        """Score a frame, or else the table that is there. Only a key keeps many rows in order."""
        if frame is None:
            return self.read(model.to_sql("rows", self.dialect))
        self.load(frame.copy().assign(key=range(len(frame))))
        sql = model.to_sql("rows", self.dialect, keep="key")
        return self.read(f'{sql} ORDER BY "key"').drop(columns="key")


def _postgres_type(cells):
    if cells.dtype.kind == "M":
        return "timestamptz" if cells.dt.tz else "timestamp"
    return {"f": "float8", "i": "bigint", "b": "boolean"}.get(cells.dtype.kind, "text")


def in_memory(dialect):
    return Database(dialect, {"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:"))


def postgres_programs():
    """Find the folder of PostgreSQL's server programs, which Debian keeps off the path."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")  # noqa: PTH207
    return Path(found).resolve().parent if found else None


@contextlib.contextmanager
def postgres_server(programs):
    """Start a server on loopback in a temporary folder, and yield a connection to it."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--locale=C", "-N")
        settings = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={settings}")
        try:
            address = f"host=127.0.0.1 port={port} user=tests dbname=postgres"
            with psycopg.connect(address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def onnx_feed(session, model, frame):
    """Give a frame's columns to a graph: text for a category, and days for a date."""
    if not isinstance(frame, pd.DataFrame):
        return {"features": frame}
    feed = {}
    columns = model.run_.predictor.schema.inputs
    for column, given in zip(columns, session.get_inputs(), strict=True):
        cells = frame[column.name]
        if given.type == "tensor(string)":
            feed[given.name] = cells.astype(object).fillna("").map(str).to_numpy(object)
        elif cells.dtype.kind == "M":
            elapsed = pd.to_datetime(cells, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
            feed[given.name] = elapsed.dt.total_seconds().to_numpy() / 86400
        else:
            feed[given.name] = cells.to_numpy(float)
    return feed


class Runtime:
    dialect = "onnx"

    def __init__(self, folder):
        self.path = folder / "model.onnx"

    def score(self, model, frame):
        session = onnxruntime.InferenceSession(model.to_onnx(self.path))
        prediction, *others = session.run(None, onnx_feed(session, model, frame))
        answers = pd.DataFrame({"prediction": prediction})
        if others:
            probabilities, classes = others
            answers[[f"probability_{label}" for label in classes[0]]] = probabilities
        return answers


def predicted(model, frame):
    """Return the columns of `tfregress predict`."""
    with warnings.catch_warnings(action="ignore"):
        answers = pd.DataFrame({"prediction": model.predict(frame)})
        if hasattr(model, "classes_"):
            names = [f"probability_{label}" for label in model.classes_]
            answers[names] = model.predict_proba(frame)
    return answers


def assert_same(found, expected):
    assert list(found) == list(expected)
    if len(expected.columns) > 1:
        assert_array_equal(found["prediction"], expected["prediction"])
        found, expected = found.iloc[:, 1:], expected.iloc[:, 1:]
    assert_allclose(found.astype(float), expected, rtol=1e-9, atol=1e-12)


def assert_scores(engine, model, frame):
    assert_same(engine.score(model, frame), predicted(model, frame))


def perturbed(frame, rng, spared=()):
    """Give about one cell in ten a gap, and as many a new level or a value far out of range."""
    frame = frame.reset_index(drop=True)
    for name, cells in frame.drop(columns=list(spared)).items():
        is_odd = rng.random(len(frame)) < 0.1
        if cells.dtype.kind in "ifM":
            far = cells + (cells.max() - cells.min()) * rng.uniform(-2, 2, len(frame))
            cells = far.where(is_odd, cells)
            cells = cells.dt.floor("s") if cells.dtype.kind == "M" else cells
        elif cells.dtype.kind == "b":
            continue
        else:
            cells = cells.astype("str").mask(is_odd, "new")
        frame[name] = cells.mask(rng.random(len(frame)) < 0.1)
    return frame


def is_refused(answers):
    return np.asarray(answers.isna().all(axis=1)).tolist()
