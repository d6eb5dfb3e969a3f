"""The limited-memory BFGS correction of a preconditioner (Nocedal, 1980)."""

from collections import deque
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from tfregress.solvers.newton.preconditioners import Preconditioner
from tfregress.solvers.problem import Point


class LBFGS:
    """Recent steps `s` and changes of gradient `y`, which correct a preconditioner."""

    def __init__(self, size: int) -> None:
        # Up to 40 pairs, in at most 256 MB.
        self._pairs: deque[_Pair] = deque(maxlen=min(max(2**24 // size, 5), 40))
        self._last: Point | None = None

    def observe(self, point: Point) -> None:
        last = self._last
        if last is not None:
            self._pairs.append(_Pair.of(point.coef - last.coef, point.gradient - last.gradient))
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
        pairs = list(self._pairs)
        if within is not None:
            pairs = [_Pair.of(s * within.ravel(), y * within.ravel()) for s, y, _ in pairs]
        curved = [pair for pair in pairs if pair.curvature > 0]
        rest = gradient.flatten()
        amounts = []
        for s, y, curvature in reversed(curved):
            amounts.append(ddot(s, rest) / curvature)
            rest = daxpy(y, rest, a=-amounts[-1])
        step = precondition(rest.reshape(gradient.shape)).ravel()
        if rescale and curved:
            _, y, curvature = curved[-1]
            step *= curvature / np.vdot(y, precondition(y.reshape(gradient.shape)))
        for (s, y, curvature), amount in zip(curved, reversed(amounts), strict=True):
            step = daxpy(s, step, a=amount - ddot(y, step) / curvature)
        return -step.reshape(gradient.shape)


class _Pair(NamedTuple):
    s: np.ndarray
    y: np.ndarray
    curvature: float

    @classmethod
    def of(cls, s: np.ndarray, y: np.ndarray) -> Self:
        return cls(s.ravel(), y.ravel(), float(np.vdot(s, y)))
