"""A column's distinct values with their weights, rounded only if they are too many."""

from typing import NamedTuple

import numpy as np

from tfregress.rows.runtime import Arrays


class Tally(NamedTuple):
    """Ascending values. Those that differ only in their last `dropped` bits are counted as one.

    As few bits are dropped as leave `most` values. So the result does not depend on the order
    of the rows, nor on how they are cut into blocks or shared among workers.

    Attributes:
        values: The least of each group of values.
        top: The largest of all, or minus infinity.
    """

    values: np.ndarray
    weights: np.ndarray
    top: float
    dropped: int
    most: int

    @classmethod
    def of(cls, numbers: np.ndarray, weight: np.ndarray, most: int) -> "Tally":
        """Count the numbers that are not missing and have weight."""
        if not (known := (weight > 0) & ~np.isnan(numbers)).all():
            numbers, weight = numbers[known], weight[known]
        if not len(numbers):
            return cls(numbers, weight, -np.inf, 0, most)
        if weight.min() == weight.max():
            ordered = np.sort(numbers)
        else:
            ordered, weight = numbers[order := np.argsort(numbers)], weight[order]
        return cls(ordered + 0.0, weight, ordered[-1], 0, most)._grouped()

    @staticmethod
    def merge(left: Arrays, right: Arrays) -> "Tally":
        a, b = Tally(*left), Tally(*right)
        order = np.argsort(values := np.append(a.values, b.values), kind="stable")
        weights, dropped = np.append(a.weights, b.weights)[order], max(a.dropped, b.dropped)
        return Tally(values[order], weights, max(a.top, b.top), dropped, a.most)._grouped()

    def quantiles(self, count: int) -> np.ndarray:
        """Return up to `count` distinct values, from the least to the largest, at even shares.

        A value that many rows have counts for one share only, so that it does not use up the rest.
        """
        if len(self.values) <= count and not self.dropped:
            return self.values
        weights = self.weights
        for _ in range(20):
            weights = np.minimum(weights, weights.sum() / (count - 1))
        ranks = np.cumsum(weights) - weights / 2
        wanted = np.linspace(ranks[0], ranks[-1], count)[:-1]
        # The nudge keeps rounding in the weights from deciding a tie.
        nearest = np.interp(wanted, ranks, np.arange(len(ranks))) + 0.5 + 1e-6
        return np.unique(np.append(self.values[nearest.astype(np.intp)], self.top))

    def _grouped(self) -> "Tally":
        if not len(self.values):
            return self
        bits, dropped = self.values.view(np.uint64), int(self.dropped)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= self.most:
            dropped = max(dropped, int(np.partition(changes, -self.most)[-self.most]).bit_length())
        starts = np.append(0, 1 + np.flatnonzero(changes >> np.uint64(dropped)))
        weights = np.add.reduceat(self.weights, starts)
        return self._replace(values=self.values[starts], weights=weights, dropped=dropped)
