"""Quantile regression."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from tfregress.errors import SettingError
from tfregress.families.arrays import Array, functions_for
from tfregress.families.family import Family
from tfregress.families.summaries import weighted_mean, weighted_quantile
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights


@dataclass(frozen=True)
class Quantile(Family):
    """The pinball loss, whose best prediction has a `share` of the targets below it.

    An error `e = y - eta` costs `share * e` if it is positive, and `(share - 1) * e` if not.

    Args:
        share: The quantile, between 0 and 1. The default is the median.

    Attributes:
        bandwidth: That of the kernel in `curvature`. It plays no part in the fit.
    """

    share: float = 0.5
    bandwidth: float = field(default=1.0, init=False)

    name = "quantile"
    nuisance = "bandwidth"
    score = "pinball_loss"

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise SettingError(f"The quantile must be between 0 and 1, not {self.share:g}.")

    @property
    def kink(self) -> tuple[float, float]:
        return -self.share, 1 - self.share

    @property
    def baseline(self) -> str:
        return f"always the {self.share:g} quantile"

    def loss(self, target: Array, eta: Array) -> Array:
        error = functions_for(eta).cast(target, eta.dtype) - eta
        return abs(error) / 2 + (self.share - 0.5) * error

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.sign(eta - target) / 2 - (self.share - 0.5)

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The loss has none, but its expectation has the density of the errors at zero.

        This is Powell's estimate of that, with a normal kernel.
        """
        return _density(np.clip((eta - target) / self.bandwidth, -40, 40)) / self.bandwidth

    def best_shift(self, rows: Source) -> float:
        return weighted_quantile(rows, np.subtract, self.share)

    def estimate(self, rows: Source) -> float:
        """Hall and Sheather's (1988) bandwidth, times the errors' spread, as in R's quantreg."""
        count = Weights.of(rows, [], None).count
        z = special.ndtri(self.share)
        width = np.cbrt(1.5 * (special.ndtri(0.975) * _density(z)) ** 2 / (2 * z**2 + 1) / count)
        while width >= min(self.share, 1 - self.share):
            width /= 2
        center = weighted_mean(rows, np.subtract)
        deviation = np.sqrt(weighted_mean(rows, lambda y, eta: (y - eta - center) ** 2))
        low, high = (weighted_quantile(rows, np.subtract, share) for share in (0.25, 0.75))
        spread = (high - low) / 1.34  # A normal distribution's interquartile range, in deviations.
        if not 1e-9 * deviation < spread < deviation:
            spread = deviation
        return spread * (special.ndtri(self.share + width) - special.ndtri(self.share - width)) or 1

    def scores(self, target: np.ndarray, eta: np.ndarray) -> dict[str, np.ndarray]:
        return super().scores(target, eta) | {"coverage": target <= eta}


def _density(z: Array) -> Array:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
