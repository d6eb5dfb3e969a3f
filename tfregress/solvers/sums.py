"""Sums of the design matrix's rows by a key, such as a level or a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfregress.linalg.rotated import Rotated
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Rows
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.terms.basis import Basis
from tfregress.terms.smooth import Smooth


class Parts(NamedTuple):
    """A matrix whose first columns are dense, and whose others are sparse."""

    numbers: np.ndarray
    levels: sparse.csr_array

    def dense(self, rows: Rows = slice(None)) -> np.ndarray:
        if not self.levels.shape[1]:
            return self.numbers[rows]
        return np.hstack([self.numbers[rows], self.levels[rows].toarray()])

    def times(self, matrix: np.ndarray) -> np.ndarray:
        upper, lower = np.split(matrix, [self.numbers.shape[1]])
        return self.numbers @ upper + self.levels @ lower

    def to_arrays(self) -> Arrays:
        levels = self.levels
        return self.numbers, levels.data, levels.indices, levels.indptr, levels.shape[1]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Parts":
        numbers, *cells, width = arrays
        return cls(numbers, sparse.csr_array(tuple(cells), shape=(len(numbers), int(width))))


@dataclass(frozen=True)
class SplitTerms:
    """The design matrix as `Parts`: the intercept and the numeric terms, and then the indicators.

    The cells of any smooth terms come last, and `dense` turns their sums into those of columns.

    Attributes:
        without: The position in `basis.levels` of a category to leave out.
    """

    basis: Basis
    without: int | None = None

    @cached_property
    def numeric(self) -> np.ndarray:
        return np.flatnonzero(~self.basis.is_level & ~self.basis.is_smooth)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each column's position among the coefficients."""
        spans = [self.basis.levels[which].span for which in self._categories]
        return np.r_[self.numeric, *spans, np.flatnonzero(self.basis.is_smooth)].astype(np.intp)

    def of(self, block: Block) -> Parts:
        matrix = self.basis.matrix(block)
        levels = self._indicators(block)
        cells = [values.cells for values, _ in matrix.parts if isinstance(values, Rotated)]
        if cells:
            levels = sparse.hstack([levels, *cells], format="csr")
        return Parts(matrix.select(self.numeric).to_array(), levels)

    def dense(self, sums: Parts, rows: Rows) -> np.ndarray:
        """Return some of the sums of rows that `of` gave, in the columns at `positions`."""
        stored = sums.dense(rows)
        start = len(self.positions) - self.basis.is_smooth.sum()
        columns = [stored[:, :start]]
        for term in self.basis.terms:
            if isinstance(term, Smooth):
                stop = start + prod(factor.shape[0] for factor in term.rotation.factors)
                centers = stored[:, :1] * term.scaling_or_identity.center
                columns.append(term.rotation.transposed_times(stored[:, start:stop].T).T - centers)
                start = stop
        return np.hstack(columns)

    def _indicators(self, block: Block) -> sparse.csr_array:
        if not self._categories:
            return sparse.csr_array((len(block), 0))
        all_codes = self.basis.level_codes(block)
        codes = np.column_stack([all_codes[which] for which in self._categories])
        starts = np.cumsum([0, *(len(self.basis.levels[w].shares) for w in self._categories)])
        cells = (codes >= 0).ravel().astype(float), (np.maximum(codes, 0) + starts[:-1]).ravel()
        rows = np.arange(0, codes.size + 1, codes.shape[1])
        return sparse.csr_array((*cells, rows), shape=(len(block), starts[-1]))

    @property
    def _categories(self) -> list[int]:
        return [which for which in range(len(self.basis.levels)) if which != self.without]


def sums_by(
    source: Source, count: int, step: Callable[[Block], tuple[np.ndarray, np.ndarray, Parts]]
) -> Parts:
    """Add up the rows of all workers, each times a factor, by keys from 0 to `count`.

    Args:
        step: Gives a block's keys and factors, both `[rows, sums that a row enters]`, and its rows.
    """

    def of_block(block: Block) -> tuple[Rows, Parts]:
        keys, factors, parts = step(block)
        starts = np.arange(0, keys.size + 1, keys.shape[1])

        def members(keys: np.ndarray, count: int) -> sparse.csc_array:
            return sparse.csc_array((factors.ravel(), keys.ravel(), starts), (count, len(keys)))

        if parts.levels.shape[1]:
            levels = members(keys, count).tocsr() @ parts.levels
        else:
            levels = sparse.csr_array((count, 0))
        if count <= keys.size:
            return slice(None), Parts(members(keys, count) @ parts.numbers, levels)
        present, local = np.unique(keys, return_inverse=True)
        return present, Parts(members(local, len(present)) @ parts.numbers, levels)

    def of_worker() -> Arrays:
        numbers = np.empty(0)
        levels = sparse.csr_array((0, 0))
        for present, sums in source.each(of_block):
            if not numbers.size:
                numbers = np.zeros((count, sums.numbers.shape[1]))
                levels = 0 * sums.levels
            numbers[present] += sums.numbers
            levels += sums.levels
        return Parts(numbers, levels).to_arrays() if numbers.size else ()

    def merge(*pair: Arrays) -> Arrays:
        left, right = map(Parts.from_arrays, pair)
        return Parts(left.numbers + right.numbers, left.levels + right.levels).to_arrays()

    total = Parts.from_arrays(source.merged(of_worker, merge))
    source.runtime.progress.pass_done()
    return total
