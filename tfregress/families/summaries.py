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


def weighted_mean(rows: Source, function: RowFunction) -> float:
    def step(block: Block) -> Arrays:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.dot(block.weight, _values(function, block)), block.weight.sum()

    return float(np.divide(*rows.fold(step)))


def weighted_quantile(rows: Source, function: RowFunction, share: float) -> float:
    """Return the value with `share` of the weight below it. In a gap, it is the gap's middle.

    This is radix selection: each of four passes finds 16 more bits of both ends of the gap.
    """
    ends, wanted = [0, 0], None
    for shift in (48, 32, 16, 0):

        def step(block: Block, shift: int = shift) -> Arrays:
            keys = _sortable(_values(function, block)) >> np.uint64(shift)
            inside = [np.flatnonzero(keys >> np.uint64(16) == end) for end in dict.fromkeys(ends)]
            return tuple(
                np.bincount(keys[at].astype(np.uint16), block.weight[at], 2**16) for at in inside
            )

        counts = rows.fold(step)
        wanted = wanted or [share * counts[0].sum() * (1 + side * 1e-13) for side in (-1, 1)]
        for end, weights in enumerate([counts[0], counts[-1]]):
            filled = np.flatnonzero(weights)
            below = np.cumsum(weights[filled])
            place = min(int(np.searchsorted(below, wanted[end])), len(filled) - 1)
            ends[end] = ends[end] << 16 | int(filled[place])
            wanted[end] -= below[place - 1] if place else 0
    keys = np.array(ends, np.uint64)
    return float(np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64).mean())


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

    near, direction = start, -np.sign(at(start))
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
