"""Counts, amounts and quantiles, against glum and R's quantreg."""

import functools
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import special

from tfregress import LinearClassifier, LinearRegressor

from .harness import Jobs, alternate, extra_memory, process, timed
from .problems import table
from .race import local, race
from .results import Record, versus

ROWS = 10**6
_SHARE = 0.9
_QUANTREG = """
suppressMessages(library(quantreg))
arguments <- commandArgs(TRUE)
rows <- as.integer(arguments[1]); share <- as.numeric(arguments[2])
data <- matrix(readBin("rows.bin", "double", file.size("rows.bin") / 8), rows)
y <- data[, 1]; data[, 1] <- 1
set.seed(0)
for (method in c("pfn", "fn")) {
  seconds <- c()
  for (round in 1:(if (method == "fn") 3 else 5))
    seconds[round] <- system.time(fit <- rq.fit(data, y, share, method))[["elapsed"]]
  error <- y - data %*% fit$coefficients
  cat(median(seconds), sprintf("%.15g", mean(error * (share - (error < 0)))), "\\n")
}
"""


def policies(family: str, rows: int = ROWS) -> tuple[pd.DataFrame, np.ndarray]:
    """Make 8 numbers, categories of 10, 50 and 300 levels, and a target from the family."""
    rng = np.random.default_rng(0)
    numbers, _ = table(rows, 8)
    frame = pd.DataFrame(numbers, columns=[f"x{i}" for i in range(8)])
    eta = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0) @ rng.normal(0, 0.15, 8) - 1
    for levels in (10, 50, 300):
        shares = 1 / (10 + np.arange(levels))
        codes = rng.choice(levels, rows, p=shares / shares.sum())
        frame[f"c{levels}"] = pd.Categorical(codes)
        eta += rng.normal(0, 0.3, levels)[codes]
    draws = {
        "poisson": lambda: rng.poisson(np.exp(eta)).astype(np.float64),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "tweedie:1.5": lambda: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
        "binomial": lambda: (rng.random(rows) < special.expit(eta)).astype(np.int64),
    }
    return frame, draws[family]()


def glm(family: str, job: str) -> list[Record]:
    """Neither side has a penalty, and both are scored by glum's own mean deviance."""
    X, y = policies(family)
    classifies = family == "binomial"
    name = family.replace(":1.5", " (1.5)")

    def ours() -> Any:
        model = LinearClassifier(alpha=0) if classifies else LinearRegressor(family=family)
        return model.fit(X, y)

    def glum(solver: str, tol: float) -> Any:
        settings = {"link": "logit" if classifies else "log", "drop_first": True, "max_iter": 10**4}
        peer = GeneralizedLinearRegressor(family=name, solver=solver, gradient_tol=tol, **settings)
        return peer.fit(X, y)

    def objective(model: Any) -> float:
        mean = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
        distribution = GeneralizedLinearRegressor(family=name).family_instance
        return float(distribution.deviance(y.astype(np.float64), mean) / len(y))

    peers = {
        f"glum, {solver}": local(functools.partial(glum, solver), also_serial=True)
        for solver in ("auto", "lbfgs")
    }
    return race(job, ours, peers, objective)


def quantile(job: str) -> list[Record]:
    """R times only `rq.fit`, on a matrix that it has read. Our time includes standard errors."""
    X, y = table(ROWS, 8)

    def ours() -> LinearRegressor:
        return LinearRegressor(family=f"quantile:{_SHARE}").fit(X, y)

    first = timed(ours)
    mine = alternate({"ours": ours}, 5)["ours"]
    error = y - mine.result.predict(X)
    own = {
        "first_call_seconds": first.seconds,
        "objective": np.mean(error * (_SHARE - (error < 0))),
        "extra_bytes": extra_memory(ours),
    }
    peers = ["quantreg, pfn", "quantreg, fn"]
    if not shutil.which("Rscript"):
        return [versus(job, mine.seconds, peer, None) | own for peer in peers]
    np.vstack([y, X.T]).tofile("rows.bin")
    Path("quantile.R").write_text(_QUANTREG, encoding="utf-8")
    lines = map(str.split, process(["Rscript", "quantile.R", ROWS, _SHARE]).output.splitlines())
    return [
        versus(job, mine.seconds, peer, float(seconds)) | own | {"peer_objective": float(loss)}
        for peer, (seconds, loss) in zip(peers, lines, strict=True)
    ]


JOBS: Jobs = {
    f"{title}, 1,000,000 rows, 8 numbers and 360 levels": functools.partial(glm, family)
    for title, family in [
        ("Poisson", "poisson"),
        ("gamma", "gamma"),
        ("Tweedie", "tweedie:1.5"),
        ("logistic", "binomial"),
    ]
} | {"quantile 0.9, 1,000,000 x 8": quantile}
