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
from tfregress.rows.threads import cores

from .harness import Row, duration, process, timed, versus
from .problems import table

ROWS, FIRMS, NUMBERS, ROUNDS = 10**6, 20_000, 8, 5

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
    (X, y), rng = table(ROWS, NUMBERS), np.random.default_rng(2)
    firm, year = rng.integers(0, FIRMS, ROWS), rng.integers(0, 20, ROWS)
    effect = rng.normal(size=FIRMS)[firm]
    frame = pd.DataFrame(X + np.outer(effect, X.std(axis=0) / 2)).add_prefix("x")
    return frame.assign(firm=firm, year=year, y=y + effect + year / 10)


def peer(name: str, arguments: list[object]) -> list[float] | None:
    """Return a peer's seconds, coefficient and error, or `None` if it is not installed."""
    paths = os.environ | {"PYTHONPATH": os.environ.get("PYFIXEST_PATH", "")}
    if name == "fixest":
        start, script, probe = [shutil.which("Rscript"), "-e"], FIXEST, "library(fixest)"
    else:
        start, script, probe = [sys.executable, "-c"], PYFIXEST, "import pyfixest"
    if not start[0]:
        return None
    try:
        process([*start, probe], env=paths)
    except subprocess.SubprocessError:
        return None
    return list(map(float, process([*start, script, *arguments], env=paths).output.split()[-3:]))


def contest(job: str, effects: list[str]) -> list[Row]:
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
    formula, rows = f"y ~ {' + '.join(numbers)} | {' + '.join(effects)}", []
    for name, target in [("fixest", 1), ("pyfixest", 2)]:
        row = {
            "Job": job,
            "tfregress": duration(seconds),
            "Peer": name,
            "Peer's time": "not measured",
        }
        if found := peer(name, [formula, ",".join(panel), cores()]):
            row = versus(job, seconds, name, found[0], target)
            row["Difference in estimate and error"] = f"{np.abs(ours / found[1:] - 1).max():.0e}"
        rows.append(row)
    return [row | {"First call": duration(first.seconds)} for row in rows]


JOBS = {
    "1,000,000 x 8, 20,000 firms, clustered": lambda job: contest(job, ["firm"]),
    "the same with 20 years": lambda job: contest(job, ["firm", "year"]),
}
