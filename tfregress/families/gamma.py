"""Gamma regression, for amounts above zero."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import LogLinear, shift_for_power
from tfregress.families.intervals import gamma_interval
from tfregress.rows.source import Source


@dataclass(frozen=True)
class Gamma(LogLinear):
    """Amounts whose variance is `dispersion * mean²`.

    The loss is `y / mean - log(y / mean) - 1`.
    """

    name = "gamma"
    targets = "above 0"
    has_dispersion = fits_rates = True

    def allows(self, target: np.ndarray) -> np.ndarray:
        return target > 0

    def loss(self, target: Array, eta: Array) -> Array:
        functions = functions_for(eta)
        log_ratio = functions.log(functions.cast(target, eta.dtype)) - eta
        return functions.exp(log_ratio) - 1 - log_ratio

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return 1 - target * np.exp(-eta)

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return target * np.exp(-eta)

    def information(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def best_shift(self, rows: Source) -> float:
        return shift_for_power(rows, 2)

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray:
        return gamma_interval(level, np.exp(eta), dispersion, freedom)

    def cumulative(
        self, target: np.ndarray, eta: np.ndarray, dispersion: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        chance = special.gammainc(1 / dispersion, target * np.exp(-eta) / dispersion)
        return chance, chance

    def log_likelihood(self, target: np.ndarray, eta: np.ndarray, dispersion: Array) -> np.ndarray:
        shape = 1 / dispersion
        scaled = shape * target * np.exp(-eta)
        return shape * np.log(scaled) - scaled - np.log(target) - special.gammaln(shape)
