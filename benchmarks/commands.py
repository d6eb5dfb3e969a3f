"""Whole processes, imports included, and the calls that a program makes after a fit."""

import functools
import sys
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from .harness import TFREGRESS, Row, alternate, megabytes, process, versus
from .problems import table, write_customers

SCRIPTS = Path(__file__).parent / "scripts"


def fit_and_predict(rows: int, targets: tuple[Any, Any], job: str) -> list[Row]:
    import tfregress

    write_customers(file := Path("customers.csv"), rows)
    engines = {"script, default reader": "c", "script, PyArrow reader": "pyarrow"}
    fits = {"ours": [*TFREGRESS, "fit", file, "--out", "model"]}
    predictions = {"ours": [*TFREGRESS, "predict", "model", file, "--out", "ours.csv"]}
    for name, engine in engines.items():
        fits[name] = [sys.executable, SCRIPTS / "pandas_fit.py", file, "pipeline", engine]
        script = [sys.executable, SCRIPTS / "pandas_predict.py"]
        predictions[name] = [*script, "pipeline", file, "theirs.csv", engine]
    results = []
    for command, sides, target in zip(
        ("fit", "predict"), (fits, predictions), targets, strict=True
    ):
        timings = alternate({k: functools.partial(process, v) for k, v in sides.items()}, 3)
        ours = timings.pop("ours")
        results += [
            versus(f"`{command}`, {job}", ours.seconds, name, theirs.seconds, target)
            | {
                "Peak memory": megabytes(ours.result.peak_bytes),
                "Peer's memory": megabytes(theirs.result.peak_bytes),
            }
            for name, theirs in timings.items()
        ]
    head = pd.read_csv(file, nrows=1000)
    chances = (
        model.predict_proba(head) for model in (tfregress.load("model"), joblib.load("pipeline"))
    )
    np.testing.assert_allclose(*chances, atol=1e-4)
    return results


def predictions(job: str) -> list[Row]:
    import keras
    from sklearn.linear_model import LogisticRegression

    from tfregress import LinearClassifier

    X, y = table(10**6, 30, classes=2)
    ours = LinearClassifier().fit(X[:9999], y[:9999])
    dense = keras.Sequential([keras.Input((30,)), keras.layers.Dense(1, "sigmoid")])
    peer = LogisticRegression(solver="newton-cholesky").fit(X[:9999], y[:9999])
    results = []
    for name, rows, repeats in [("one row", X[:1], 100), ("1,000,000 x 30", X, 1)]:
        sides = {
            "ours": functools.partial(ours.predict_proba, rows),
            "Keras `predict`": functools.partial(dense.predict, rows, 2**16, verbose=0),
            "scikit-learn": functools.partial(peer.predict_proba, rows),
        }
        repeated = {k: functools.partial(_repeat, call, repeats) for k, call in sides.items()}
        seconds = {k: timing.seconds / repeats for k, timing in alternate(repeated, 5).items()}
        for side in list(sides)[1:]:
            target = 20 if repeats > 1 and "Keras" in side else None
            results.append(versus(f"{job}, {name}", seconds["ours"], side, seconds[side], target))
    return results


def _repeat(call: Any, times: int) -> None:
    for _ in range(times):
        call()


JOBS = {
    "CSV of 2,000,000 x 30": functools.partial(fit_and_predict, 2 * 10**6, (2, 1)),
    "CSV of 200 x 30": functools.partial(fit_and_predict, 200, (None, None)),
    "`predict_proba`": predictions,
}
