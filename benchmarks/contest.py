"""A fit with one penalty: its objective, and the peers that can minimise it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import sparse, special
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    Ridge,
    TweedieRegressor,
)
from sklearn.metrics import mean_tweedie_deviance
from sklearn.preprocessing import OneHotEncoder

from tfregress import LinearClassifier, LinearRegressor

from .outside import forked, lasso_peers
from .race import Peer, local

_POWERS = {"poisson": 1, "tweedie:1.5": 1.5, "gamma": 2}
_UNLIMITED = 10**5


@dataclass(frozen=True)
class Contest:
    """A job. The penalty is on the raw coefficients, so that every side has one objective."""

    X: Any
    y: np.ndarray
    alpha: float
    l1_ratio: float = 0.0
    family: str = "gaussian"

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1 if self.y.dtype.kind == "i" else 0

    @functools.cached_property
    def matrix(self) -> Any:
        if isinstance(self.X, pd.DataFrame) and self.X.dtypes.iloc[0] == "category":
            return OneHotEncoder().fit_transform(self.X)
        return self.X

    def numbers(self) -> Any:
        """Return what a peer that cannot read categories is given, within its time."""
        return self.matrix

    def ours(self) -> Any:
        settings = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "standardize": False}
        if self.y.dtype.kind == "i":
            return LinearClassifier(**settings).fit(self.X, self.y)
        return LinearRegressor(family=self.family, **settings).fit(self.X, self.y)

    def objective(self, model: Any) -> float:
        coef = np.atleast_2d(model.coef_).astype(np.float64)
        y = self.y
        logits = np.asarray(self.matrix @ coef.T) + model.intercept_
        if self.classes > 2:
            losses = special.logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
        elif self.classes:
            losses = np.logaddexp(0, logits[:, 0] * (1 - 2 * y))
        elif self.family in _POWERS:
            power = _POWERS[self.family]
            losses = mean_tweedie_deviance(y, np.exp(logits[:, 0]), power=power) / 2
        else:
            losses = (logits[:, 0] - y) ** 2 / 2
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) / 2 * np.sum(coef**2)
        return float(np.mean(losses) + self.alpha * penalty)

    def peers(self) -> dict[str, Peer]:
        return self.scikit_learn() | self._glum() | self._lassos()

    def scikit_learn(self) -> dict[str, Peer]:
        """List its solvers, but for the stochastic ones. Each takes a tolerance."""
        if self.classes:
            return self._logistic_regressions()
        rows, columns = self.matrix.shape
        if self.family in _POWERS:
            power = _POWERS[self.family]
            settings = {"power": power, "link": "log", "alpha": self.alpha, "max_iter": _UNLIMITED}
            return {
                solver: local(self._fit(TweedieRegressor, solver=solver, **settings))
                for solver in ("newton-cholesky", "lbfgs")
            }
        if self.l1_ratio:
            settings = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "max_iter": _UNLIMITED}
            return {
                "ElasticNet": local(self._fit(ElasticNet, precompute=rows > columns, **settings))
            }
        solvers = ["lsqr", "sparse_cg"]
        if not sparse.issparse(self.matrix):
            solvers.insert(0, "cholesky")
        peers = {
            f"Ridge, {solver}": local(self._fit(Ridge, alpha=self.alpha * rows, solver=solver))
            for solver in solvers
        }
        if not self.alpha:
            peers["LinearRegression"] = forked(self._fit(LinearRegression))
        return peers

    def _logistic_regressions(self) -> dict[str, Peer]:
        rows, columns = self.matrix.shape
        inverse = 1 / (self.alpha * rows) if self.alpha else np.inf
        peers = {}
        fit = functools.partial(
            self._fit, LogisticRegression, l1_ratio=self.l1_ratio, max_iter=_UNLIMITED
        )
        if not self.l1_ratio:
            solvers = ["newton-cg", "lbfgs"]
            if self._narrow:
                solvers.insert(0, "newton-cholesky")
            for solver in solvers:
                peers[solver] = local(fit(C=inverse, solver=solver))
        if self.classes == 2:
            # liblinear penalises the intercept too. A large constant column makes that negligible.
            settings = {"solver": "liblinear", "C": min(inverse, 1e10), "intercept_scaling": 10}
            peers["liblinear"] = forked(fit(**settings))
            if columns > rows and not self.l1_ratio:
                peers["liblinear, dual"] = forked(fit(dual=True, **settings))
        return peers

    def _glum(self) -> dict[str, Peer]:
        if self.classes > 2:
            return {}
        family = "binomial" if self.classes else self.family.replace(":1.5", " (1.5)")
        settings = {"family": family, "alpha": self.alpha, "l1_ratio": self.l1_ratio}

        def fit(solver: str, tolerance: float) -> Any:
            return GeneralizedLinearRegressor(
                solver=solver, gradient_tol=tolerance, max_iter=_UNLIMITED, **settings
            ).fit(self.X, self.y)

        solvers = []
        if self._narrow:
            solvers.append("auto")
        if not self.l1_ratio:
            solvers.append("lbfgs")
        return {
            f"glum, {solver}": local(functools.partial(fit, solver), also_serial=True)
            for solver in solvers
        }

    def _lassos(self) -> dict[str, Peer]:
        if self.l1_ratio < 1:
            return {}
        fit = self._fit(functools.partial(skglm_lasso, self.y), alpha=self.alpha)
        skglm = local(fit, prepare=skglm_compiler(self.X, self.y))
        return lasso_peers(self.X, self.y, np.array([self.alpha])) | {"skglm": skglm}

    @property
    def _narrow(self) -> bool:
        """Whether a peer's whole Hessian is worth a try."""
        return self.matrix.shape[1] * max(self.classes - 1, 1) <= 5000

    def _fit(self, kind: Any, **settings: Any) -> Callable[[float], Any]:
        return lambda tolerance: kind(tol=tolerance, **settings).fit(self.numbers(), self.y)


class FrameContest(Contest):
    """Every side starts from a frame, so scikit-learn's time includes `get_dummies`."""

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return self.numbers()

    def numbers(self) -> np.ndarray:
        return pd.get_dummies(self.X).to_numpy(np.float64)


def skglm_lasso(y: np.ndarray, **settings: Any) -> Any:
    """Return skglm's estimator for a target."""
    import skglm

    kind = skglm.SparseLogisticRegression if y.dtype.kind == "i" else skglm.Lasso
    return kind(max_iter=1000, **settings)


def skglm_compiler(X: np.ndarray, y: np.ndarray) -> Callable[[], object]:
    """Return a small fit that makes skglm compile its solver, once."""
    return functools.cache(lambda: skglm_lasso(y, alpha=1e-3).fit(X[:200, :20], y[:200]))
