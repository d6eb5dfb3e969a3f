"""Run the benchmarks, keep their results in results.json, and draw docs/benchmarks.md from that.

python -m benchmarks [SUITE ...]
python -m benchmarks SUITE:TEXT    only the jobs whose names have that text
python -m benchmarks quick         some jobs of every suite. It prints them, and keeps nothing
python -m benchmarks --redraw      the page's tables and chart, from the results that are kept
"""

import json
import os
import pkgutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from . import page, results
from .chart import draw_chart
from .harness import DATA, process
from .results import Record

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"


class Suite(NamedTuple):
    #: Where its jobs are, as `module:NAME`. A module is imported only when its suite runs.
    jobs: str
    #: A text from the name of each job that `quick` runs.
    quick: list[str]


SUITES = {
    "accuracy": Suite("accuracy:JOBS", ["NIST"]),
    "training_loop": Suite("training_loop:JOBS", ["5,000 x 400"]),
    "networks": Suite("networks:JOBS", ["an embedding"]),
    "gpu": Suite("gpu:JOBS", ["against Keras"]),
    "estimators": Suite("fits:ESTIMATORS", ["ridge"]),
    "real": Suite("fits:REAL", ["ames", "Poisson", "telco"]),
    "sweep": Suite("fits:SWEEP", ["ridge, 500 x", "logistic, 1,000,000 x 20", "spamTrain"]),
    "conditioning": Suite(
        "fits:CONDITIONING",
        ["squares, 1,000,000 x 100, correlated", "squares, 60,000 x 900, condition 1e6"],
    ),
    "generators": Suite("fits:GENERATORS", ["logistic, heavy tails"]),
    "cliffs": Suite("growth:CLIFFS", ["least squares"]),
    "small": Suite("fits:SMALL", ["least squares, 100 x", "logistic, 1,000 x"]),
    "paths": Suite("paths:JOBS", ["logistic lasso, 5 folds, 1,000 x"]),
    "families": Suite("families:JOBS", ["Poisson"]),
    "fixed_effects": Suite("fixed_effects:JOBS", ["20,000 firms"]),
    "splines": Suite("splines:JOBS", ["500 rows"]),
    "monotone": Suite("monotone:JOBS", ["telco"]),
    "auto_peers": Suite("auto_peers:JOBS", []),
    "auto": Suite("auto:JOBS", ["development series", "logistic, 1,000,000"]),
    "network": Suite("network:JOBS", []),
    "calls": Suite("calls:JOBS", ["arrays", "frames"]),
    "convert": Suite("convert:JOBS", ["diamonds"]),
    "commands": Suite("commands:JOBS", ["200 x 30"]),
    "alone": Suite("alone:JOBS", ["`load`"]),
    "cores": Suite("growth:THREADS", ["least squares"]),
    "scale": Suite("scale:JOBS", ["in memory"]),
}
_ONE_JOB = (
    "import json, pkgutil, sys; _, jobs, job = sys.argv; "
    "print(json.dumps(pkgutil.resolve_name(jobs)[job](job), default=float))"
)


def run_jobs(suite: str, text: str) -> list[Record]:
    """Give each job a new process and a scratch folder, so that its first call is a true first."""
    jobs = f"benchmarks.{SUITES[suite].jobs}"
    chosen = [job for job in pkgutil.resolve_name(jobs) if text in job]
    if not chosen:
        sys.exit(f"No job of {suite} has {text!r} in its name.")
    folders = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": folders, "TFREGRESS_DATA_DIR": str(DATA)}
    for name in {"BENCH_PEERS", "ADELIE_PYTHON"} & environment.keys():
        environment[name] = str(Path(environment[name]).absolute())
    records = []
    for job in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-c", _ONE_JOB, jobs, job]
            output = process(command, cwd=scratch, env=environment).output
        for record in json.loads(output.splitlines()[-1]):
            print(json.dumps(record), file=sys.stderr)
            records.append(record)
    return records


def measure(suite: str, text: str) -> None:
    """Replace a suite's results, or only those of the jobs that have a text in their names."""
    records = run_jobs(suite, text)
    kept = results.read()
    if text:
        records = results.merged(kept.get(suite, []), records)
    results.write(kept | {suite: records})


def quick() -> None:
    for name, suite in SUITES.items():
        records = [record for text in suite.quick for record in run_jobs(name, text)]
        if records:
            print(f"\n## {name}\n\n{page.block({name: records})}", flush=True)


def redraw() -> None:
    kept = results.read()
    PAGE.write_text(page.filled(PAGE.read_text(encoding="utf-8"), kept), encoding="utf-8")
    draw_chart(kept).savefig(PAGE.with_suffix(".png"))


def main(arguments: list[str]) -> None:
    if arguments == ["--redraw"]:
        redraw()
        return
    if not (DATA / "nist").is_dir():
        sys.exit("Set TFREGRESS_DATA_DIR to the folder that docs/benchmarks.md describes.")
    if arguments == ["quick"]:
        quick()
        return
    choices = [argument.partition(":") for argument in arguments or SUITES]
    for suite, _, _ in choices:
        if suite not in SUITES:
            sys.exit(f"There is no suite {suite!r}. They are {', '.join(SUITES)}.")
    for suite, _, text in choices:
        measure(suite, text)
        redraw()


if __name__ == "__main__":
    main(sys.argv[1:])
