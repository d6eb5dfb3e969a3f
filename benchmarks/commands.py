"""Whole processes, imports included, against an analyst's scripts."""

import functools
import sys
from collections.abc import Mapping
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import tfregress

from .harness import SCRIPTS, TFREGRESS, Row, Timing, alternate, each, megabytes, process, versus
from .problems import write_customers

_FILE = "customers.csv"
_ENGINES = {"script, default reader": "c", "script, PyArrow reader": "pyarrow"}
#: The arguments of each command, and those of its script.
_ARGUMENTS = {
    "fit": ([_FILE, "--out", "model"], [_FILE, "pipeline"]),
    "predict": (["model", _FILE, "--out", "ours.csv"], ["pipeline", _FILE, "theirs.csv"]),
    "evaluate": (["model", _FILE], ["pipeline", _FILE]),
}
_UNTIL_SHOWN = "`fit` until its report shows"


def on_file(job: str, rows: int, rounds: int, targets: Mapping[str, float]) -> list[Row]:
    """Run each command. Its target is by its name in the table."""
    write_customers(Path(_FILE), rows)
    results = []
    for command, (mine, theirs) in _ARGUMENTS.items():
        script = [sys.executable, "-u", SCRIPTS / f"pandas_{command}.py", *theirs]
        sides = {"ours": [*TFREGRESS, command, *mine]}
        sides |= {name: [*script, engine] for name, engine in _ENGINES.items()}
        calls = {name: functools.partial(process, side, "AUC") for name, side in sides.items()}
        timings = {f"`{command}`": (runs := alternate(calls, rounds))}
        if command == "fit" and _UNTIL_SHOWN in targets:
            timings[_UNTIL_SHOWN] = {k: Timing(v.result.shown, v.result) for k, v in runs.items()}
        results += [_row(f"{name}, {job}", own, targets.get(name)) for name, own in timings.items()]
    head = pd.read_csv(_FILE, nrows=1000)
    models = tfregress.load("model"), joblib.load("pipeline")
    np.testing.assert_allclose(*(model.predict_proba(head) for model in models), atol=1e-4)
    return results


def _row(job: str, runs: Mapping[str, Timing], target: float | None) -> Row:
    ours, name = runs["ours"], min(_ENGINES, key=lambda name: runs[name].seconds)
    return versus(job, ours.seconds, name, runs[name].seconds, target) | {
        "Peak memory": megabytes(ours.result.peak_bytes),
        "Peer's memory": megabytes(runs[name].result.peak_bytes),
    }


JOBS = each(
    on_file,
    {
        "CSV of 200 x 30": (200, 3, {_UNTIL_SHOWN: 1, "`predict`": 1, "`evaluate`": 1}),
        "CSV of 2,000,000 x 30": (2 * 10**6, 2, {"`fit`": 2, "`predict`": 1, "`evaluate`": 1}),
    },
)
