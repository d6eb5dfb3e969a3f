"""Fits of many shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from .contest import Contest
from .harness import DATA
from .problems import scaled, table, words


def shaped(
    rows: int,
    columns: int,
    classes: int,
    layout: Callable[[np.ndarray], Any] = np.asarray,
    alpha: float | None = None,
    l1_ratio: float = 0.0,
) -> Contest:
    X, y = table(rows, columns, classes, seed=7, useful=30 if l1_ratio else None)
    return Contest(layout(X), y, 1 / rows if alpha is None else alpha, l1_ratio)


def rare_positives() -> Contest:
    X, score = table(10**6, 50, seed=7)
    return Contest(X, (score > np.quantile(score, 0.999)).astype(np.int64), 1e-6)


def rare_columns() -> Contest:
    X, score = table(500_000, 100, seed=7, useful=20)
    rng = np.random.default_rng(7)
    X[:, 40:] = rng.random((len(X), 60)) < np.geomspace(2e-5, 1e-2, 60)
    return Contest(X, (score + X[:, 40:] @ rng.normal(0, 2, 60) > 0).astype(np.int64), 2e-6)


def spam() -> Contest:
    arrays = scipy.io.loadmat(DATA / "course" / "spamTrain.mat")
    return Contest(arrays["X"].astype(np.float64), arrays["y"][:, 0].astype(np.int64), 1 / 4000)


def counted(rows: int, columns: int, layout: Callable[[Any], Any] = sparse.csr_matrix) -> Contest:
    X, y = words(rows, columns)
    return Contest(layout(X), y, 1 / rows)


_CONTESTS: dict[str, Callable[[], Contest]] = {
    "ridge, 10,000,000 x 1": lambda: shaped(10**7, 1, 0),
    "ridge, 10,000,000 x 20": lambda: shaped(10**7, 20, 0),
    "ridge, 10,000 x 30": lambda: shaped(10**4, 30, 0),
    "ridge, 100,000 x 1,000": lambda: shaped(10**5, 1000, 0),
    "ridge, 20,000 x 5,000": lambda: shaped(20_000, 5000, 0, alpha=0.01),
    "ridge, 500 x 5,000": lambda: shaped(500, 5000, 0, alpha=0.1),
    "ridge, 3,000 x 5,000": lambda: shaped(3000, 5000, 0, alpha=0.1),
    "ridge, 2,000,000 x 60, Fortran order": lambda: shaped(2 * 10**6, 60, 0, np.asfortranarray),
    "ridge, 2,000,000 x 60, float32": lambda: shaped(2 * 10**6, 60, 0, np.float32),
    "lasso, 50,000 x 1,000": lambda: shaped(50_000, 1000, 0, scaled, 0.005, 1),
    "lasso, 1,000 x 5,000": lambda: shaped(1000, 5000, 0, scaled, 0.03, 1),
    "logistic, 10,000 x 30": lambda: shaped(10**4, 30, 2),
    "logistic, 10,000,000 x 1": lambda: shaped(10**7, 1, 2),
    "logistic, 1,000,000 x 20": lambda: shaped(10**6, 20, 2),
    "logistic, 10,000,000 x 20": lambda: shaped(10**7, 20, 2),
    "logistic, 500,000 x 60, no penalty": lambda: shaped(500_000, 60, 2, alpha=0),
    "logistic, 500,000 x 60, DataFrame": lambda: shaped(500_000, 60, 2, pd.DataFrame),
    "logistic, 1,000,000 x 60, float32": lambda: shaped(10**6, 60, 2, np.float32),
    "logistic, 1,000,000 x 60, scaled": lambda: shaped(10**6, 60, 2, scaled),
    "logistic, 1,000,000 x 50, 1 positive in 1,000": rare_positives,
    "logistic, 500,000 x 100, rare binary columns": rare_columns,
    "logistic, 50,000 x 1,000": lambda: shaped(50_000, 1000, 2),
    "logistic, 20,000 x 5,000, scaled": lambda: shaped(20_000, 5000, 2, scaled, 1e-3),
    "logistic, 1,000 x 5,000": lambda: shaped(1000, 5000, 2),
    "logistic, spamTrain.mat": spam,
    "logistic, 30,000 x 1,000 word counts": lambda: counted(30_000, 1000, sparse.csr_array.toarray),
    "logistic, 200,000 x 50,000 word counts, sparse": lambda: counted(200_000, 50_000),
    "logistic with L1, 200,000 x 200": lambda: shaped(200_000, 200, 2, scaled, 1e-3, 1),
    "softmax, 500,000 x 20, 3 classes": lambda: shaped(500_000, 20, 3),
    "softmax, 100,000 x 50, 10 classes": lambda: shaped(10**5, 50, 10),
    "softmax, 50,000 x 40, 100 classes, scaled": lambda: shaped(50_000, 40, 100, scaled),
}

JOBS = dict.fromkeys(_CONTESTS, lambda job: _CONTESTS[job]().run(job, 0.9))
