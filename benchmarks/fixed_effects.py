"""Least squares with 20,000 effects and clustered errors, against fixest and pyfixest.

R is found as `Rscript` on PATH. pyfixest may live in a folder of its own, named by
PYFIXEST_PATH. Each peer runs in its own process, with its data in memory, on all cores.
"""

import os
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pandas as pd

from tfregress import LinearRegressor

from .harness import CORES, process, timed
from .problems import table
from .results import Record, versus

ROWS = 10**6
FIRMS = 20_000
NUMBERS = 8
ROUNDS = 5

# Each script prints its median seconds, and the first coefficient with its error. Like
# statsmodels, they are told to count the effects among the coefficients.
FIXEST = """
library(fixest)
given <- commandArgs(TRUE)
setFixest_nthreads(as.integer(given[3]))
names <- strsplit(given[2], ",")[[1]]
cells <- readBin("panel.bin", "double", file.size("panel.bin") / 8)
panel <- as.data.frame(matrix(cells, ncol = length(names), byrow = TRUE))
colnames(panel) <- names
for (name in c("firm", "year")) panel[[name]] <- as.integer(panel[[name]])
seconds <- sapply(1:6, function(round) system.time(
  fit <<- feols(as.formula(given[1]), panel, cluster = ~firm, ssc = ssc(fixef.K = "full"))
)[["elapsed"]])
cat(sprintf("%.17g", c(median(seconds[-1]), coef(fit)[1], se(fit)[1])))
"""
PYFIXEST = """
import statistics, sys, time, numpy, pandas, pyfixest
names = sys.argv[2].split(",")
panel = pandas.DataFrame(numpy.fromfile("panel.bin").reshape(-1, len(names)), columns=names)
panel, seconds = panel.astype({"firm": int, "year": int}), []
for _ in range(6):
    started = time.perf_counter()
    fit = pyfixest.feols(sys.argv[1], panel, {"CRV1": "firm"}, ssc=pyfixest.ssc(k_fixef="full"))
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds[1:]), fit.coef().iloc[0], fit.se().iloc[0])
"""


def firms() -> pd.DataFrame:
    """Make numbers that are correlated with the firms' effects, and 20 years."""
    X, y = table(ROWS, NUMBERS)
    rng = np.random.default_rng(2)
    firm, year = rng.integers(0, FIRMS, ROWS), rng.integers(0, 20, ROWS)
    effect = rng.normal(size=FIRMS)[firm]
    frame = pd.DataFrame(X + np.outer(effect, X.std(axis=0) / 2)).add_prefix("x")
    return frame.assign(firm=firm, year=year, y=y + effect + year / 10)


def peer(name: str, arguments: list[object]) -> list[float] | None:
    """Return a peer's seconds, coefficient and error, or `None` if it is not installed."""
    paths = os.environ | {"PYTHONPATH": os.environ.get("PYFIXEST_PATH", "")}
    if name == "fixest":
        start = [shutil.which("Rscript"), "-e"]
        script = FIXEST
        probe = "library(fixest)"
    else:
        start = [sys.executable, "-c"]
        script = PYFIXEST
        probe = "import pyfixest"
    if not start[0]:
        return None
    try:
        process([*start, probe], env=paths)
    except subprocess.SubprocessError:
        return None
    return list(map(float, process([*start, script, *arguments], env=paths).output.split()[-3:]))


def contest(job: str, effects: list[str]) -> list[Record]:
    panel = firms()
    panel.to_numpy(float).tofile("panel.bin")
    numbers = list(panel.columns[:NUMBERS])
    X = panel[numbers + effects].astype(dict.fromkeys(effects, "category"))
    X["cluster"] = panel["firm"]
    first, *runs = (
        timed(lambda: LinearRegressor(cluster="cluster").fit(X, panel["y"]))
        for _ in range(ROUNDS + 1)
    )
    seconds = statistics.median(run.seconds for run in runs)
    ours = first.result.summary().loc["x0", ["coef", "std_err"]].to_numpy()
    formula = f"y ~ {' + '.join(numbers)} | {' + '.join(effects)}"
    records = []
    for name in ("fixest", "pyfixest"):
        record = versus(job, seconds, name, None) | {"first_call_seconds": first.seconds}
        found = peer(name, [formula, ",".join(panel), CORES])
        if found:
            record["peer_seconds"] = found[0]
            # That of the first coefficient or of its error, whichever is larger.
            record["relative_difference"] = np.abs(ours / found[1:] - 1).max()
        records.append(record)
    return records


JOBS = {
    "1,000,000 x 8, 20,000 firms, clustered": lambda job: contest(job, ["firm"]),
    "the same with 20 years": lambda job: contest(job, ["firm", "year"]),
}
