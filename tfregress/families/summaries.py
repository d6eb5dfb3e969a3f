"""Means, quantiles and roots over rows whose offset is their linear predictor.

Each is made of folds, so it needs no copy of the rows and is the same on every worker.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

#: Gives a number for each row, from its target and its linear predictor.
RowFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SIGN = np.uint64(1 << 63)
# Candidates for a quantile are sorted once there are no more than this.
_FEW = 2**17


def weighted_mean(rows: Source, function: RowFunction) -> float:
    def step(block: Block) -> Arrays:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.dot(block.weight, _values(function, block)), block.weight.sum()

    return float(np.divide(*rows.fold(step)))


def weighted_quantile(rows: Source, function: RowFunction, share: float) -> float:
    """Return the value with `share` of the weight below it. In a gap, it is the gap's middle.

    This is radix selection. Each pass counts the rows by 16 more bits of their values, which
    narrows the candidates for both ends of the gap, until they are few enough to sort.
    """
    ends = [0, 0]
    wanted = None
    is_few = not rows.is_shared and sum(rows.sizes) <= 2**13
    for shift in map(np.uint64, (48, 32, 16, 0)):

        def candidates(block: Block, shift: np.uint64 = shift) -> Arrays:
            keys = _sortable(_values(function, block))
            known = keys >> shift >> np.uint64(16)
            inside = np.flatnonzero((known == ends[0]) | (known == ends[1]))
            return keys[inside], block.weight[inside]

        def histogram(block: Block, shift: np.uint64 = shift) -> Arrays:
            keys, weights = candidates(block)
            bins = (keys >> shift).astype(np.uint16).astype(np.intp)
            if ends[0] != ends[1]:
                bins += (keys >> shift >> np.uint64(16) == ends[1]) * 2**16
            return np.bincount(bins, weights, 2**17), np.bincount(bins, minlength=2**17)

        if is_few:
            keys, weights = rows.fold(candidates, lambda *both: tuple(map(np.append, *both)))
            keys, weights = np.sort(keys), weights[np.argsort(keys)]
        else:
            weights, counts = rows.fold(histogram)
        filled = np.flatnonzero(weights)
        below = np.append(0, np.cumsum(weights[filled]))
        if wanted is None:
            wanted = share * below[-1] * np.array([1 - 1e-13, 1 + 1e-13])
        places = np.searchsorted(below[1:-1], wanted)
        chosen = filled[places]
        wanted = wanted - below[places[0]]
        if is_few:
            return _mean_of(keys[chosen])
        ends[:] = [ends[place >> 16] << 16 | place & 0xFFFF for place in chosen.tolist()]
        is_few = counts[chosen].sum() <= _FEW
    return _mean_of(np.array(ends, np.uint64))


def spread(rows: Source, center: float) -> float:
    """Return the median distance of the errors from `center`, among those that are not at it."""

    def distances(target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.abs(target - eta - center)

    if median := weighted_quantile(rows, distances, 0.5):
        return median
    tied = weighted_mean(rows, lambda target, eta: distances(target, eta) == 0)
    return weighted_quantile(rows, distances, (1 + tied) / 2) or abs(center) or 1.0


def find_root(
    rising: Callable[[float], float], start: float, step: float, lowest: float = -np.inf
) -> float:
    """Find where a function crosses zero upwards: bracket it by doubling, then Brent's method.

    Where there is no crossing, return `lowest` if the search gets there, and otherwise `start`.
    """
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    def at(point: float) -> float:
        if point not in known:
            known[point] = float(np.clip(rising(point), -1e100, 1e100))
        return known[point]

    near = start
    direction = -np.sign(at(start))
    if not (step and abs(direction) == 1):
        return start
    for doubling in range(60):
        far = max(near + direction * step * 2**doubling, lowest)
        if at(far) * direction >= 0:
            return float(brentq(at, near, far, xtol=1e-11 * step, disp=False))
        if far == lowest or np.isnan(at(far)):
            break
        near = far
    return lowest if far == lowest else start


def _values(function: RowFunction, block: Block) -> np.ndarray:
    return function(block.target, np.zeros(len(block)) if block.offset is None else block.offset)


def _sortable(values: np.ndarray) -> np.ndarray:
    """Return whole numbers that sort as the floats do."""
    bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    return (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64)


def _mean_of(keys: np.ndarray) -> float:
    """Undo `_sortable`, and average."""
    return float(np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64).mean())
