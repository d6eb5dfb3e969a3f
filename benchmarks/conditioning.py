"""Fits without a penalty on correlated columns."""

import functools
from collections.abc import Callable

import numpy as np

from .contest import Contest
from .harness import Row, each
from .problems import conditioned, correlated, with_target

_COLUMNS = {
    "correlated": correlated,
    "condition 100": functools.partial(conditioned, condition=100),
    "condition 1e6": functools.partial(conditioned, condition=1e6),
}


def unpenalised(
    job: str, make: Callable[..., np.ndarray], shape: tuple[int, int], classes: int, target: float
) -> list[Row]:
    return Contest(*with_target(make(*shape), classes), alpha=0).run(job, target)


JOBS = each(
    unpenalised,
    {
        f"{model}, {rows:,} x {columns}, {name}": (make, (rows, columns), classes, target)
        for model, classes, rows, columns, target in [
            ("least squares", 0, 10**6, 100, 2),
            ("least squares", 0, 60_000, 900, 1.2),
            ("logistic", 2, 10**6, 100, 4),
            ("logistic", 2, 60_000, 900, 3),
        ]
        for name, make in _COLUMNS.items()
    },
)
