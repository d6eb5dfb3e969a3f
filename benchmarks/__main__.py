"""Run the benchmarks, and rewrite their tables, mean and chart in docs/benchmarks.md.

python -m benchmarks [SUITE ...]
python -m benchmarks --redraw      the mean and the chart, from the page's present tables
"""

import importlib
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from .chart import draw_chart, speed_ups
from .harness import DATA, Row, process

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
SUITES = [
    "accuracy",
    "training_loop",
    "gpu",
    "estimators",
    "families",
    "fixed_effects",
    "auto",
    "splines",
    "sweep",
    "commands",
    "alone",
    "scale",
]
_ONE_JOB = (
    "import importlib, json, sys; _, suite, job = sys.argv; "
    "print(json.dumps(importlib.import_module(suite).JOBS[job](job)))"
)


def run_suite(suite: str) -> list[Row]:
    """Give each job a new process and a scratch folder, so that its first call is a true first."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TFREGRESS_DATA_DIR": str(DATA)}
    rows = []
    for job in importlib.import_module(f"benchmarks.{suite}").JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-c", _ONE_JOB, f"benchmarks.{suite}", job]
            output = process(command, cwd=scratch, env=environment).output
        for row in json.loads(output.splitlines()[-1]):
            print(*row.values(), sep=" | ", flush=True)
            rows.append(row)
    return rows


def markdown(suite: str, rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    if suite != "sweep":
        return table
    ratios = [bar.ratio for bar in speed_ups(rows)]
    return (
        f"{table}\nOver all {len(ratios)} fits, the geometric mean is "
        f"{statistics.geometric_mean(ratios):.2f}x. The peer is faster in "
        f"{sum(ratio < 1 for ratio in ratios)}, and the lowest is {min(ratios):.2f}x.\n"
    )


def read_table(page: str, suite: str) -> list[Row]:
    lines = [line for line in page.split(_marker(suite))[1].splitlines() if line.startswith("|")]
    columns, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def write_table(suite: str, rows: list[Row]) -> None:
    before, _, after = PAGE.read_text(encoding="utf-8").split(_marker(suite))
    page = _marker(suite).join([before, f"\n{markdown(suite, rows)}\n", after])
    PAGE.write_text(page, encoding="utf-8")


def redraw() -> None:
    page = PAGE.read_text(encoding="utf-8")
    tables = {suite: read_table(page, suite) for suite in SUITES}
    write_table("sweep", tables["sweep"])
    draw_chart(tables).savefig(PAGE.with_suffix(".png"))


def _marker(suite: str) -> str:
    return f"<!-- {suite} -->\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--redraw"]:
        if not (DATA / "nist").is_dir():
            sys.exit("Set TFREGRESS_DATA_DIR to the folder that docs/benchmarks.md describes.")
        for suite in sys.argv[1:] or SUITES:
            write_table(suite, run_suite(suite))
    redraw()
