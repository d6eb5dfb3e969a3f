"""A quantile's loss with its kink rounded off, so that Newton's method can minimise it.

The pinball loss is convolved with a normal kernel (Fernandes, Guerre and Horta, 2021). Its
curvature is then exactly Powell's estimate, which the errors use. Its optimum is unique and passes
through no row, so neither the order of the rows nor rounding decides anything.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tfregress.families import Quantile
from tfregress.families.arrays import Array
from tfregress.families.summaries import weighted_mean, weighted_quantile
from tfregress.rows.source import Source


@dataclass(frozen=True)
class RoundedQuantile(Quantile):
    """It stands in for a `Quantile` while the strengths of smooth terms are chosen.

    Attributes:
        narrowest: The least bandwidth. Where most targets are equal, as zeros often are, the fit
            closes in on them, and each estimate would be narrower than the last.
    """

    narrowest: float = 0.0

    curvature = Quantile.curvature
    best_shift = Quantile.best_shift

    @classmethod
    def of(cls, family: Quantile, rows: Source) -> Self:
        """Round a quantile for some rows, whose offset is a first `eta`."""
        median = weighted_quantile(rows, lambda target, _: target, 0.5)
        tied = weighted_mean(rows, lambda target, _: target == median)
        return cls(family.share, tied**2 * family.estimate(rows) if tied else 0.0)

    @property
    def exact(self) -> Quantile:
        return Quantile(self.share).with_nuisance(self.bandwidth)

    def estimate(self, rows: Source) -> float:
        return max(super().estimate(rows), self.narrowest)

    @property
    def kink(self) -> None:
        return None

    def loss(self, target: Array, eta: Array) -> Array:
        return self.loss_and_slope(target, eta)[0]

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return special.ndtr((eta - target) / self.bandwidth) - self.share

    def loss_and_slope(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = self.slope(target, eta)
        return (eta - target) * slopes + self.bandwidth**2 * self.curvature(target, eta), slopes

    def secant(self, target: Array, eta: Array, slope: Array = None) -> Array:
        """Within a bandwidth of the target the slope need not vanish, so no distance is less."""
        return np.abs(self.slope(target, eta)) / np.maximum(np.abs(eta - target), self.bandwidth)
