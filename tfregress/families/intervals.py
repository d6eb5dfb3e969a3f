"""Intervals `[rows, 2]` that hold a new observation with probability `level`.

`freedom` is the degrees of freedom with which the dispersion was estimated.
"""

import numpy as np
from scipy import special

from tfregress.families import compound

# An interval of counts may miss this many times as often as its level allows, and no more.
_MOST_MISSES = 1.2


def normal_interval(
    level: float, mean: np.ndarray, variance: np.ndarray, freedom: float
) -> np.ndarray:
    reach = special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance)
    return np.column_stack([mean - reach, mean + reach])


def gamma_interval(
    level: float, mean: np.ndarray, dispersion: np.ndarray, freedom: float
) -> np.ndarray:
    tail = _tail(level, freedom)
    return special.gammaincinv(1 / dispersion[:, None], [tail, 1 - tail]) * np.c_[mean * dispersion]


def tweedie_interval(
    level: float, mean: np.ndarray, dispersion: np.ndarray, freedom: float, power: float
) -> np.ndarray:
    """Where the interval starts at 0, nothing lies below it, and all misses are above it."""
    tail = _tail(level, freedom)
    below = np.where(compound.chance_of_zero(mean, dispersion, power) < tail, tail, 0)
    chances = (below, below + 1 - 2 * tail)
    return np.column_stack([compound.quantile(p, mean, dispersion, power) for p in chances])


def count_interval(level: float, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return whole numbers, both included, from the negative binomial with these moments.

    No pair of counts covers exactly `level`. The lower end leaves out as nearly half of the misses
    as it can, and the upper end then brings the coverage as near to `level` as it can.
    """
    mean = np.maximum(mean, 1e-300)
    excess = np.maximum(variance / mean - 1, 1e-9)

    def at_most(count: np.ndarray) -> np.ndarray:
        chance = 1 - special.betainc(np.maximum(count, 0) + 1, mean / excess, excess / (1 + excess))
        return np.where(count < 0, 0, chance)

    def nearest(chance: np.ndarray, slack: float) -> np.ndarray:
        """Find the count whose `at_most` is nearest to `chance`, and at most `slack` under it."""
        deviation = np.sqrt(mean * (1 + excess))  # Cantelli's inequality brackets the count.
        low = np.maximum(np.floor(mean - deviation * np.sqrt(1 / chance - 1)) - 1, -1)
        high = np.ceil(mean + deviation * np.sqrt(chance / (1 - chance)))
        widest = np.max(high - low, initial=1, where=np.isfinite(high - low))
        for _ in range(min(int(np.log2(widest)) + 1, 52)):
            middle = np.floor((low + high) / 2)
            short = at_most(middle) < chance
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        under = chance - at_most(low)
        return np.where(under < np.minimum(at_most(high) - chance, slack), low, high)

    last_out = nearest(np.full(len(mean), (1 - level) / 2), 1)
    reach = np.minimum(at_most(last_out) + level, 1 - (1 - level) / 100)
    high = nearest(reach, (_MOST_MISSES - 1) * (1 - level))
    return np.column_stack([last_out + 1, np.maximum(high, last_out + 1)])


def _tail(level: float, freedom: float) -> float:
    """Narrow a tail by as much as Student's t is wider than the normal distribution."""
    return max(float(special.ndtr(special.stdtrit(freedom, (1 - level) / 2))), 1e-12)
