"""Run the benchmarks, and rewrite their tables, mean and chart in docs/benchmarks.md.

python -m benchmarks [SUITE ...]
python -m benchmarks SUITE:TEXT    only the jobs whose names have that text
python -m benchmarks quick         some jobs of every suite. It prints them, and rewrites nothing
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
#: Each suite, in the page's order, with a text from the name of each job that `quick` runs.
SUITES = {
    "accuracy": ["NIST"],
    "training_loop": ["5,000 x 400"],
    "networks": ["an embedding"],
    "gpu": ["against Keras"],
    "estimators": ["ridge"],
    "conditioning": [
        "squares, 1,000,000 x 100, correlated",
        "squares, 60,000 x 900, condition 1e6",
    ],
    "cliffs": ["least squares"],
    "generators": ["logistic, heavy tails"],
    "real": ["ames", "Poisson", "telco"],
    "paths": ["logistic lasso, 5 folds, 1,000 x"],
    "small": ["least squares, 100 x", "logistic, 1,000 x"],
    "cores": ["least squares"],
    "families": ["Poisson"],
    "fixed_effects": ["20,000 firms"],
    "auto": ["held-back"],
    "splines": ["500 rows"],
    "sweep": ["ridge, 500 x", "logistic, 1,000,000 x 20", "spamTrain"],
    "calls": ["arrays", "frames"],
    "commands": ["200 x 30"],
    "alone": ["`load`"],
    "scale": ["in memory"],
}
_SWEEP_TARGET = 4
_ONE_JOB = (
    "import importlib, json, sys; _, suite, job = sys.argv; "
    "print(json.dumps(importlib.import_module(suite).JOBS[job](job)))"
)


def chosen_jobs(suite: str, text: str) -> list[str]:
    jobs = [job for job in importlib.import_module(f"benchmarks.{suite}").JOBS if text in job]
    return jobs or sys.exit(f"No job of {suite} has {text!r} in its name.")


def run_jobs(suite: str, text: str) -> list[Row]:
    """Give each job a new process and a scratch folder, so that its first call is a true first."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TFREGRESS_DATA_DIR": str(DATA)}
    for name in {"BENCH_PEERS", "ADELIE_PYTHON"} & environment.keys():
        environment[name] = str(Path(environment[name]).absolute())
    rows = []
    for job in chosen_jobs(suite, text):
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-c", _ONE_JOB, f"benchmarks.{suite}", job]
            output = process(command, cwd=scratch, env=environment).output
        for row in json.loads(output.splitlines()[-1]):
            print(*row.values(), sep=" | ", file=sys.stderr)
            rows.append(row)
    return rows


def _table(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown(suite: str, rows: list[Row]) -> str:
    table = _table(rows)
    if suite != "sweep":
        return table
    ratios = [bar.ratio for bar in speed_ups(rows)]
    mean = statistics.geometric_mean(ratios)
    return (
        f"{table}\nOver all {len(ratios)} fits, the geometric mean is {mean:.2f}x (target: "
        f"{_SWEEP_TARGET}x{', **missed**' * (mean < _SWEEP_TARGET)}). The peer is faster in "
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


def merged(old: list[Row], new: list[Row]) -> list[Row]:
    """Replace the rows whose first cell a new row has, and add the other new rows at the end."""

    def by_name(rows: list[Row]) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in rows:
            groups.setdefault(next(iter(row.values())), []).append(row)
        return groups

    return [row for group in (by_name(old) | by_name(new)).values() for row in group]


def rewrite(suite: str, text: str = "") -> None:
    rows = run_jobs(suite, text)
    old = read_table(PAGE.read_text(encoding="utf-8"), suite) if text else []
    write_table(suite, merged(old, rows))


def quick() -> None:
    for suite, texts in SUITES.items():
        rows = [row for text in texts for row in run_jobs(suite, text)]
        print(f"\n## {suite}\n\n{_table(rows)}", flush=True)


def redraw() -> None:
    page = PAGE.read_text(encoding="utf-8")
    tables = {suite: read_table(page, suite) for suite in SUITES}
    write_table("sweep", tables["sweep"])
    draw_chart(tables).savefig(PAGE.with_suffix(".png"))


def _marker(suite: str) -> str:
    return f"<!-- {suite} -->\n"


def main(arguments: list[str]) -> None:
    if arguments == ["--redraw"]:
        return redraw()
    if not (DATA / "nist").is_dir():
        sys.exit("Set TFREGRESS_DATA_DIR to the folder that docs/benchmarks.md describes.")
    if arguments == ["quick"]:
        return quick()
    choices = [argument.split(":", 1) for argument in arguments or SUITES]
    if unknown := [suite for suite, *_ in choices if suite not in SUITES]:
        sys.exit(f"There is no suite {unknown[0]!r}. They are {', '.join(SUITES)}.")
    for choice in choices:
        rewrite(*choice)
    return redraw()


if __name__ == "__main__":
    main(sys.argv[1:])
