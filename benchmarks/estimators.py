"""The exact solvers on the headline jobs."""

import numpy as np
from glum import GeneralizedLinearRegressorCV
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

from tfregress import LinearRegressor
from tfregress.rows.source import Source
from tfregress.rows.splits import fold_numbers

from .contest import Contest
from .harness import Row, alternate, duration, extra_memory, megabytes, timed, versus
from .problems import categories, mnist, table


def softmax(job: str) -> list[Row]:
    pixels, labels = mnist()
    return Contest(pixels / 255, labels.astype(np.int64), 1e-4).run(job, 4)


def lasso_path(job: str) -> list[Row]:
    """The peers get the same 100 penalties and the same folds, and scale only once."""
    X, y = table(100_000, 200, useful=20)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def ours() -> LinearRegressor:
        return LinearRegressor(alpha="cv", l1_ratio=1).fit(X, y)

    first = timed(ours)
    alphas = first.result.cv_results_.index.to_numpy()
    folds = PredefinedSplit(fold_numbers(Source.of(X, y), 5, 0, 0))
    peers = {
        "LassoCV": LassoCV(alphas=alphas, cv=folds, precompute=True),
        "LassoCV, 2 jobs": LassoCV(alphas=alphas, cv=folds, precompute=True, n_jobs=2),
        "glum": GeneralizedLinearRegressorCV(l1_ratio=1, alphas=alphas, cv=folds),
    }
    trials = {name: timed(lambda peer=peer: peer.fit(X, y)).seconds for name, peer in peers.items()}  # type: ignore[misc]
    name = min(trials, key=trials.__getitem__)
    mine, theirs = alternate({"ours": ours, name: lambda: peers[name].fit(X, y)}, 5).values()
    reached = [Contest(X, y, run.result.alpha_, 1).objective(run.result) for run in (mine, theirs)]
    return [
        versus(job, mine.seconds, name, theirs.seconds, 2)
        | {
            "First call": duration(first.seconds),
            "Objective": f"{reached[0]:.9g}",
            "Peer's objective": f"{reached[1]:.9g}",
            "Extra memory": megabytes(extra_memory(ours)),
        }
    ]


JOBS = {
    "least squares, 1,000,000 x 100": lambda job: Contest(*table(10**6, 100), 0).run(job, 2),
    "ridge, 1,000,000 x 100": lambda job: Contest(*table(10**6, 100), 1e-3).run(job, 2),
    "logistic, 1,000,000 x 100": lambda job: Contest(*table(10**6, 100, 2), 1e-6).run(job, 4),
    "softmax, MNIST": softmax,
    "lasso path, 5 folds, 100,000 x 200": lasso_path,
    "logistic, 500,000 rows, 20,000 levels": lambda job: Contest(
        *categories(500_000, 10, 2000), 2e-6
    ).run(job, 1),
    "least squares, 100 x 4": lambda job: Contest(*table(100, 4), 0).run(job),
    "logistic, 100 x 4": lambda job: Contest(*table(100, 4, 2), 0.01).run(job),
    "softmax, 100 x 4": lambda job: Contest(*table(100, 4, 3), 0.01).run(job),
}
