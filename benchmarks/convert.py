"""Scoring with a converted model, against `predict` on the same rows."""

import duckdb
import numpy as np
import onnxruntime
import pandas as pd

from tfregress import LinearClassifier, LinearRegressor

from .harness import CORES, Jobs, alternate, each
from .results import Record, versus
from .scoring import is_class
from .tables import Table

_ROWS = 1_000_000
_TABLES = [
    Table("diamonds", "price"),
    Table("california", "median_house_value"),
    Table("adult", "income"),
]


def _feed(session: onnxruntime.InferenceSession, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    return {
        given.name: cells.fillna("").to_numpy(object)
        if given.type == "tensor(string)"
        else cells.to_numpy(float)
        for given, (_, cells) in zip(session.get_inputs(), rows.items(), strict=True)
    }


def score(job: str, table: Table) -> list[Record]:
    """Each side starts from its own form of the rows, and ends with NumPy arrays."""
    X, y = table.read()
    model = (LinearClassifier if is_class(y) else LinearRegressor)(formula="auto").fit(X, y)
    rows = X.sample(_ROWS, replace=True, random_state=0, ignore_index=True)

    database = duckdb.connect(config={"threads": CORES})
    database.from_df(rows).create("rows")
    sql = model.to_sql("rows")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(model.to_onnx("model.onnx"), options)
    feed = _feed(session, rows)

    def in_python() -> np.ndarray:
        return model.predict_proba(rows)[:, -1] if is_class(y) else model.predict(rows)

    def in_duckdb() -> np.ndarray:
        return list(database.execute(sql).fetchnumpy().values())[-1]

    def in_onnx_runtime() -> np.ndarray:
        (answers,) = session.run(["probabilities" if is_class(y) else "prediction"], feed)
        return answers.reshape(_ROWS, -1)[:, -1]

    sides = {"predict": in_python, "DuckDB": in_duckdb, "ONNX Runtime": in_onnx_runtime}
    timings = alternate(sides, 3)
    peer = timings.pop("predict")
    return [
        versus(f"{job}, in {name}", own.seconds, "`predict`", peer.seconds)
        | {"largest_gaps": [np.abs(own.result - peer.result).max() / np.abs(peer.result).mean()]}
        for name, own in timings.items()
    ]


JOBS: Jobs = each(score, {f"{_ROWS:,} rows of `{table.source}`": (table,) for table in _TABLES})
