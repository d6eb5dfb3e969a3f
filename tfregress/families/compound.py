"""Tweedie's distribution for a power between 1 and 2: a Poisson number of gamma amounts.

With mean `m`, dispersion `d` and power `p`, the number has mean `m^(2-p) / (d (2-p))`, and each
amount has shape `(2-p) / (p-1)` and scale `d (p-1) m^(p-1)`. See Dunn and Smyth (2005).
"""

import numpy as np
from scipy import special

# A series is summed at this many evenly spaced counts, which reach 9 deviations to either side.
_POINTS = 64
# The fewest points through which a series is interpolated.
_KNOTS = 512


def log_density(
    target: np.ndarray, mean: np.ndarray, dispersion: float | np.ndarray, power: float
) -> np.ndarray:
    """Return the log of the density, or at 0 of the probability."""
    count, shape, scale = _parts(mean, dispersion, power)
    logs = -count - target / scale
    positive = np.flatnonzero(target > 0)
    amount = target[positive]
    argument = np.log(count[positive]) + shape * np.log(amount / scale[positive])
    logs[positive] += _log_series(argument, shape) - np.log(amount)
    return logs


def chance_of_zero(mean: np.ndarray, dispersion: np.ndarray, power: float) -> np.ndarray:
    return np.exp(-_parts(mean, dispersion, power)[0])


def at_most(target: np.ndarray, mean: np.ndarray, dispersion: float, power: float) -> np.ndarray:
    """Return the distribution function: the gamma's for each number of amounts, by its chance."""
    count, shape, scale = _parts(mean, dispersion, power)
    counts, masses = _poisson_masses(count)
    row, column = np.nonzero(masses * (target > 0)[:, None])
    chances = special.gammainc(counts[row, column] * shape, (target / scale)[row])
    return np.exp(-count) + np.bincount(row, masses[row, column] * chances, len(target))


def quantile(
    chance: np.ndarray, mean: np.ndarray, dispersion: np.ndarray, power: float
) -> np.ndarray:
    """Invert the distribution function by Newton's method, kept inside a bracket."""
    count, shape, scale = _parts(mean, dispersion, power)
    counts, masses = _poisson_masses(count)
    wanted = chance - np.exp(-count)
    shapes = counts * shape
    centre = count * shape
    variance = count * shape * (shape + 1)
    low = np.zeros(len(mean))
    high = centre + np.sqrt(variance * chance / (1 - chance))  # Cantelli's inequality
    guess = special.gammaincinv(centre**2 / variance, chance) * variance / centre
    value = np.clip(guess, high * 1e-9, high) * (wanted > 0)
    rows = np.flatnonzero((wanted > 0) & (count < 1e7))  # The sum of more is as good as a gamma.
    for _ in range(60):
        if not len(rows):
            break
        row, column = np.nonzero(masses[rows])
        mass = masses[rows[row], column]
        a = shapes[rows[row], column]
        x = value[rows]
        gap = np.bincount(row, mass * special.gammainc(a, x[row]), len(rows)) - wanted[rows]
        heights = mass * np.exp((a - 1) * np.log(x[row]) - x[row] - special.gammaln(a))
        low[rows] = np.where(gap < 0, x, low[rows])
        high[rows] = np.where(gap < 0, high[rows], x)
        step = x - gap / np.maximum(np.bincount(row, heights, len(rows)), 1e-300)
        inside = (low[rows] <= step) & (step <= high[rows]) & (step > 0)
        value[rows] = np.where(inside, step, (low[rows] + high[rows]) / 2)
        rows = rows[np.abs(gap) > 1e-7]
    return value * scale


def _parts(
    mean: np.ndarray, dispersion: float | np.ndarray, power: float
) -> tuple[np.ndarray, float, np.ndarray]:
    count = mean ** (2 - power) / (dispersion * (2 - power))
    return count, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def _poisson_masses(count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the likely numbers of amounts from 1 up, `[rows, points]`, and their chances."""
    counts, stride = _counts_around(count, np.sqrt(count))
    log_count = np.log(count)[:, None]
    masses = stride * np.exp(counts * log_count - count[:, None] - special.gammaln(counts + 1))
    masses[masses < 1e-12] = 0
    return counts, masses


def _counts_around(peak: np.ndarray, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `[rows, points]` counts from 1 up, and their stride. A wide peak needs only some."""
    stride = np.ceil((18 * deviation + 12) / _POINTS)[:, None]
    first = np.maximum(np.floor(peak - 9 * deviation), 1)[:, None]
    return first + stride * np.arange(_POINTS), stride


def _log_series(argument: np.ndarray, shape: float) -> np.ndarray:
    """Return `log Σ exp(n * argument) / (n! Γ(n * shape))` over the counts n from 1.

    That is a smooth function of one number, so for many rows it is interpolated.
    """

    def summed(points: np.ndarray) -> np.ndarray:
        peak = np.exp((points - shape * np.log(shape)) / (1 + shape))
        counts, stride = _counts_around(peak, np.sqrt(peak / (1 + shape)))
        logs = counts * points[:, None] - special.gammaln(counts + 1)
        return special.logsumexp(logs - special.gammaln(counts * shape), 1) + np.log(stride[:, 0])

    knots = _KNOTS + int(16 * np.ptp(argument)) if len(argument) else _KNOTS
    if len(argument) <= knots:
        return summed(argument) if len(argument) else argument
    # Cubic interpolation through the four nearest of evenly spaced knots.
    low = argument.min()
    width = (np.ptp(argument) + 1e-6) / knots
    values = summed(low + width * np.arange(-1, knots + 3))
    place = (argument - low) / width
    knot = place.astype(np.intp)
    t = place - knot
    first, second, third = (np.diff(values, order).take(knot) for order in (1, 2, 3))
    return values.take(knot) + (t + 1) * (first + t / 2 * (second + (t - 1) / 3 * third))
