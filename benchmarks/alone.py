"""The commands and calls that have no peer."""

import functools
import sys
import tempfile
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


def everything(job: str) -> list[Row]:
    for path in [*DATA.glob("course/*"), *DATA.glob("mnist/*")]:
        Path(path.name.replace("ex3_layout_from_mnist", "ex3data1")).symlink_to(path)
    write_customers(Path("customers.csv"), 100_000)
    process([*TFREGRESS, "fit", "customers.csv", "--out", "model"])
    commands = {
        "`tfregress run`, all fourteen on real data (target: 90 s, 2 GB)": [
            "run",
            "--data-dir",
            ".",
        ],
        "`tfregress --help`": ["--help"],
        "`tfregress show`": ["show", "model"],
        "`tfregress evaluate`, 100,000 x 30": ["evaluate", "model", "customers.csv"],
    }
    sides = {name: [*TFREGRESS, *arguments] for name, arguments in commands.items()}
    sides["`import tensorflow`"] = [sys.executable, "-c", "import tensorflow"]
    timings = alternate({k: functools.partial(process, v) for k, v in sides.items()}, 3)
    results = [
        {
            "Job": name,
            "Time": duration(run.seconds),
            "Peak memory": megabytes(run.result.peak_bytes),
        }
        for name, run in timings.items()
    ]
    for columns in (30, 5000):
        model, folder = LinearClassifier().fit(*table(300, columns, 2)), tempfile.mkdtemp(dir=".")
        calls = {
            "export": functools.partial(model.export, folder),
            "load": functools.partial(load, folder),
        }
        for name, run in alternate(calls, 3).items():
            results.append({"Job": f"`{name}`, {columns:,} columns", "Time": duration(run.seconds)})
    found = serving.measure(Path("model"), 60)
    rate = f"{found['requests_per_second']:,.0f} a second, {found['failures']} failed"
    return [
        *results,
        importing(),
        {
            "Job": "`tfregress serve`, one row of 30 inputs, 16 clients, 60 s (target: 1,000/s)",
            "Time": f"{rate}, p99 {found['p99_ms']:.1f} ms",
            "Peak memory": f"{found['rss_start_mb']:.0f} MB, then {found['rss_end_mb']:.0f} MB",
        },
    ]


JOBS = {"commands": everything}
