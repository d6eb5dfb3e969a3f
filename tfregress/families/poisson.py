"""Poisson regression, for counts and rates."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import LogLinear, count_chances, shift_for_power
from tfregress.families.intervals import count_interval
from tfregress.rows.source import Source


@dataclass(frozen=True)
class Poisson(LogLinear):
    """Counts whose variance is their mean. The loss is `y log(y / mean) - y + mean`."""

    name = "poisson"
    canonical = True

    def loss(self, target: Array, eta: Array) -> Array:
        functions = functions_for(eta)
        target = functions.cast(target, eta.dtype)
        return _loss(target, eta, functions.exp(eta) - target)

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta) - target

    def loss_and_slope(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = self.slope(target, eta)
        return _loss(target, eta, slope), slope

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def best_shift(self, rows: Source) -> float:
        return shift_for_power(rows, 1)

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray:
        return count_interval(level, np.exp(eta), dispersion * np.exp(eta))

    def cumulative(
        self, target: np.ndarray, eta: np.ndarray, dispersion: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        return count_chances(target, lambda count: special.pdtr(count, np.exp(eta)))

    def log_likelihood(self, target: np.ndarray, eta: np.ndarray, dispersion: Array) -> np.ndarray:
        return target * eta - np.exp(eta) - special.gammaln(target + 1)


def _loss(target: Array, eta: Array, slope: Array) -> Array:
    return target * (functions_for(eta).log(target + 1e-300) - eta) + slope
