"""Least squares in one pass: the raw columns' Gram matrix holds their means and deviations too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.linalg.design_matrix import Columns, DesignMatrix
from tfregress.linalg.scaling import Moments, Scaling
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.terms.term import Term

# For wider rows, a pass for the moments costs nothing beside the Gram matrix.
_MOST_COLUMNS = 1024


class _IncompleteError(Exception):
    """A row has a gap, an infinity or no weight."""


@dataclass(frozen=True)
class RawSums:
    """The weighted Gram matrix of `[1, numbers, target - shift]`."""

    gram: np.ndarray
    shift: float

    @classmethod
    def of(cls, source: Source, terms: Sequence[Term]) -> Self | None:
        """Sum a large array, unless it needs filling or centring. Some of its rows go first."""
        rows = sum(source.sizes)
        if rows <= 2 * source.rows_per_block or len(terms) > 1 or not terms[0].plain:
            return None
        is_one_array = len(source.parts) == 1 and source.is_all_in_memory
        if not is_one_array or source.is_sparse or source.accelerator:
            return None
        some = source.take(slice(0, rows, rows // 128 + 1))
        columns = some.numbers.shape[1]
        takes_all = np.array_equal(terms[0].numbers, np.arange(columns))
        if not takes_all or columns > _MOST_COLUMNS or some.offset is not None:
            return None
        shift = float(some.target.mean())

        def step(block: Block) -> Arrays:
            parts = block.numbers.astype(np.float64, copy=False), (block.target - shift)[:, None]
            with np.errstate(over="ignore", invalid="ignore"):
                gram = DesignMatrix(len(block), list(map(Columns, parts))).gram(block.weight)
            if not (block.all_count and (gram.diagonal() < 1e300).all()):
                raise _IncompleteError
            return (gram,)

        try:
            if not cls(step(some)[0], shift)._keeps_digits:
                return None
            sums = cls(source.cut_for_gram(columns).fold(step)[0], shift)
        except _IncompleteError:
            return None
        return sums if sums._keeps_digits else None

    @property
    def moments(self) -> Moments:
        """Those of the numbers."""
        weight = self.gram[0, 0]
        mean = self.gram[0, 1:-1] / weight
        none = np.zeros(len(mean), np.int64)
        return Moments(np.full(len(mean), weight), mean, self._centred_squares[:-1], none, none)

    def normal_equations(self, scaling: Scaling, target_shift: float) -> Arrays:
        """Return `Design.sums_over` all rows, for the numbers so scaled."""
        center = np.append(scaling.center, target_shift - self.shift)
        scale = np.append(scaling.scale, 1)
        gram = self.gram.copy()
        for side in (gram, gram.T):
            Scaling(center, scale).of_sums(side[1:], side[0])
        return gram[:-1, :-1], gram[:-1, -1:], gram[-1, -1]

    @property
    def _centred_squares(self) -> np.ndarray:
        sums = self.gram[0, 1:]
        return self.gram.diagonal()[1:] - sums * (sums / self.gram[0, 0])

    @property
    def _keeps_digits(self) -> bool:
        """Whether subtracting the means cancels at most three digits of each column's squares."""
        return bool((self._centred_squares >= 1e-3 * self.gram.diagonal()[1:]).all())
