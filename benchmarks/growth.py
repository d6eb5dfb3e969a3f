"""How our own time changes with the condition number, and with the number of threads."""

import functools
import warnings

from tfregress import LinearClassifier, LinearRegressor

from .harness import CORES, alternate, each
from .problems import conditioned, table, with_target
from .results import Record, versus

_CONDITIONS = ["1e1", "1e2", "1e3", "1e4", "1e6", "1e8", "1e10", "1e12"]
_THREADS = [2, 16]


def by_condition(job: str, classes: int, alpha: float) -> list[Record]:
    warnings.simplefilter("ignore")
    kind = LinearClassifier if classes else LinearRegressor
    fits = {}
    for condition in _CONDITIONS:
        X, y = with_target(conditioned(100_000, 100, float(condition)), classes)
        fits[f"{job}, {condition}"] = functools.partial(kind(alpha=alpha).fit, X, y)
    return [{"job": name, "seconds": run.seconds} for name, run in alternate(fits, 2).items()]


def by_threads(job: str, classes: int) -> list[Record]:
    """Race several threads against one. A count is measured only if there are as many cores."""
    X, y = table(2 * 10**6, 100, classes)
    kind = LinearClassifier if classes else LinearRegressor
    counts = [count for count in (1, *_THREADS) if count <= CORES]
    runs = alternate({str(n): functools.partial(kind(n_jobs=n).fit, X, y) for n in counts}, 5)
    seconds = {int(count): run.seconds for count, run in runs.items()}
    return [
        versus(f"{job}, {count} threads", seconds.get(count), "one thread", seconds[1])
        for count in _THREADS
    ]


CLIFFS = each(
    by_condition,
    {
        "least squares": (0, 0),
        "ridge, alpha 1e-5": (0, 1e-5),
        "logistic": (2, 0),
        "logistic, alpha 1e-5": (2, 1e-5),
    },
)
THREADS = each(
    by_threads, {"least squares, 2,000,000 x 100": (0,), "logistic, 2,000,000 x 100": (2,)}
)
