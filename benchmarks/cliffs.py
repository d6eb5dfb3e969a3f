"""Our own time as the condition number grows."""

import functools
import warnings

from tfregress import LinearClassifier, LinearRegressor

from .harness import Row, alternate, duration, each
from .problems import conditioned, with_target

ROWS, COLUMNS = 100_000, 100
_CONDITIONS = ["1e1", "1e2", "1e3", "1e4", "1e6", "1e8", "1e10", "1e12"]


def by_condition(job: str, classes: int, alpha: float) -> list[Row]:
    warnings.simplefilter("ignore")
    model = (LinearClassifier if classes else LinearRegressor)(alpha=alpha)
    fits = {
        name: functools.partial(
            model.fit, *with_target(conditioned(ROWS, COLUMNS, float(name)), classes)
        )
        for name in _CONDITIONS
    }
    seconds = {name: run.seconds for name, run in alternate(fits, 2).items()}
    spread = max(seconds.values()) / min(seconds.values())
    times = {name: duration(own) for name, own in seconds.items()}
    return [{"Job": job} | times | {"Slowest over fastest": f"{spread:.1f}"}]


JOBS = each(
    by_condition,
    {
        "least squares": (0, 0),
        "ridge, alpha 1e-5": (0, 1e-5),
        "logistic": (2, 0),
        "logistic, alpha 1e-5": (2, 1e-5),
    },
)
