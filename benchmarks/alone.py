"""The commands and calls that have no peer."""

import functools
import sys
from pathlib import Path

from tfregress import LinearClassifier, load

from . import serving
from .harness import DATA, TFREGRESS, Row, alternate, duration, megabytes, process
from .problems import table, write_customers


def importing() -> Row:
    scripts = ["from tfregress import LinearRegressor", "import pandas, sklearn.linear_model"]
    sides = {text: functools.partial(process, [sys.executable, "-c", text]) for text in scripts}
    ours, theirs = alternate(sides, 7).values()
    ratio = ours.seconds / theirs.seconds
    return {
        "Job": "importing an estimator (target: 1.3 times `sklearn.linear_model` and pandas)",
        "Time": f"{duration(ours.seconds)}, or {ratio:.2f} times their {duration(theirs.seconds)}",
        "Peak memory": megabytes(ours.result.peak_bytes),
    }


def lessons(job: str) -> list[Row]:
    for path in [*DATA.glob("course/*"), *DATA.glob("mnist/*")]:
        Path(path.name.replace("ex3_layout_from_mnist", "ex3data1")).symlink_to(path)
    return _processes({job: [*TFREGRESS, "run", "--data-dir", "."]})


def commands(job: str) -> list[Row]:
    _fit_customers()
    write_customers(Path("few.csv"), 200)
    sides = {"`tfregress --help`": ["--help"], "`tfregress show`": ["show", "model"]}
    for size, file in [("200 x 30", "few.csv"), ("100,000 x 30", "customers.csv")]:
        arguments = ["predict", "model", file, "--explain", "--out", "answers.csv"]
        sides[f"`tfregress predict --explain`, {size}"] = arguments
    processes = {name: [*TFREGRESS, *arguments] for name, arguments in sides.items()}
    processes["`import tensorflow`"] = [sys.executable, "-c", "import tensorflow"]
    return [*_processes(processes), importing()]


def loading(job: str) -> list[Row]:
    calls = {}
    for columns in (30, 5000):
        folder = LinearClassifier().fit(*table(300, columns, 2)).export(f"model {columns}")
        calls[f"{job}, {columns:,} columns"] = functools.partial(load, folder)
    return [
        {"Job": name, "Time": duration(run.seconds)} for name, run in alternate(calls, 3).items()
    ]


def server(job: str, route: str = "predict") -> list[Row]:
    _fit_customers()
    found = serving.measure(Path("model"), 60, route)
    rate = f"{found['requests_per_second']:,.0f} a second, {found['failures']} failed"
    memory = f"{found['rss_start_mb']:.0f} MB, then {found['rss_end_mb']:.0f} MB"
    return [{"Job": job, "Time": f"{rate}, p99 {found['p99_ms']:.1f} ms", "Peak memory": memory}]


def _fit_customers() -> None:
    write_customers(Path("customers.csv"), 100_000)
    process([*TFREGRESS, "fit", "customers.csv", "--out", "model"])


def _processes(sides: dict[str, list[str]]) -> list[Row]:
    timings = alternate({k: functools.partial(process, v) for k, v in sides.items()}, 3)
    return [
        {
            "Job": name,
            "Time": duration(run.seconds),
            "Peak memory": megabytes(run.result.peak_bytes),
        }
        for name, run in timings.items()
    ]


JOBS = {
    "`tfregress run`, all the lessons on real data (target: 90 s, 2 GB)": lessons,
    "commands": commands,
    "`load`": loading,
    "`tfregress serve`, one row of 30 inputs, 16 clients, 60 s (target: 2,500/s)": server,
    "the same by `:records`, with a missing number": functools.partial(server, route="records"),
}
