"""What the families that are probability distributions share."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from tfregress.families.family import Family
from tfregress.families.summaries import weighted_mean
from tfregress.rows.source import Source


class Distribution(Family):
    """A family whose loss is half the deviance of an exponential dispersion model."""

    fits_mean = is_likelihood = strictly_convex = True
    score: ClassVar[str | None] = "mean_deviance"

    def scores(self, target: np.ndarray, eta: np.ndarray) -> dict[str, np.ndarray]:
        return {self.score: 2 * self.numpy_loss(target, eta)} if self.score else {}


class LogLinear(Distribution):
    """A distribution of counts or amounts, with mean `exp(eta)`."""

    link = "log"
    targets = "at least 0"

    def allows(self, target: np.ndarray) -> np.ndarray:
        return target >= 0

    def information(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The curvature is linear in the target, so its expectation is its value at the mean."""
        return self.curvature(np.exp(eta), eta)


def shift_for_power(rows: Source, power: float) -> float:
    """Return the best constant to add to `eta`, where the variance is `mean ** power`.

    It is the log of `sum(target * mean ** (1 - power)) / sum(mean ** (2 - power))`.
    """
    observed = weighted_mean(rows, lambda target, eta: target * np.exp((1 - power) * eta))
    expected = weighted_mean(rows, lambda _, eta: np.exp((2 - power) * eta))
    return float(np.log(observed / expected)) if 0 < observed / expected < np.inf else 0.0


def count_chances(
    target: np.ndarray, at_most: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return `P(Y < target)` and `P(Y <= target)` of counts. A rate has no such chances."""
    if (target % 1).any():
        return None
    return at_most(np.maximum(target - 1, 0)) * (target > 0), at_most(target)
