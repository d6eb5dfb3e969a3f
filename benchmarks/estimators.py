"""The exact solvers on the headline jobs."""

import numpy as np

from .contest import Contest
from .harness import Row
from .problems import categories, mnist, table


def softmax(job: str) -> list[Row]:
    pixels, labels = mnist()
    return Contest(pixels / 255, labels.astype(np.int64), 1e-4).run(job, 4)


JOBS = {
    "least squares, 1,000,000 x 100": lambda job: Contest(*table(10**6, 100), 0).run(job, 2),
    "ridge, 1,000,000 x 100": lambda job: Contest(*table(10**6, 100), 1e-3).run(job, 2),
    "logistic, 1,000,000 x 100": lambda job: Contest(*table(10**6, 100, 2), 1e-6).run(job, 4),
    "softmax, MNIST": softmax,
    "logistic, 500,000 rows, 20,000 levels": lambda job: Contest(
        *categories(500_000, 10, 2000), 2e-6
    ).run(job, 1),
}
