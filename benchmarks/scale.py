"""Rows past memory, and several workers."""

import functools
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from tfregress import LinearClassifier, LinearRegressor, load

from .harness import SCRIPTS, TFREGRESS, alternate, process
from .problems import table
from .results import Record, versus

_MODELS = [("least squares", LinearRegressor, 0), ("logistic", LinearClassifier, 2)]


def _files(count: int, rows: int = 10**6, columns: int = 30, classes: int = 2) -> list[str]:
    for number in range(count):
        X, y = table(rows, columns, classes, seed=number)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        frame.to_parquet(f"{number}.parquet", row_group_size=125_000, use_dictionary=["y"])
    return [f"{number}.parquet" for number in range(count)]


def streaming(job: str) -> list[Record]:
    files = _files(20)
    fit = [*TFREGRESS, "fit", "--data-memory", "256MB", "--out"]
    sides = {
        "all": [*fit, "all", *files],
        "tenth": [*fit, "tenth", *files[:2]],
        "once": [*fit, "once", "--holdout", "0", *files],
        "peer": [sys.executable, SCRIPTS / "partial_fit.py", "peer", *files],
    }
    runs = alternate({name: functools.partial(process, side) for name, side in sides.items()}, 2)
    whole, tenth, once, peer = runs.values()
    models = load("all"), joblib.load("peer")
    losses = np.zeros(2)
    for file in files:
        X = pd.read_parquet(file)
        y = X.pop("y")
        losses += [log_loss(y, model.predict_proba(X.to_numpy())) / len(files) for model in models]
    name = "`SGDClassifier`"
    details = {"peak_bytes": whole.result.peak_bytes, "loss": losses[0], "peer_loss": losses[1]}
    return [
        versus(job, whole.seconds, name, peer.seconds) | details,
        versus("the same with `--holdout 0`", once.seconds, name, peer.seconds),
        {
            "job": "the first of those, against a tenth of the rows",
            "time_growth": whole.seconds / tenth.seconds,
            "memory_growth": whole.result.peak_bytes / tenth.result.peak_bytes,
        },
    ]


def _on_workers(count: int, arguments: list[str], pinned: bool = False) -> None:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    cluster = {"worker": [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]}
    for held in sockets:
        held.close()

    def work(index: int) -> None:
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        pin = ["taskset", "-c", sorted(os.sched_getaffinity(0))[index]] if pinned else []
        environment = os.environ | ({"TF_CONFIG": config} if count > 1 else {})
        process([*pin, *TFREGRESS, "fit", *arguments], env=environment)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


def two_workers(job: str) -> list[Record]:
    files = _files(8)
    seconds: dict[int, list[float]] = {1: [], 2: []}
    for attempt in range(2):
        for workers, times in seconds.items():
            folder = f"attempt {attempt} on {workers}"
            _on_workers(workers, [*files, "--holdout", "0", "--out", folder], pinned=True)
            facts = json.loads(Path(folder, "1", "run.json").read_text(encoding="utf-8"))
            times.append(facts["seconds"]["train"])
    return [versus(job, min(seconds[2]), "one worker", min(seconds[1]))]


def agreement(job: str) -> list[Record]:
    records = []
    for name, kind, classes in _MODELS:
        files = _files(2, rows=500_000, classes=classes)
        X = pd.concat(map(pd.read_parquet, files))
        y = X.pop("y")
        expected = kind().fit(X, y).coef_
        gaps = []
        for workers in (1, 2, 3):
            _on_workers(workers, [*files, "--data-memory", "0", "--holdout", "0", "--out", name])
            gaps.append(np.abs(load(name).coef_ / expected - 1).max())
        records.append({"job": f"{name}, {job}", "largest_gaps": gaps})
    return records


def growth(job: str) -> list[Record]:
    records = []
    for name, kind, classes in _MODELS:
        X, y = table(10**7, 20, classes)
        fits = {str(n): functools.partial(kind().fit, X[:n], y[:n]) for n in (10**6, 10**7)}
        few, many = alternate(fits, 7).values()
        records.append({"job": f"{name}, {job}", "time_growth": many.seconds / few.seconds})
    return records


JOBS = {
    "`fit`, logistic, 20,000,000 x 30 from Parquet": streaming,
    "the solve of 8,000,000 x 30 on two workers of a core each": two_workers,
    "1,000,000 x 30 streamed on 1, 2 and 3 workers: largest relative gap to memory": agreement,
    "in memory: 10,000,000 x 20 against a tenth": growth,
}
