"""Imports, loading, serving and the other commands that have no script to race."""

import functools
import sys
from pathlib import Path

from tfregress import LinearClassifier, load

from . import serving
from .harness import DATA, TFREGRESS, alternate, process
from .problems import table, write_customers
from .results import Record, versus


def importing() -> Record:
    scripts = ["from tfregress import LinearRegressor", "import pandas, sklearn.linear_model"]
    sides = {text: functools.partial(process, [sys.executable, "-c", text]) for text in scripts}
    ours, theirs = alternate(sides, 7).values()
    peer = "`sklearn.linear_model` and pandas"
    record = versus("importing an estimator", ours.seconds, peer, theirs.seconds)
    return record | {"peak_bytes": ours.result.peak_bytes}


def lessons(job: str) -> list[Record]:
    for path in [*DATA.glob("course/*"), *DATA.glob("mnist/*")]:
        Path(path.name.replace("ex3_layout_from_mnist", "ex3data1")).symlink_to(path)
    return _processes({job: [*TFREGRESS, "run", "--data-dir", "."]})


def commands(job: str) -> list[Record]:
    _fit_customers()
    write_customers(Path("few.csv"), 200)
    sides = {"`tfregress --help`": ["--help"], "`tfregress show`": ["show", "model"]}
    for size, file in [("200 x 30", "few.csv"), ("100,000 x 30", "customers.csv")]:
        arguments = ["predict", "model", file, "--explain", "--out", "answers.csv"]
        sides[f"`tfregress predict --explain`, {size}"] = arguments
    processes = {name: [*TFREGRESS, *arguments] for name, arguments in sides.items()}
    processes["`import tensorflow`"] = [sys.executable, "-c", "import tensorflow"]
    return [*_processes(processes), importing()]


def loading(job: str) -> list[Record]:
    calls = {}
    for columns in (30, 5000):
        folder = LinearClassifier().fit(*table(300, columns, 2)).export(f"model {columns}")
        calls[f"{job}, {columns:,} columns"] = functools.partial(load, folder)
    return [{"job": name, "seconds": run.seconds} for name, run in alternate(calls, 3).items()]


def server(job: str, route: str = "predict") -> list[Record]:
    _fit_customers()
    return [{"job": job} | serving.measure(Path("model"), 60, route)]


def _fit_customers() -> None:
    write_customers(Path("customers.csv"), 100_000)
    process([*TFREGRESS, "fit", "customers.csv", "--out", "model"])


def _processes(sides: dict[str, list[str]]) -> list[Record]:
    timings = alternate({k: functools.partial(process, v) for k, v in sides.items()}, 3)
    return [
        {"job": name, "seconds": run.seconds, "peak_bytes": run.result.peak_bytes}
        for name, run in timings.items()
    ]


JOBS = {
    "`tfregress run`, all the lessons on real data": lessons,
    "commands": commands,
    "`load`": loading,
    "`tfregress serve`, one row of 30 inputs, 16 clients, 60 s": server,
    "the same by `:records`, with a missing number": functools.partial(server, route="records"),
}
