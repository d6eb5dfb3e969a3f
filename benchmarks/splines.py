"""Formulas: smooth ones against mgcv's `bam`, and the others against statsmodels.

R is found as `Rscript` on PATH. It runs in its own process, with its data in memory.
"""

import functools
import os
import shutil
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import special

from tfregress import LinearClassifier, LinearRegressor

from .harness import CORES, Timing, alternate, process, timed
from .results import Record, versus

ROWS = 10**6
SCORED = 10**5
LEVELS = 60
ROUNDS = 3

#: The true curves on [0, 1]. The first three are those of Gu and Wahba (1991).
CURVES = [
    lambda x: 2 * np.sin(np.pi * x),
    lambda x: np.exp(2 * x),
    lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    lambda x: 2 * np.sin(4 * np.pi * x),
    lambda x: 4 * special.expit(20 * (x - 0.5)),
    lambda x: 6 * np.abs(x - 0.4),
    lambda x: 3 * x,
    lambda x: 0 * x,
]
NUMBERS = [f"x{i}" for i in range(len(CURVES))]

# Prints the seconds of a fit, and the RMS error of its linear predictor on the first rows.
_BAM = """
suppressMessages(library(mgcv))
given <- commandArgs(TRUE)
names <- strsplit(given[1], ",")[[1]]
cells <- readBin("rows.bin", "double", file.size("rows.bin") / 8)
rows <- as.data.frame(matrix(cells, ncol = length(names), byrow = TRUE))
colnames(rows) <- names
rows$level <- factor(rows$level)
fit_to <- function(rows) bam(
  as.formula(given[2]), get(given[3])(), rows, discrete = TRUE, nthreads = as.integer(given[4])
)
invisible(fit_to(head(rows, 5000)))
seconds <- system.time(fit <- fit_to(rows))[["elapsed"]]
scored <- head(rows, as.integer(given[5]))
cat(seconds, sqrt(mean((predict(fit, scored, discrete = FALSE) - scored$truth)^2)))
"""


def curves(family: str) -> pd.DataFrame:
    """Make uniform numbers, a category, their true linear predictor and a target."""
    rng = np.random.default_rng(0)
    numbers = rng.random((len(CURVES), ROWS))
    level = rng.integers(0, LEVELS, ROWS)
    truth = sum(curve(x) for curve, x in zip(CURVES, numbers, strict=True))
    truth += rng.normal(size=LEVELS)[level]
    truth = 1.5 * (truth - truth.mean()) / truth.std()
    if family == "binomial":
        y = (truth + rng.logistic(size=ROWS) > 0).astype(np.int64)
    else:
        y = truth + rng.normal(size=ROWS)
    return pd.DataFrame(numbers.T, columns=NUMBERS).assign(level=level, truth=truth, y=y)


def bam(columns: list[str], family: str, size: int, threads: int) -> Timing:
    """Fit the rows of `rows.bin` with splines of `size` functions each."""
    smooths = " + ".join(f"s({name}, bs='cr', k={size})" for name in NUMBERS)
    Path("bam.R").write_text(_BAM, encoding="utf-8")
    arguments = [",".join(columns), f"y ~ {smooths} + level", family, threads, SCORED]
    one_blas = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # mgcv has threads of its own.
    output = process(["Rscript", "bam.R", *arguments], env=one_blas).output
    return Timing(*map(float, output.split()))


def smooth(family: str, job: str) -> list[Record]:
    frame = curves(family)
    X = frame[[*NUMBERS, "level"]].astype({"level": "category"})
    formula = " + ".join(f"s({name})" for name in NUMBERS) + " + level"
    estimator = LinearClassifier if family == "binomial" else LinearRegressor
    first, *runs = (
        timed(lambda: estimator(formula=formula).fit(X, frame["y"])) for _ in range(ROUNDS + 1)
    )
    seconds = statistics.median(run.seconds for run in runs)
    errors = first.result.explain(X[:SCORED]).sum(axis=1) - frame["truth"][:SCORED]
    own = {"first_call_seconds": first.seconds, "rms_error": np.mean(errors**2) ** 0.5}
    if not shutil.which("Rscript"):
        return [versus(job, seconds, "bam", None) | own]
    frame.to_numpy(float).tofile("rows.bin")
    records = []
    for size in (20, 10):
        tries = [bam(list(frame), family, size, threads) for threads in {1, CORES}]
        best = min(tries, key=lambda run: run.seconds)
        record = versus(job, seconds, f"bam, k={size}", best.seconds)
        records.append(record | own | {"peer_rms_error": best.result})
    return records


def plain(size: int, job: str) -> list[Record]:
    """Time a formula of logarithms and interactions, as each side spells it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(0, 0.5, (size, 4)), columns=list("abcd"))
    X["group"] = rng.choice([f"group {i}" for i in range(10)], size)
    X["plan"] = rng.choice(["free", "basic", "team"], size)
    y = np.log(X["a"]) + X["b"] * X["c"] + X["d"] * (X["plan"] == "team") + rng.normal(size=size)
    terms = "b * c + d * group + group * plan"
    frame = X.assign(y=y)
    rounds = 15 if size < ROWS else ROUNDS
    fits = alternate(
        {
            "ours": lambda: LinearRegressor(formula=f"log(a) + {terms}").fit(X, y),
            "theirs": lambda: smf.ols(f"y ~ np.log(a) + {terms}", frame).fit(),
        },
        rounds,
    )
    ours, theirs = fits["ours"].result, fits["theirs"].result
    uses = alternate(
        {
            "predict": lambda: ours.predict(X),
            "explain": lambda: ours.explain(X),
            "theirs": lambda: theirs.predict(X),
        },
        rounds,
    )
    predicted = uses["theirs"]

    def record(
        call: str, mine: Timing, peer: str, peers: Timing, predictions: np.ndarray
    ) -> Record:
        gap = {"largest_difference": np.abs(predictions - predicted.result).max()}
        return versus(f"`{call}`, {job}", mine.seconds, f"statsmodels {peer}", peers.seconds) | gap

    predict, explain = uses["predict"], uses["explain"]
    return [
        record("fit", fits["ours"], "`ols`", fits["theirs"], predict.result),
        record("predict", predict, "`predict`", predicted, predict.result),
        record("explain", explain, "`predict`", predicted, explain.result.sum(axis=1)),
    ]


JOBS = {
    "Gaussian, 1,000,000 rows, 8 splines and 60 levels": functools.partial(smooth, "gaussian"),
    "logistic, 1,000,000 rows, 8 splines and 60 levels": functools.partial(smooth, "binomial"),
    "no smooths, 500 rows": functools.partial(plain, 500),
    "no smooths, 1,000,000 rows": functools.partial(plain, ROWS),
}
