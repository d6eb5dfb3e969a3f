"""Whole processes, imports included, against an analyst's scripts."""

import functools
import sys
from collections.abc import Mapping
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import tfregress

from .harness import SCRIPTS, TFREGRESS, Timing, alternate, each, process
from .problems import write_customers
from .results import Record, versus

_FILE = "customers.csv"
_ENGINES = {"script, default reader": "c", "script, PyArrow reader": "pyarrow"}
#: The arguments of each command, and those of its script.
_ARGUMENTS = {
    "fit": ([_FILE, "--out", "model"], [_FILE, "pipeline"]),
    "predict": (["model", _FILE, "--out", "ours.csv"], ["pipeline", _FILE, "theirs.csv"]),
    "evaluate": (["model", _FILE], ["pipeline", _FILE]),
}


def on_file(job: str, rows: int, rounds: int, until_shown: bool) -> list[Record]:
    """Run each command. With `until_shown`, also time `fit` until it has printed its scores."""
    write_customers(Path(_FILE), rows)
    results = []
    for command, (mine, theirs) in _ARGUMENTS.items():
        script = [sys.executable, "-u", SCRIPTS / f"pandas_{command}.py", *theirs]
        sides = {"ours": [*TFREGRESS, command, *mine]}
        sides |= {name: [*script, engine] for name, engine in _ENGINES.items()}
        calls = {name: functools.partial(process, side, "AUC") for name, side in sides.items()}
        runs = alternate(calls, rounds)
        results.append(_record(f"`{command}`, {job}", runs))
        if command == "fit" and until_shown:
            shown = {name: Timing(run.result.shown, run.result) for name, run in runs.items()}
            results.append(_record(f"`fit` until its report shows, {job}", shown))
    head = pd.read_csv(_FILE, nrows=1000)
    models = tfregress.load("model"), joblib.load("pipeline")
    np.testing.assert_allclose(*(model.predict_proba(head) for model in models), atol=1e-4)
    return results


def _record(job: str, runs: Mapping[str, Timing]) -> Record:
    peer = min(_ENGINES, key=lambda name: runs[name].seconds)
    ours, theirs = runs["ours"], runs[peer]
    memory = {"peak_bytes": ours.result.peak_bytes, "peer_peak_bytes": theirs.result.peak_bytes}
    return versus(job, ours.seconds, peer, theirs.seconds) | memory


JOBS = each(
    on_file, {"CSV of 200 x 30": (200, 3, True), "CSV of 2,000,000 x 30": (2 * 10**6, 2, False)}
)
