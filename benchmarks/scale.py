"""Rows past memory, and several workers."""

import functools
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from tfregress import LinearClassifier, LinearRegressor, load

from .harness import SCRIPTS, TFREGRESS, Row, alternate, duration, megabytes, process
from .problems import table


def _files(count: int, rows: int = 10**6, columns: int = 30, classes: int = 2) -> list[str]:
    for number in range(count):
        X, y = table(rows, columns, classes, seed=number)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        frame.to_parquet(f"{number}.parquet", row_group_size=125_000, use_dictionary=["y"])
    return [f"{number}.parquet" for number in range(count)]


def _row(what: str, measured: str, target: str, met: bool) -> Row:
    return {"What": what, "Measured": measured, "Target": target + ("" if met else ", **missed**")}


def streaming(job: str) -> list[Row]:
    files, fit = _files(20), [*TFREGRESS, "fit", "--data-memory", "256MB", "--out"]
    sides = {
        "all": [*fit, "all", *files],
        "tenth": [*fit, "tenth", *files[:2]],
        "once": [*fit, "once", "--holdout", "0", *files],
        "peer": [sys.executable, SCRIPTS / "partial_fit.py", "peer", *files],
    }
    runs = alternate({name: functools.partial(process, side) for name, side in sides.items()}, 3)
    whole, tenth, once, peer = runs.values()
    peak, growth = whole.result.peak_bytes, whole.result.peak_bytes / tenth.result.peak_bytes - 1
    models, losses = (load("all"), joblib.load("peer")), np.zeros(2)
    for file in files:
        y = (X := pd.read_parquet(file)).pop("y")
        losses += [log_loss(y, model.predict_proba(X.to_numpy())) / len(files) for model in models]
    slower = whole.seconds / tenth.seconds

    def race(what: str, seconds: float) -> Row:
        times = f"{duration(seconds)} against {duration(peer.seconds)}"
        return _row(
            what, f"{times}: {peer.seconds / seconds:.2f}x", "2x", peer.seconds >= 2 * seconds
        )

    return [
        _row(f"{job}: peak memory", megabytes(peak), "1,500 MB", peak < 1.5e9),
        _row("against a tenth of the rows: memory", f"{growth:+.0%}", "15%", growth <= 0.15),
        _row("against a tenth of the rows: time", f"{slower:.1f}x", "11x", slower <= 11),
        race("against five passes of `SGDClassifier.partial_fit`", whole.seconds),
        race("the same with `--holdout 0`, since the peer holds nothing out", once.seconds),
        _row(
            "log loss, and the peer's", "{:.7f}, {:.7f}".format(*losses), "lower", np.less(*losses)
        ),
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


def two_workers(job: str) -> list[Row]:
    arguments, seconds = [*_files(8), "--holdout", "0", "--out", "model"], np.zeros((3, 2))
    for attempt, workers in np.ndindex(seconds.shape):
        _on_workers(workers + 1, arguments, pinned=True)
        seconds[attempt, workers] = load("model").run_.record.seconds["train"]
    one, two = np.median(seconds, axis=0)
    measured = f"{duration(two)} against {duration(one)}: {one / two:.2f}x"
    return [_row(job, measured, "1.6x", one / two >= 1.6)]


def agreement(job: str) -> list[Row]:
    rows = []
    for name, kind, classes, limit in [
        ("least squares", LinearRegressor, 0, 1e-8),
        ("logistic", LinearClassifier, 2, 1e-6),
    ]:
        files = _files(2, rows=500_000, classes=classes)
        y = (X := pd.concat(map(pd.read_parquet, files))).pop("y")
        expected, gaps = kind().fit(X, y).coef_, []
        for workers in (1, 2, 3):
            _on_workers(workers, [*files, "--data-memory", "0", "--holdout", "0", "--out", name])
            gaps.append(np.abs(load(name).coef_ / expected - 1).max())
        measured = ", ".join(f"{gap:.0e}" for gap in gaps)
        rows.append(_row(f"{name}, {job}", measured, f"{limit:.0e}", max(gaps) <= limit))
    return rows


def growth(job: str) -> list[Row]:
    rows = []
    for name, kind, classes in [
        ("least squares", LinearRegressor, 0),
        ("logistic", LinearClassifier, 2),
    ]:
        X, y = table(10**7, 20, classes)
        fits = {str(n): functools.partial(kind().fit, X[:n], y[:n]) for n in (10**6, 10**7)}
        few, many = alternate(fits, 7).values()
        ratio = many.seconds / few.seconds
        rows.append(_row(f"{name}, {job}", f"{ratio:.1f}x", "11x", ratio <= 11))
    return rows


JOBS = {
    "`fit`, logistic, 20,000,000 x 30 from Parquet, `--data-memory 256MB`": streaming,
    "the solve of 8,000,000 x 30 on two workers of a core each, against one": two_workers,
    "1,000,000 x 30 streamed on 1, 2 and 3 workers: largest relative gap to memory": agreement,
    "in memory: time for 10,000,000 x 20 against a tenth": growth,
}
