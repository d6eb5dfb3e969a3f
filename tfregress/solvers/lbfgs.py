"""The limited-memory BFGS correction of a preconditioner."""

from collections import deque

import numpy as np

from tfregress.solvers.preconditioners import Preconditioner
from tfregress.solvers.problem import Point


class Memory:
    """The recent steps and changes of gradient, from which L-BFGS corrects a preconditioner."""

    def __init__(self, size: int) -> None:
        # Up to 40 pairs, in at most 256 MB.
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(
            maxlen=min(max(2**24 // size, 5), 40)
        )
        self._last: Point | None = None

    def observe(self, point: Point) -> None:
        if self._last is not None:
            self._pairs.append((point.coef - self._last.coef, point.gradient - self._last.gradient))
        self._last = point

    def forget(self) -> None:
        self._pairs.clear()

    def direction(
        self,
        gradient: np.ndarray,
        precondition: Preconditioner,
        rescale: bool,
        within: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run the two-loop recursion, on all coefficients or on those of a mask."""
        pairs = (
            self._pairs if within is None else [(s * within, y * within) for s, y in self._pairs]
        )
        curved = [(s, y, sy) for s, y in pairs if (sy := np.vdot(s, y)) > 0]
        rest, amounts = gradient.copy(), []
        for s, y, sy in reversed(curved):
            amounts.append(np.vdot(s, rest) / sy)
            rest -= amounts[-1] * y
        step = precondition(rest)
        if rescale and curved:
            _, y, sy = curved[-1]
            step *= sy / np.vdot(y, precondition(y))
        for (s, y, sy), amount in zip(curved, reversed(amounts), strict=True):
            step += (amount - np.vdot(y, step) / sy) * s
        return -step
