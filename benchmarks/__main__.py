"""Run the benchmarks, and rewrite their tables and chart in docs/benchmarks.md.

python -m benchmarks [SUITE ...]
"""

import importlib
import json
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from tfregress import plots

from .harness import DATA, Row, process

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
SUITES = ["accuracy", "training_loop", "estimators", "sweep", "commands", "alone", "scale"]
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
    slow = [row for row in rows if _seconds(row["Peer's time"]) > 0.5]
    ratios = [float(row["Speed-up"][:-1]) for row in slow]
    return (
        f"{table}\nOver the {len(slow)} fits where the fastest peer needs more than half a second, "
        f"the geometric mean is {statistics.geometric_mean(ratios):.2f}x (target 3x) and the "
        f"lowest is {min(ratios):.2f}x (target 1x).\n"
    )


def draw_chart(page: str) -> None:
    """Chart every row of the page that has a target speed-up."""
    pattern = r"^\| ([^|]+) \| [^|]+ \| ([^|]+) \| [^|]+ \| ([\d.]+)x \| ([\d.]+)x"
    jobs, peers, *numbers = zip(*re.findall(pattern, page, re.MULTILINE)[::-1], strict=True)
    ratios, targets = (list(map(float, column)) for column in numbers)
    names = [
        f"{job} against {peer}".replace("`", "") for job, peer in zip(jobs, peers, strict=True)
    ]
    colors = [
        "C0" if ratio >= target else "C1" for ratio, target in zip(ratios, targets, strict=True)
    ]
    with plots.canvas(size=(10, 1 + 0.3 * len(names))) as (figure, axes):
        axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colors)
        axes.plot(targets, names, "k|", markersize=14, label="target (orange bars miss it)")
        axes.set(xscale="log", xlabel="times as fast as the peer")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.legend(loc="center right")
    figure.savefig(PAGE.with_suffix(".png"))


def _seconds(text: str) -> float:
    number, unit = text.split()
    return float(number) / (1000 if unit == "ms" else 1)


if __name__ == "__main__":
    if not (DATA / "nist").is_dir():
        sys.exit("Set TFREGRESS_DATA_DIR to the folder that docs/benchmarks.md describes.")
    for suite in sys.argv[1:] or SUITES:
        table, marker = markdown(suite, run_suite(suite)), f"<!-- {suite} -->\n"
        before, _, after = PAGE.read_text(encoding="utf-8").split(marker)
        PAGE.write_text(marker.join([before, f"\n{table}\n", after]), encoding="utf-8")
    draw_chart(PAGE.read_text(encoding="utf-8"))
