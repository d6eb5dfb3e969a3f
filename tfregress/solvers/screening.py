"""Proving that most zeros of a lasso should stay zero, without reading their columns."""

from collections import deque

import numpy as np

from tfregress.solvers.by_columns import ByColumns


class Screen:
    """Finds the gradient `X.T @ slopes` wherever it may exceed the L1 penalty.

    Along a path, the rows' slopes are nearly a combination `S @ c` of some earlier ones, whose
    gradients `G` are known. By Cauchy and Schwarz, the gradient of a column `x` is then within
    `|x| * |slopes - S @ c|` of `G @ c`. It is a safe rule, in the sense of El Ghaoui et al. (2012).
    """

    def __init__(self, columns: ByColumns) -> None:
        self._columns = columns
        self._known: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=4)

    def gradient(self, slopes: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Return `[terms, outputs]` gradients. Those proven within their limits are estimates."""
        if self._known:
            earlier, gradients = map(np.vstack, zip(*self._known, strict=True))
            mix = np.linalg.lstsq(earlier.T, slopes, rcond=1e-3)[0]
            errors = np.linalg.norm(slopes - earlier.T @ mix, axis=0)
            gradient = gradients.T @ mix
            doubtful = np.abs(gradient) + np.outer(self._columns.norms, errors) > limits
            if doubtful.mean() < 0.4:
                for output, own in enumerate(map(np.flatnonzero, doubtful.T)):
                    gradient[own, output] = self._columns.sums(own, slopes[:, output])
                return gradient
        terms = np.arange(len(limits))
        gradient = np.column_stack([self._columns.sums(terms, own) for own in slopes.T])
        self._known.append((slopes.T, gradient.T))
        return gradient
