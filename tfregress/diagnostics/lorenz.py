"""Rows in the order of their predictions: the Lorenz curve, its Gini index, and lift by tenths."""

from typing import NamedTuple

import numpy as np

TENTHS = 10
# Up to so many distinct predictions are ranked exactly. Past that, the nearest count as ties.
_MOST_POINTS = 2**20
# Equal rows can differ in the last bits of their predictions, so those bits never count.
_NOISY_BITS = 16
_FRACTION_BITS = 52


class Points(NamedTuple):
    """Rows, or sets of rows that tie, each in one of some groups that are ranked apart.

    Attributes:
        score: What they are ranked by.
        weight, actual, expected: Their weight or exposure, and their totals.
    """

    group: np.ndarray
    score: np.ndarray
    weight: np.ndarray
    actual: np.ndarray
    expected: np.ndarray

    def take(self, order: np.ndarray) -> "Points":
        return Points(*(values[order] for values in self))

    def by_score(self) -> "Points":
        return self.take(np.argsort(self.score))

    def by_group(self) -> "Points":
        """Sort by group, keep the order within each, and merge the ties."""
        most = self.group.max(initial=0)
        if not most:
            return self.merged()
        small = self.group.astype(np.min_scalar_type(most))  # NumPy sorts those by counting.
        return self.take(np.argsort(small, kind="stable")).merged()

    def merged(self) -> "Points":
        """Add up neighbours that tie."""
        is_first = np.ones(len(self.score), bool)
        is_first[1:] = (self.score[1:] != self.score[:-1]) | (self.group[1:] != self.group[:-1])
        if is_first.all():
            return self
        places = np.cumsum(is_first) - 1
        sums = [np.bincount(places, values) for values in (self.weight, self.actual, self.expected)]
        return Points(self.group[is_first], self.score[is_first], *sums)


class RankedRows:
    """Collects rows in bounded memory. What it holds in the end does not depend on their order."""

    def __init__(self) -> None:
        self._pieces: list[Points] = []
        self._count = 0
        self._dropped_bits = _NOISY_BITS

    def add(self, rows: Points) -> None:
        nearest = (rows.score.view(np.int64) + 2 ** (_NOISY_BITS - 1)).view(np.float64)
        self._pieces.append(rows._replace(score=self._rounded(nearest)))
        self._count += len(nearest)
        if self._count > 2 * _MOST_POINTS:
            self._shrink()

    def by_score(self) -> Points:
        if self._count > _MOST_POINTS:
            self._shrink()
        return self._joined().by_score()

    def _joined(self) -> Points:
        return Points(*map(np.concatenate, zip(*self._pieces, strict=True)))

    def _shrink(self) -> None:
        points = self._joined().by_score().by_group()
        while len(points.score) > _MOST_POINTS and self._dropped_bits < _FRACTION_BITS:
            self._dropped_bits += 4
            points = points._replace(score=self._rounded(points.score)).merged()
        self._pieces = [points]
        self._count = min(len(points.score), _MOST_POINTS)

    def _rounded(self, score: np.ndarray) -> np.ndarray:
        return (score.view(np.int64) & -(2**self._dropped_bits)).view(np.float64)


class Lorenz(NamedTuple):
    """What the ranking says of each of some groups.

    Attributes:
        weight, actual, expected: `[groups]` totals.
        gini: `[groups]`: one less twice the area under the curve of the actual total's share
            against the weight's share, from the lowest score up.
        tenths: `[groups, tenths, 2]`: the actual and the expected total in each tenth of the
            weight. Rows that tie are shared among the tenths that they span.
    """

    weight: np.ndarray
    actual: np.ndarray
    expected: np.ndarray
    gini: np.ndarray
    tenths: np.ndarray

    @classmethod
    def of(cls, by_score: Points, groups: int) -> "Lorenz":
        points = by_score.by_group()
        bounds = np.searchsorted(points.group, np.arange(groups + 1))
        is_filled = np.diff(bounds) > 0

        def total(values: np.ndarray) -> np.ndarray:
            totals = np.zeros(groups)
            totals[is_filled] = np.add.reduceat(values, bounds[:-1][is_filled])
            return totals

        weight, actual, expected = map(total, (points.weight, points.actual, points.expected))
        # Each group spans one unit, so that a light group keeps its digits beside a heavy one.
        share = points.weight / weight[points.group]
        reached = np.append(0, np.cumsum(share))
        starts = reached[bounds[:-1]]
        middle = reached[1:] - share / 2 - starts[points.group]
        with np.errstate(invalid="ignore", divide="ignore"):
            gini = 2 * total(points.actual * middle) / actual - 1

        cuts = np.linspace(starts, reached[bounds[1:]], TENTHS + 1, axis=1)
        tenths = []
        for values in (points.actual, points.expected):
            so_far = np.append(0, np.cumsum(values / weight[points.group]))
            tenths.append(np.diff(np.interp(cuts, reached, so_far)) * weight[:, None])
        return cls(weight, actual, expected, gini, np.stack(tenths, axis=2))

    @property
    def auc(self) -> np.ndarray:
        """For an actual total that is the weight of one class, against the rest."""
        rest = self.weight - self.actual
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(rest > 0, (self.gini * self.weight / rest + 1) / 2, np.nan)
