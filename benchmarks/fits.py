"""The suites that are lists of exact fits. Each job makes a `Contest`, which is then raced."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from . import problems
from .contest import Contest, FrameContest
from .harness import DATA, Jobs
from .problems import categories, mnist, scaled, table, with_target, words
from .race import Peers, race
from .results import Record
from .tables import Table


def racing(
    contests: Mapping[str, Callable[[], Contest]], peers: Callable[[Contest], Peers] = Contest.peers
) -> Jobs:
    """Make a suite. A job's data are made only when it runs."""

    def run(job: str) -> list[Record]:
        contest = contests[job]()
        return race(job, contest.ours, peers(contest), contest.objective)

    return dict.fromkeys(contests, run)


def digits() -> Contest:
    pixels, labels = mnist()
    return Contest(pixels / 255, labels.astype(np.int64), 1e-4)


def real(
    source: str, target: str, unused: tuple[str, ...] = (), family: str = "gaussian"
) -> Contest:
    """Fill the gaps and scale the numbers, as the peers need, and use scikit-learn's penalty."""
    X, y = Table(source, target, unused).read()
    numbers = X.select_dtypes("number")
    filled = numbers.fillna(numbers.mean()).to_numpy(np.float64, copy=True)
    frame = pd.DataFrame(scaled(filled), columns=numbers.columns)
    frame = frame.join(X.select_dtypes("str").fillna("missing").astype("category"))
    values = y.to_numpy(np.float64) if pd.api.types.is_numeric_dtype(y) else pd.factorize(y)[0]
    return FrameContest(frame, values, 1 / len(y), family=family)


def generated(
    make: Callable[[int, int], np.ndarray], rows: int, columns: int, classes: int, alpha: float
) -> Contest:
    return Contest(*with_target(make(rows, columns), classes), alpha)


def small(rows: int, columns: int, classes: int, alpha: float, l1_ratio: float) -> Contest:
    X, y = table(rows, columns, classes)
    return Contest(scaled(X) if l1_ratio else X, y, alpha, l1_ratio)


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


ESTIMATORS = racing(
    {
        "least squares, 1,000,000 x 100": lambda: Contest(*table(10**6, 100), 0),
        "ridge, 1,000,000 x 100": lambda: Contest(*table(10**6, 100), 1e-3),
        "logistic, 1,000,000 x 100": lambda: Contest(*table(10**6, 100, 2), 1e-6),
        "softmax, MNIST": digits,
        "logistic, 500,000 rows, 20,000 levels": lambda: Contest(
            *categories(500_000, 10, 2000), 2e-6
        ),
    }
)

REAL = racing(
    {
        "ridge, price in `ames`": lambda: real("ames", "price"),
        "ridge, value in `california`": lambda: real("california", "median_house_value"),
        "gamma, price in `diamonds`": lambda: real("diamonds", "price", family="gamma"),
        "Poisson, claims in `car_claims`": lambda: real(
            "car_claims", "numclaims", ("clm", "claimcst0"), "poisson"
        ),
        "Tweedie, cost in `car_claims`": lambda: real(
            "car_claims", "claimcst0", ("clm", "numclaims"), "tweedie:1.5"
        ),
        "logistic, income in `adult`": lambda: real("adult", "income"),
        "logistic, churn in `telco`": lambda: real("telco", "Churn"),
        "logistic, bad loans in `lending`": lambda: real("lending", "Class"),
        "softmax, cut in `diamonds`": lambda: real("diamonds", "cut"),
        "softmax, relationship in `adult`": lambda: real("adult", "relationship"),
    }
)

SWEEP = racing(
    {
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
        "logistic, 30,000 x 1,000 word counts": lambda: counted(
            30_000, 1000, sparse.csr_array.toarray
        ),
        "logistic, 200,000 x 50,000 word counts, sparse": lambda: counted(200_000, 50_000),
        "logistic with L1, 200,000 x 200": lambda: shaped(200_000, 200, 2, scaled, 1e-3, 1),
        "softmax, 500,000 x 20, 3 classes": lambda: shaped(500_000, 20, 3),
        "softmax, 100,000 x 50, 10 classes": lambda: shaped(10**5, 50, 10),
        "softmax, 50,000 x 40, 100 classes, scaled": lambda: shaped(50_000, 40, 100, scaled),
    }
)

CONDITIONING = racing(
    {
        f"{model}, {rows:,} x {columns}, {name}": partial(
            generated, make, rows, columns, classes, 0
        )
        for model, classes in [("least squares", 0), ("logistic", 2)]
        for rows, columns in [(10**6, 100), (60_000, 900)]
        for name, make in [
            ("correlated", problems.correlated),
            ("condition 100", partial(problems.conditioned, condition=100)),
            ("condition 1e6", partial(problems.conditioned, condition=1e6)),
        ]
    }
)

GENERATORS = racing(
    {
        f"{model}, {name}": partial(generated, make, 300_000, 80, classes, 1 / 300_000)
        for model, classes in [("ridge", 0), ("logistic", 2)]
        for name, make in [
            ("five factors", problems.factors),
            ("heavy tails", problems.heavy_tails),
            ("random walks", problems.random_walks),
            ("yes-or-no answers", problems.answers),
        ]
    }
)

SMALL = racing(
    {
        f"{model}, {rows:,} x {columns}": partial(small, rows, columns, classes, alpha, l1_ratio)
        for rows, columns in [(100, 4), (1000, 10), (10_000, 30)]
        for model, classes, alpha, l1_ratio in [
            ("least squares", 0, 0, 0),
            ("lasso", 0, 0.01, 1),
            ("logistic", 2, 1 / rows, 0),
            ("softmax", 3, 1 / rows, 0),
        ]
    },
    peers=Contest.scikit_learn,
)
