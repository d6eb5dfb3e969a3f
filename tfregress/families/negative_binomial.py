"""Negative binomial regression, for counts that vary more than Poisson counts do."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import LogLinear, count_chances
from tfregress.families.intervals import count_interval
from tfregress.families.summaries import find_root, weighted_mean
from tfregress.rows.source import Source


@dataclass(frozen=True)
class NegativeBinomial(LogLinear):
    """Counts whose variance is `mean + overdispersion * mean²`, the model called NB2.

    With `size = 1 / overdispersion`, the loss is
    `y log(y / mean) - (y + size) log((y + size) / (mean + size))`.

    Attributes:
        overdispersion: Estimated by maximum likelihood. It is statsmodels' `alpha`. For counts
            that vary no more than Poisson counts it is next to zero, and the fit is Poisson's.
    """

    overdispersion: float = field(default=1.0, init=False)

    name = "negative-binomial"
    nuisance = "overdispersion"

    def loss(self, target: Array, eta: Array) -> Array:
        """Written so that nothing cancels for a large count, in it or in a tape's slope of it."""
        functions = functions_for(eta)
        alpha = self.overdispersion
        target = functions.cast(target, eta.dtype)
        odds = eta + float(np.log(alpha))
        under = functions.softplus(-odds) - functions.log1p(1 / (alpha * target + 1e-300))
        over = functions.softplus(odds) - functions.log1p(alpha * target)
        return target * under + over / alpha

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = _mean(eta)
        return (mean - target) / (1 + self.overdispersion * mean)

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = _mean(eta)
        alpha = self.overdispersion
        return mean * (1 + alpha * target) / (1 + alpha * mean) ** 2

    @property
    def estimated(self) -> dict[str, float]:
        return {"dispersion": self.overdispersion}

    def estimate(self, rows: Source) -> float:
        def slope(log_alpha: float) -> float:
            size = np.exp(-log_alpha)
            return weighted_mean(rows, lambda y, eta: _score(y, _mean(eta), size)) * (1 + size)

        lowest = np.log(1e-8 / (1 + weighted_mean(rows, lambda target, _: target)))
        return float(np.exp(find_root(slope, np.log(self.overdispersion), 0.25, lowest)))

    def interval(
        self, level: float, eta: np.ndarray, dispersion: Array, freedom: float
    ) -> np.ndarray:
        mean = _mean(eta)
        return count_interval(level, mean, dispersion * mean * (1 + self.overdispersion * mean))

    def cumulative(
        self, target: np.ndarray, eta: np.ndarray, dispersion: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        size = 1 / self.overdispersion
        odds = self.overdispersion * _mean(eta)
        return count_chances(target, lambda n: 1 - special.betainc(n + 1, size, odds / (1 + odds)))

    def log_likelihood(self, target: np.ndarray, eta: np.ndarray, dispersion: Array) -> np.ndarray:
        size = 1 / self.overdispersion
        ways = -special.betaln(size, target + 1) - np.log(target + size)
        odds = eta - np.log(size)
        return ways + target * odds - (target + size) * np.logaddexp(0, odds)


def _mean(eta: np.ndarray) -> np.ndarray:
    """The derivatives level off long before the mean's square overflows."""
    return np.exp(np.minimum(eta, 300))


def _score(target: np.ndarray, mean: np.ndarray, size: float) -> np.ndarray:
    """Return the log-likelihood's derivative in `size`."""
    ratio = (target + size) / (mean + size)
    return (
        _digamma_less_log(target + size) - _digamma_less_log(size) + (np.log(ratio) - (ratio - 1))
    )


def _digamma_less_log(x: Array) -> np.ndarray:
    """For a large `x` the difference has lost its digits, and the asymptotic series has them."""
    if np.min(x, initial=np.inf) < 100:
        return special.digamma(x) - np.log(x)
    square = 1 / (x * x)
    return -0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))
