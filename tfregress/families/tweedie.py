"""Tweedie regression, for amounts that are often exactly zero."""

from dataclasses import dataclass

import numpy as np

from tfregress.errors import SettingError
from tfregress.families.arrays import Array, functions_for
from tfregress.families.compound import at_most, chance_of_zero, log_density
from tfregress.families.distribution import LogLinear, shift_for_power
from tfregress.families.intervals import tweedie_interval
from tfregress.rows.source import Source


@dataclass(frozen=True)
class Tweedie(LogLinear):
    """Amounts whose variance is `dispersion * mean ** power`.

    Between powers 1 and 2 an amount is the sum of a Poisson number of gamma amounts, and so may be
    zero. With `a = 2 - power` and `b = 1 - power`, the loss is
    `mean ** a / a - y * mean ** b / b + y ** a / (a * b)`.

    Args:
        power: Above 1, and not 2. Above 2, no target may be zero.
    """

    power: float = 1.5

    name = "tweedie"
    has_dispersion = fits_rates = True

    def __post_init__(self) -> None:
        if not (1 < self.power < np.inf and self.power != 2):
            raise SettingError(
                f"The Tweedie power must be above 1 and not 2, but it is {self.power:g}. "
                "Power 0 is 'gaussian', 1 is 'poisson' and 2 is 'gamma'."
            )

    @property
    def strictly_convex(self) -> bool:  # type: ignore[override]
        return self.power < 2

    @property
    def targets(self) -> str:  # type: ignore[override]
        return "at least 0" if self.power < 2 else "above 0"

    def allows(self, target: np.ndarray) -> np.ndarray:
        return target >= 0 if self.power < 2 else target > 0

    def loss(self, target: Array, eta: Array) -> Array:
        target = functions_for(eta).cast(target, eta.dtype)
        return self._loss_of(target, *self._parts(target, eta))

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.subtract(*self._parts(target, eta))

    def loss_and_slope(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected, observed = self._parts(target, eta)
        return self._loss_of(target, expected, observed), expected - observed

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        expected, observed = self._parts(target, eta)
        return (2 - self.power) * expected + (self.power - 1) * observed

    def best_shift(self, rows: Source) -> float:
        return shift_for_power(rows, self.power)

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray | None:
        if self.power > 2:
            return None
        return tweedie_interval(level, np.exp(eta), dispersion, freedom, self.power)

    def chance_of_zero(self, eta: np.ndarray, dispersion: Array) -> np.ndarray | None:
        return None if self.power > 2 else chance_of_zero(np.exp(eta), dispersion, self.power)

    def cumulative(
        self, target: np.ndarray, eta: np.ndarray, dispersion: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if self.power > 2:
            return None
        chance = at_most(target, np.exp(eta), dispersion, self.power)
        return chance * (target > 0), chance

    def log_likelihood(
        self, target: np.ndarray, eta: np.ndarray, dispersion: Array
    ) -> np.ndarray | None:
        mean = np.exp(np.maximum(eta, -300))  # That of a far outlier without events underflows.
        return None if self.power > 2 else log_density(target, mean, dispersion, self.power)

    def _parts(self, target: Array, eta: Array) -> tuple[Array, Array]:
        """Return `mean ** a` and `y * mean ** b`, which is 0 at `y = 0` however small the mean."""
        functions = functions_for(eta)
        falling = functions.clip((1 - self.power) * eta, -np.inf, 700)
        return functions.exp((2 - self.power) * eta), target * functions.exp(falling)

    def _loss_of(self, target: Array, expected: Array, observed: Array) -> Array:
        a = 2 - self.power
        b = 1 - self.power
        perfect = target * (target + 1e-300) ** b  # NumPy takes a slow path for a power of 0.
        return expected / a - observed / b + perfect / (a * b)
