"""One fit against the fastest peer that reaches the same objective."""

import contextlib
import functools
import signal
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import sparse, special
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import OneHotEncoder

from tfregress import LinearClassifier, LinearRegressor

from .harness import Row, Timing, alternate, duration, extra_memory, megabytes, timed, versus

_SAME_OBJECTIVE = 1e-6
_TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10]
_LONGEST_TRY = 90.0

#: Fits by name, each of which takes a tolerance.
Peers: TypeAlias = Mapping[str, Callable[[float], Any]]
Objective: TypeAlias = Callable[[Any], float]


@dataclass(frozen=True)
class Contest:
    """A job. The penalty is on the raw coefficients, so that every side has one objective."""

    X: Any
    y: np.ndarray
    alpha: float
    l1_ratio: float = 0.0

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1 if self.y.dtype.kind == "i" else 0

    @functools.cached_property
    def matrix(self) -> Any:
        """What scikit-learn is given. Its one-hot encoding is not timed."""
        if isinstance(self.X, pd.DataFrame) and self.X.dtypes.iloc[0] == "category":
            return OneHotEncoder().fit_transform(self.X)
        return self.X

    def ours(self) -> Any:
        kind = LinearClassifier if self.classes else LinearRegressor
        return kind(alpha=self.alpha, l1_ratio=self.l1_ratio, standardize=False).fit(self.X, self.y)

    def objective(self, model: Any) -> float:
        coef, y = np.atleast_2d(model.coef_).astype(np.float64), self.y
        logits = np.asarray(self.matrix @ coef.T) + model.intercept_
        if self.classes > 2:
            losses = special.logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
        elif self.classes:
            losses = np.logaddexp(0, logits[:, 0] * (1 - 2 * y))
        else:
            losses = (logits[:, 0] - y) ** 2 / 2
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) / 2 * np.sum(coef**2)
        return float(losses.mean() + self.alpha * penalty)

    def peers(self) -> dict[str, Callable[[float], Any]]:
        """Each takes a tolerance. `sag`, `saga` and `liblinear` cannot be cut short, so are out."""
        rows, columns = self.matrix.shape
        strength, peers = self.alpha * rows, {}

        def fit(kind: Any, **settings: Any) -> Callable[[float], Any]:
            return lambda tol: kind(tol=tol, **settings).fit(self.matrix, self.y)

        narrow = columns * max(self.classes - 1, 1) <= 5000
        if self.classes and not self.l1_ratio:
            for solver in ["newton-cholesky"] * narrow + ["newton-cg", "lbfgs"]:
                inverse = 1 / strength if strength else np.inf
                peers[solver] = fit(LogisticRegression, C=inverse, solver=solver, max_iter=10**5)
        elif not self.classes and self.l1_ratio:
            settings = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "max_iter": 10**5}
            peers["ElasticNet"] = fit(ElasticNet, precompute=rows > columns, **settings)
        elif not self.classes:
            for solver in ["cholesky"] * (not sparse.issparse(self.matrix)) + ["lsqr", "sparse_cg"]:
                peers[f"Ridge, {solver}"] = fit(Ridge, alpha=strength, solver=solver)
            if not self.alpha:
                peers["LinearRegression"] = fit(LinearRegression)
        if self.classes <= 2:
            for solver in ["auto"] * narrow + ["lbfgs"] * (not self.l1_ratio):
                peers[f"glum, {solver}"] = functools.partial(self._glum, solver)
        return peers

    def _glum(self, solver: str, tol: float) -> Any:
        return GeneralizedLinearRegressor(
            family="binomial" if self.classes else "normal",
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            solver=solver,
            gradient_tol=tol,
            max_iter=10**5,
        ).fit(self.X, self.y)

    def run(self, job: str, target: float | None = None) -> list[Row]:
        return race(job, self.ours, self.peers(), self.objective, target)


def race(
    job: str, fit: Callable[[], Any], peers: Peers, objective: Objective, target: float | None
) -> list[Row]:
    """Time a fit against the fastest of some peers that reaches its objective."""
    warnings.simplefilter("ignore")
    first = timed(fit)
    reached = objective(first.result)
    name, peer, trial = _fastest_peer(peers, objective, reached)
    rounds = 15 if trial.seconds < 0.05 else 5 if trial.seconds < 3 else 3
    contestants = {"ours": fit} | ({name: peer} if peer else {})
    ours, theirs, *_ = *alternate(contestants, rounds).values(), trial
    row = versus(job, ours.seconds, name, theirs.seconds, target)
    return [
        row
        | {
            "First call": duration(first.seconds),
            "Objective": f"{reached:.9g}",
            "Peer's objective": f"{objective(theirs.result):.9g}" if peer else "",
            "Extra memory": megabytes(extra_memory(fit)),
        }
    ]


def _fastest_peer(
    peers: Peers, objective: Objective, goal: float
) -> tuple[str, Callable[[], Any] | None, Timing]:
    """Give each peer the loosest tolerance at which it arrives, and keep the fastest."""
    best: tuple[str, Callable[[], Any] | None, Timing]
    best = "none arrives in this time", None, Timing(_LONGEST_TRY, None)
    for name, peer in peers.items():
        with contextlib.suppress(TimeoutError, ValueError, np.linalg.LinAlgError):
            for tolerance in _TOLERANCES:
                attempt = functools.partial(peer, tolerance)
                with _deadline(1.2 * best[2].seconds + 2):
                    trial = timed(attempt)
                if trial.seconds < 3:  # Imports or cold memory must not rule a peer out.
                    trials = trial, timed(attempt), timed(attempt)
                    trial = min(trials, key=lambda timing: timing.seconds)
                if objective(trial.result) <= goal * (1 + _SAME_OBJECTIVE):
                    best = min(best, (name, attempt, trial), key=lambda entry: entry[2].seconds)
                    break
                if trial.seconds > best[2].seconds:
                    break
    return best


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
