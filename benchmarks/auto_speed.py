"""The time, peak memory and error of `formula="auto"` and of LightGBM, on large simulated tables.

Each side has a process of its own, which imports only its library and loads the table.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import metrics

from .harness import each, process, timed
from .results import Record, versus

_NEW_ROWS = 50_000
_QUANTILE = 0.9
_CLASSES = 8
#: A fit that takes longer is timed only once.
_SLOW_SECONDS = 8


def effects(X: np.ndarray, first: int = 0) -> np.ndarray:
    """Sum the effects of ten columns from `first` on: four curves, two slopes and two pairs."""
    a, b, c, d, e, f, g, h, i, j = X[:, first : first + 10].T
    curves = np.sin(2 * a) + 0.4 * b**2 + np.abs(c) + np.tanh(3 * d)
    slopes = 0.5 * e - 0.3 * f
    pairs = 0.6 * g * h + 0.8 * np.tanh(2 * i) * np.cos(j)
    return curves + slopes + pairs - 1.2


def _amounts(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    return effects(X) + rng.standard_normal(len(X))


def _two_classes(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    return (effects(X) + rng.logistic(size=len(X)) > 0).astype(np.int64)


def _many_classes(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    logits = np.column_stack([effects(X, first) for first in range(_CLASSES)])
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def _counts(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(0.5 + 0.4 * effects(X)) * rng.gamma(2, 0.5, len(X)))


def _uneven_amounts(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    return effects(X) + np.exp(0.3 * X[:, 4]) * rng.standard_normal(len(X))


def _pinball_loss(y: np.ndarray, predictions: np.ndarray) -> float:
    return metrics.mean_pinball_loss(y, predictions, alpha=_QUANTILE)


@dataclass(frozen=True)
class Task:
    target: Callable[[np.random.Generator, np.ndarray], np.ndarray]
    loss: Callable[[np.ndarray, np.ndarray], float]
    ours: dict[str, Any] = field(default_factory=dict)
    theirs: dict[str, Any] = field(default_factory=dict)

    @property
    def classify(self) -> bool:
        return self.loss is metrics.log_loss


_TASKS = {
    "least squares": Task(_amounts, metrics.root_mean_squared_error),
    "logistic": Task(_two_classes, metrics.log_loss),
    "eight classes": Task(_many_classes, metrics.log_loss),
    "negative binomial": Task(
        _counts,
        metrics.mean_poisson_deviance,
        {"family": "negative-binomial"},
        {"objective": "poisson"},
    ),
    "quantile 0.9": Task(
        _uneven_amounts,
        _pinball_loss,
        {"family": f"quantile:{_QUANTILE}"},
        {"objective": "quantile", "alpha": _QUANTILE},
    ),
}
_SHAPES = [
    ("least squares", 1_000_000, 20),
    ("logistic", 1_000_000, 20),
    ("least squares", 50_000, 200),
    ("logistic", 50_000, 200),
    ("eight classes", 50_000, 20),
    ("negative binomial", 200_000, 20),
    ("quantile 0.9", 100_000, 20),
]


def _model(side: str, task: Task) -> Any:
    if side == "LightGBM":
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if task.classify else LGBMRegressor)(verbose=-1, **task.theirs)
    from tfregress import LinearClassifier, LinearRegressor

    return (LinearClassifier if task.classify else LinearRegressor)(formula="auto", **task.ours)


def one_side(side: str, task: Task) -> Record:
    """Fit the table in this folder, and score the model on its last rows, which are new to it."""
    X, y = np.load("X.npy"), np.load("y.npy")
    model = _model(side, task)

    def fit() -> None:
        model.fit(X[:-_NEW_ROWS], y[:-_NEW_ROWS])

    runs = [timed(fit)]
    if runs[0].seconds < _SLOW_SECONDS:
        runs.append(timed(fit))
    best = min(runs, key=lambda run: run.seconds)
    predict = model.predict_proba if task.classify else model.predict
    error = task.loss(y[-_NEW_ROWS:], predict(X[-_NEW_ROWS:]))
    return {"seconds": best.seconds, "cpu_seconds": best.busy, "error": error}


def against_lightgbm(job: str, task: str, rows: int, columns: int) -> list[Record]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows + _NEW_ROWS, columns))
    np.save("X.npy", X)
    np.save("y.npy", _TASKS[task].target(rng, X))
    ours, theirs = (_in_a_process(side, task) for side in ("tfregress", "LightGBM"))
    record = versus(job, ours["seconds"], "LightGBM", theirs["seconds"])
    record |= {"group": "speed", "table_bytes": X[:rows].nbytes}
    return [record | ours | {f"peer_{name}": figure for name, figure in theirs.items()}]


def _in_a_process(side: str, task: str) -> Record:
    finished = process([sys.executable, "-m", __name__, side, task])
    return json.loads(finished.output.splitlines()[-1]) | {"peak_bytes": finished.peak_bytes}


JOBS = each(against_lightgbm, {"speed: {}, {:,} x {}".format(*shape): shape for shape in _SHAPES})

if __name__ == "__main__":
    print(json.dumps(one_side(sys.argv[1], _TASKS[sys.argv[2]])))
