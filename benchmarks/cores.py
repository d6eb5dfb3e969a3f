"""Tall fits on several threads against one."""

import functools

from tfregress import LinearClassifier, LinearRegressor

from .harness import CORES, NOT_MEASURED, Row, alternate, each, versus
from .problems import table

_TARGETS = {2: 1.8, 16: 7}


def threads(job: str, classes: int) -> list[Row]:
    X, y = table(2 * 10**6, 100, classes)
    kind = LinearClassifier if classes else LinearRegressor
    counts = [count for count in (1, *_TARGETS) if count <= CORES]
    runs = alternate({str(n): functools.partial(kind(n_jobs=n).fit, X, y) for n in counts}, 5)

    def row(count: int, target: float) -> Row:
        name, peer = f"{job}, {count} threads", "one thread"
        if count > CORES:
            return {"Job": name, "Peer": peer, "Peer's time": NOT_MEASURED, "Target": f"{target}x"}
        return versus(name, runs[str(count)].seconds, peer, runs["1"].seconds, target)

    return [row(count, target) for count, target in _TARGETS.items()]


JOBS = each(threads, {"least squares, 2,000,000 x 100": (0,), "logistic, 2,000,000 x 100": (2,)})
