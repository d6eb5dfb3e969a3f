"""Least squares."""

from dataclasses import dataclass

import numpy as np

from tfregress.families.arrays import Array, functions_for
from tfregress.families.family import Family


@dataclass(frozen=True)
class Gaussian(Family):
    """Normal noise around `eta`. The loss is `(eta - target)² / 2`."""

    link = "identity"
    quadratic = True
    has_dispersion = True

    def loss(self, target: Array, eta: Array) -> Array:
        error = eta - functions_for(eta).cast(target, eta.dtype)
        return error * error / 2

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return eta - target

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return mean
