"""The lasso by five folds. All sides have the same penalties and folds, and no peer scales."""

import functools
import math
from typing import Any

import numpy as np
from glum import GeneralizedLinearRegressorCV
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

from tfregress import LinearClassifier, LinearRegressor

from .contest import Contest, skglm_compiler, skglm_lasso
from .harness import Timing, each, timed, turn
from .outside import Fitted, lasso_peers
from .problems import scaled, table
from .race import Peer, local, race
from .results import Record


def cross_validated(job: str, rows: int, columns: int, classes: int) -> list[Record]:
    X, y = table(rows, columns, classes, useful=20)
    X = scaled(X)
    kind = LinearClassifier if classes else LinearRegressor
    folds = np.random.default_rng(0).permutation(rows) % 5

    def ours() -> Any:
        return kind(alpha="cv", l1_ratio=1, folds=PredefinedSplit(folds)).fit(X, y)

    first = timed(ours)
    alphas = first.result.cv_results_.index.to_numpy()

    @functools.cache
    def optimum(alpha: float) -> float:
        contest = Contest(X, y, alpha, 1)
        return contest.objective(contest.ours())

    def objective(model: Any) -> float:
        """Divide by the optimum at the model's own penalty, which must be near our choice."""
        if not 2 / 3 < model.alpha_ / first.result.alpha_ < 3 / 2:
            return math.inf
        return Contest(X, y, model.alpha_, 1).objective(model) / optimum(model.alpha_)

    peers = _peers(X, y, alphas, folds)
    (record,) = race(job, ours, peers, objective, first)
    absent = [name for name in ("adelie", "glmnet") if name not in peers]
    if absent:
        record["absent_peers"] = absent
    return [record]


def _peers(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: np.ndarray) -> dict[str, Peer]:
    classifies = y.dtype.kind == "i"
    tall = X.shape[0] > X.shape[1]
    settings = {"alphas": alphas, "cv": PredefinedSplit(folds), "max_iter": 10**5}

    def lasso_cv(tolerance: float, threads: int) -> Timing:
        peer = LassoCV(tol=tolerance, precompute=tall, n_jobs=threads, **settings)
        return turn(lambda: peer.fit(X, y))

    def glum(tolerance: float) -> Any:
        family = "binomial" if classifies else "normal"
        peer = GeneralizedLinearRegressorCV(
            family=family, l1_ratio=1, gradient_tol=tolerance, **settings
        )
        return peer.fit(X, y)

    skglm = functools.partial(_skglm, X, y, alphas, folds)
    peers = {}
    if not classifies:
        peers["LassoCV"] = Peer(lasso_cv, also_serial=True)
    peers |= lasso_peers(X, y, alphas, folds)
    if tall:
        peers["glum"] = local(glum, also_serial=True)
    peers["skglm"] = local(skglm, prepare=skglm_compiler(X, y))
    return peers


def _skglm(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: np.ndarray, tolerance: float
) -> Fitted:
    """Follow the path from warm starts, without each fold and then on all rows."""

    def path(kept: np.ndarray) -> np.ndarray:
        rows, target = np.asfortranarray(X[kept]), y[kept]
        peer = skglm_lasso(y, tol=tolerance, warm_start=True)
        fits = (peer.set_params(alpha=alpha).fit(rows, target) for alpha in alphas)
        return np.column_stack([np.append(fit.intercept_, fit.coef_) for fit in fits])

    def losses(held: np.ndarray) -> np.ndarray:
        coef = path(~held)
        target = y[held, None]
        eta = coef[0] + X[held] @ coef[1:]
        each_row = (
            np.logaddexp(0, eta) - target * eta if y.dtype.kind == "i" else (eta - target) ** 2
        )
        return each_row.mean(axis=0)

    best = np.mean([losses(folds == fold) for fold in range(5)], axis=0).argmin()
    coef = path(np.ones(len(y), bool))[:, best]
    return Fitted(alphas[best], coef[0], coef[1:])


JOBS = each(
    cross_validated,
    {
        "lasso, 5 folds, 100,000 x 200": (100_000, 200, 0),
        "lasso, 5 folds, 1,000 x 10,000": (1000, 10_000, 0),
        "logistic lasso, 5 folds, 100,000 x 200": (100_000, 200, 2),
        "logistic lasso, 5 folds, 1,000 x 10,000": (1000, 10_000, 2),
    },
)
