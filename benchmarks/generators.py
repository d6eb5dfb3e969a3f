"""Columns that are unlike those of the other suites."""

from collections.abc import Callable

import numpy as np

from .contest import Contest
from .harness import Row, each
from .problems import answers, factors, heavy_tails, random_walks, with_target

ROWS, COLUMNS = 300_000, 80


def penalised(job: str, make: Callable[[int, int], np.ndarray], classes: int) -> list[Row]:
    return Contest(*with_target(make(ROWS, COLUMNS), classes), 1 / ROWS).run(job, 1)


JOBS = each(
    penalised,
    {
        f"{model}, {name}": (make, classes)
        for model, classes in [("ridge", 0), ("logistic", 2)]
        for name, make in [
            ("five factors", factors),
            ("heavy tails", heavy_tails),
            ("random walks", random_walks),
            ("yes-or-no answers", answers),
        ]
    },
)
