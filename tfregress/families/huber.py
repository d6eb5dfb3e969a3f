"""Huber's robust regression, for targets with outliers."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from tfregress.errors import SettingError
from tfregress.families.arrays import Array, functions_for
from tfregress.families.family import Family
from tfregress.families.summaries import weighted_mean, weighted_quantile
from tfregress.rows.source import Source


@dataclass(frozen=True)
class Huber(Family):
    """Half the squared error up to `threshold * scale`, and a straight line beyond.

    Args:
        threshold: Where the loss turns straight, in scales. The default keeps 95% of least
            squares' efficiency if the noise is normal.

    Attributes:
        scale: Estimated as the fit's median absolute residual over 0.6745, as by statsmodels'
            `RLM` and by `rlm` in R.
    """

    threshold: float = 1.345
    scale: float = field(default=1.0, init=False)

    name = "huber"
    nuisance = "scale"
    score = "huber_loss"
    baseline = "a robust mean"

    def __post_init__(self) -> None:
        if not 0 < self.threshold < np.inf:
            raise SettingError(f"The Huber threshold must be above 0, not {self.threshold:g}.")

    def loss(self, target: Array, eta: Array) -> Array:
        error = eta - functions_for(eta).cast(target, eta.dtype)
        clipped = functions_for(eta).clip(error, -self._delta, self._delta)
        return clipped * (error - clipped / 2)

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.clip(eta - target, -self._delta, self._delta)

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (np.abs(eta - target) <= self._delta).astype(np.float64)

    def estimate(self, rows: Source) -> float:
        median = weighted_quantile(rows, lambda target, eta: np.abs(eta - target), 0.5)
        # If most rows are fitted exactly the median is zero, and the loss would be too.
        return max(median / special.ndtri(0.75), 1e-11 * _typical_size(rows))

    @property
    def _delta(self) -> float:
        return self.threshold * self.scale


def _typical_size(rows: Source) -> float:
    """Return the geometric mean of the targets that are not zero."""
    logs = weighted_mean(rows, lambda target, _: np.log(np.abs(target) + (target == 0)))
    return float(np.exp(logs / (weighted_mean(rows, lambda target, _: target != 0) or 1)))
