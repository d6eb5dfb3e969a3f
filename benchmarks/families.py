"""Counts, amounts and quantiles, against glum and R's quantreg."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import special

from tfregress import LinearClassifier, LinearRegressor

from .harness import Row, alternate, duration, extra_memory, megabytes, process, timed, versus
from .problems import table
from .race import local, race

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
    rng, (numbers, _) = np.random.default_rng(0), table(rows, 8)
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


def glm(family: str, job: str) -> list[Row]:
    """Neither side has a penalty, and both are scored by glum's own mean deviance."""
    X, y = policies(family)
    classifies, name = family == "binomial", family.replace(":1.5", " (1.5)")

    def ours() -> Any:
        return (LinearClassifier(alpha=0) if classifies else LinearRegressor(family=family)).fit(
            X, y
        )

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
    return race(job, ours, peers, objective, 2)


def quantile(job: str) -> list[Row]:
    """R times only `rq.fit`, on a matrix that it has read. Our time includes standard errors."""
    X, y = table(ROWS, 8)

    def ours() -> LinearRegressor:
        return LinearRegressor(family=f"quantile:{_SHARE}").fit(X, y)

    first, (mine,) = timed(ours), alternate({"ours": ours}, 5).values()
    error = y - mine.result.predict(X)
    own = {
        "First call": duration(first.seconds),
        "Objective": f"{np.mean(error * (_SHARE - (error < 0))):.12g}",
        "Extra memory": megabytes(extra_memory(ours)),
    }
    if not shutil.which("Rscript"):
        row = {"Job": job, "tfregress": duration(mine.seconds)}
        return [
            row | {"Peer": f"quantreg, {method}", "Peer's time": "not measured"} | own
            for method in ("pfn", "fn")
        ]
    np.vstack([y, X.T]).tofile("rows.bin")
    Path("quantile.R").write_text(_QUANTREG, encoding="utf-8")
    lines = map(str.split, process(["Rscript", "quantile.R", ROWS, _SHARE]).output.splitlines())
    return [
        versus(f"{job}, {against}", mine.seconds, f"quantreg, {method}", float(seconds), target)
        | own
        | {"Peer's objective": f"{float(loss):.12g}"}
        for (method, against, target), (seconds, loss) in zip(
            [("pfn", "R's fastest", 1), ("fn", "R on all rows", 10)], lines, strict=True
        )
    ]


JOBS: dict[str, Callable[[str], list[Row]]] = {
    f"{title}, 1,000,000 rows, 8 numbers and 360 levels": functools.partial(glm, family)
    for title, family in [
        ("Poisson", "poisson"),
        ("gamma", "gamma"),
        ("Tweedie", "tweedie:1.5"),
        ("logistic", "binomial"),
    ]
} | {"quantile 0.9, 1,000,000 x 8": quantile}
