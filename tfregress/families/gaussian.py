"""Least squares."""

from dataclasses import dataclass

import numpy as np

from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import Distribution
from tfregress.families.intervals import normal_interval


@dataclass(frozen=True)
class Gaussian(Distribution):
    """Normal noise around `eta`. The loss is `(eta - target)² / 2`."""

    name = "gaussian"
    link = "identity"
    quadratic = True
    has_dispersion = True
    score = None

    def loss(self, target: Array, eta: Array) -> Array:
        error = eta - functions_for(eta).cast(target, eta.dtype)
        return error * error / 2

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return eta - target

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray:
        return normal_interval(level, eta, dispersion, freedom)

    def log_likelihood(self, target: np.ndarray, eta: np.ndarray, dispersion: Array) -> np.ndarray:
        return -self.loss(target, eta) / dispersion - np.log(2 * np.pi * dispersion) / 2
