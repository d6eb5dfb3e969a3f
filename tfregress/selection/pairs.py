"""Choosing pairs of columns by their two-way tables of residuals, as in FAST (Lou et al., 2013)."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfregress.formula.grammar import Factor, Name
from tfregress.rows.threads import cores, parallel_map
from tfregress.selection.candidates import BINS, Feature
from tfregress.selection.trial_fit import WorkingResiduals, gains
from tfregress.tables.columns import Kind

# A spline's knots, by the number of bins that suited its table.
_KNOTS = {2: 7, 4: 8, 8: 10, 16: 14, 32: 24}


class Pair(NamedTuple):
    """Two columns, how many bins of a number suit them best, and the gain with those."""

    first: Feature
    second: Feature
    bins: int
    gain: float

    @property
    def cells(self) -> np.ndarray:
        down, across = (
            one.bins // (BINS // self.bins if one.is_curve else 1)
            for one in (self.first, self.second)
        )
        return down.astype(np.intp) * BINS + across

    def term(self, most: int) -> tuple[Factor, int]:
        """Return its term and about how many coefficients that has, if possible at most `most`."""
        first, second, knots = self.first, self.second, _KNOTS.get(self.bins, 0)
        if first.is_curve and second.kind != Kind.CATEGORY and not second.is_flag:
            # Closely correlated columns fill few cells, and would leave most knots without rows.
            filled = int(np.count_nonzero(np.bincount(self.cells)))
            knots = max(min(knots, math.isqrt(min(most, max(filled * 3 // 2, 64)))), 5)
            size = (min(knots, first.distinct) - 1) * (min(knots, second.distinct) - 1)
            return first.call("s", Name(second.name), k=knots), size
        if first.is_curve:
            knots = max(min(knots, 100 // second.distinct), 4)
            size = (min(knots, first.distinct) - 1) * second.distinct
            return first.call("s", by=Name(second.name), k=knots), size
        return first.call("shrunk", Name(second.name)), first.distinct * second.distinct


def best_pairs(
    edf: Mapping[Feature, float], residuals: WorkingResiduals, least: float
) -> Iterator[Pair]:
    """Yield the pair that gains most, again and again, each time on what the others have left.

    The caller has the residuals absorb each pair that it takes. A gain seldom grows by that, so
    only the leader is scored anew (lazy greedy selection).

    Args:
        edf: The columns to pair, each with the degrees of freedom of its effect alone.
    """
    ordered = sorted(edf, key=lambda one: not one.is_curve)
    waiting = _scored(list(itertools.combinations(ordered, 2)), edf, residuals)
    while True:
        waiting = sorted((one for one in waiting if one.gain > least), key=lambda one: one.gain)
        if not waiting:
            return
        (pair,) = _scored([waiting.pop()[:2]], edf, residuals)
        if pair.gain > max(least, 0.8 * waiting[-1].gain if waiting else 0):
            yield pair
        else:
            waiting.append(pair)


def _scored(
    pairs: Sequence[tuple[Feature, Feature]],
    edf: Mapping[Feature, float],
    residuals: WorkingResiduals,
) -> list[Pair]:
    batches = []
    for curves in range(3):
        alike = [pair for pair in pairs if pair[0].is_curve + pair[1].is_curve == curves]
        batches += [alike[start :: cores()] for start in range(min(cores(), len(alike)))]
    found = parallel_map(lambda batch: _scored_alike(batch, edf, residuals), batches)
    return sorted(itertools.chain(*found), key=lambda one: (one.first.name, one.second.name))


def _scored_alike(
    pairs: Sequence[tuple[Feature, Feature]],
    edf: Mapping[Feature, float],
    residuals: WorkingResiduals,
) -> list[Pair]:
    """Score pairs whose first columns are of one kind, and whose second ones are too."""
    from tfregress.linalg.kernels import add_by_cell

    place = {one: at for at, one in enumerate(dict.fromkeys(itertools.chain(*pairs)))}
    sides = [BINS if pairs[0][at].is_curve else max(p[at].count for p in pairs) for at in (0, 1)]
    tables = np.zeros((len(pairs), *sides, residuals.values.shape[1]))
    positions = np.array([[place[one] for one in pair] for pair in pairs])
    add_by_cell(tables, np.stack([one.bins for one in place]), positions, residuals.values)
    used = np.array([[edf[one] for one in pair] for pair in pairs])
    by_bins = {}
    while True:
        flat = tables.reshape(len(pairs), -1, tables.shape[3])
        by_bins[tables.shape[1]] = gains(flat, _share_left(tables, used)).max(axis=1)
        if not pairs[0][0].is_curve or tables.shape[1] == 2:
            break
        tables = tables[:, ::2] + tables[:, 1::2]
        if pairs[0][1].is_curve:
            tables = tables[:, :, ::2] + tables[:, :, 1::2]
    scores = np.array(list(by_bins.values()))
    # A finer table must gain a tenth more for each doubling of its bins.
    handicaps = 1 - 0.1 * np.arange(len(scores))[::-1, None]
    bins = np.array(list(by_bins))[(scores * handicaps).argmax(axis=0)].tolist()
    return [Pair(*pair, *best) for pair, *best in zip(pairs, bins, scores.max(axis=0), strict=True)]


def _share_left(tables: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return the share of each table's cells that its columns' own `[pairs, 2]` edf have left."""
    filled = tables[..., 1] > 0
    cells = filled.sum(axis=(1, 2))
    margins = np.column_stack([filled.any(axis=2).sum(axis=1), filled.any(axis=1).sum(axis=1)])
    return np.maximum(1 - (1 + np.minimum(margins - 1, used).sum(axis=1)) / cells, 0.2)
