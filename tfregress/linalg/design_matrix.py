"""The design matrix of a block, which is multiplied without being formed."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfregress.linalg.rotated import Rotated, rotated_grams
from tfregress.linalg.scaling import Scaling
from tfregress.rows.block import Matrix, Rows, are_ones, dense, ones
from tfregress.rows.threads import column_products, product


class Columns(NamedTuple):
    """One term's columns, `scaling(values)`.

    The scaling is applied to the small operand of each product, so the user's array is read in
    place and a sparse one stays sparse.
    """

    values: Matrix | Rotated
    scaling: Scaling | None = None

    def select(self, positions: np.ndarray) -> "Columns":
        if len(positions) == self.values.shape[1]:
            return self
        chosen = run_or_positions(positions)
        if self.scaling is None:
            return Columns(self.values[:, chosen])
        scaling = Scaling(self.scaling.center[chosen], self.scaling.scale[chosen])
        return Columns(self.values[:, chosen], scaling)

    def rounded(self) -> "Columns":
        if not isinstance(self.values, np.ndarray):
            return self
        scaling = self.scaling or Scaling.identity(self.values.shape[1])
        scaled = np.subtract(self.values, scaling.center, np.empty(self.values.shape, "f4"))
        scaled *= (1 / scaling.scale).astype(np.float32)
        return Columns(scaled)


@dataclass(frozen=True)
class DesignMatrix:
    """A column of ones, and then the columns of each term."""

    rows: int
    parts: Sequence[Columns]

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        total = None
        intercept = coef[0]
        for span, (values, scaling) in self._placed():
            slopes = coef[span]
            if scaling:
                slopes = slopes / scaling.scale[:, None]
                intercept = intercept - scaling.center @ slopes
            if total is None:
                total = _times(values, slopes)
            else:
                total += _times(values, slopes)
        if total is None:
            return coef[:1].repeat(self.rows, axis=0)
        total += intercept
        return total

    def weighted_sums(self, weights: np.ndarray) -> np.ndarray:
        """Return `matrix.T @ weights`, for weights of shape `[rows, outputs]`."""
        sums = [column_products(weights, part.values).T for part in self.parts]
        return self._standardized(np.vstack([np.dot(ones(self.rows), weights), *sums]))

    def weighted_squares(self, weights: np.ndarray) -> np.ndarray:
        """Return `(matrix ** 2).T @ weights`, or for a smooth term's columns an upper bound."""
        total = weights.sum(axis=0)
        squares = [total]
        for values, scaling in self.parts:
            second = column_products(weights, _squared(values)).T
            if scaling:
                center, scale = scaling.center[:, None], scaling.scale[:, None]
                first = column_products(weights, values).T
                second = (second - 2 * center * first + center**2 * total) / scale**2
            squares.append(second)
        return np.vstack(squares)

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """Return `matrix.T @ diag(weight) @ matrix`, for weights that are not negative."""
        if self._is_rotated:
            return next(self.signed_grams([weight]))
        is_unweighted = are_ones(weight)
        rows = slice(None) if is_unweighted or weight.all() else np.flatnonzero(weight > 0)
        precision = self.parts[0].values.dtype if self.parts else np.float64
        root = (weight if is_unweighted else np.sqrt(weight[rows]))[:, None]
        root = root.astype(precision, copy=False)
        factors = None if is_unweighted else root
        parts = [root, *(_rows_for_gram(part.values, rows, factors) for part in self.parts)]
        spans = [slice(0, 1), *(span for span, _ in self._placed())]
        gram = np.empty((spans[-1].stop, spans[-1].stop))
        for i, j in itertools.combinations_with_replacement(range(len(parts)), 2):
            gram[spans[j], spans[i]] = _product(parts[j], parts[i], root)
            if i != j:
                gram[spans[i], spans[j]] = gram[spans[j], spans[i]].T
        return self._standardized(self._standardized(gram).T)

    def signed_gram(self, weight: np.ndarray) -> np.ndarray:
        """Return `gram` for weights of either sign."""
        if weight.min(initial=0) == 0:
            return self.gram(weight)
        if weight.max() <= 0:
            return -self.gram(-weight)
        return self.gram(np.maximum(weight, 0)) - self.gram(np.maximum(-weight, 0))

    def signed_grams(self, weights: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield `signed_gram` for each of some weights. Smooth terms take many in one sweep."""
        if not self._is_rotated:
            yield from map(self.signed_gram, weights)
            return
        parts = [part.values for part in self.parts]
        size = 1 + sum(values.shape[1] for values in parts)
        full = 1 + sum(values.shape[1] for values in parts if isinstance(values, np.ndarray))
        # The sums, and the weighted copies of the dense columns, each take up to 32 MB.
        most = max(min(2**22 // max(size**2, self.rows * full), 64), 1)
        weights = iter(weights)
        while batch := list(itertools.islice(weights, most)):
            for gram in rotated_grams(parts, np.array(batch).T).transpose(2, 0, 1):
                yield self._standardized(self._standardized(np.ascontiguousarray(gram)).T)

    @property
    def _is_rotated(self) -> bool:
        return any(isinstance(part.values, Rotated) for part in self.parts)

    def to_array(self) -> np.ndarray:
        array = np.empty((self.rows, 1 + sum(part.values.shape[1] for part in self.parts)))
        array[:, 0] = 1
        for span, (values, scaling) in self._placed():
            np.subtract(dense(values), scaling.center if scaling else 0.0, out=array[:, span])
            if scaling:
                array[:, span] /= scaling.scale
        return array

    def select(self, positions: np.ndarray) -> "DesignMatrix":
        """Keep the columns at some ascending positions, of which the first is the intercept's."""
        parts = []
        for span, part in self._placed():
            first, last = np.searchsorted(positions, [span.start, span.stop])
            if first < last:
                parts.append(part.select(positions[first:last] - span.start))
        return DesignMatrix(self.rows, parts)

    def rounded(self) -> "DesignMatrix":
        """Standardise dense columns into float32, whose products are twice as fast."""
        return DesignMatrix(self.rows, [part.rounded() for part in self.parts])

    def row_squares(self, weights: np.ndarray) -> np.ndarray:
        """Return `matrix ** 2 @ weights`, for a weight for each column."""
        squares = np.full(self.rows, float(weights[0]))
        for span, (values, scaling) in self._placed():
            own = weights[span] / scaling.scale**2 if scaling else weights[span]
            squares += (_squared(values) @ own[:, None])[:, 0]
            if scaling:
                squares += scaling.center**2 @ own
                squares -= (values @ (2 * scaling.center * own)[:, None])[:, 0]
        return squares

    def _placed(self) -> Iterator[tuple[slice, Columns]]:
        spans = spans_of([part.values.shape[1] for part in self.parts], start=1)
        return zip(spans, self.parts, strict=True)

    def _standardized(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums over `[1, values]` into sums over `[1, scaled values]`, in place."""
        for span, (_, scaling) in self._placed():
            if scaling:
                scaling.of_sums(sums[span], sums[0])
        return sums


def spans_of(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Lay runs of some sizes end to end, and return the positions of each."""
    spans = []
    for size in sizes:
        spans.append(slice(start, start + size))
        start += size
    return spans


def run_or_positions(positions: np.ndarray) -> slice | np.ndarray:
    """Return adjacent positions as a slice, which takes columns without copying them."""
    if not len(positions):
        return slice(0)
    first, last = int(positions[0]), int(positions[-1])
    return slice(first, last + 1) if (np.diff(positions) == 1).all() else positions


def indicators(codes: np.ndarray, counts: Sequence[int]) -> sparse.csr_array:
    """Return the indicators of `[rows, columns]` level numbers. The level -1 has none."""
    present, firsts, row_starts = _layout(len(codes), tuple(counts))
    if codes.min(initial=0) < 0:
        present = (codes >= 0).ravel().astype(np.float64)
        codes = np.maximum(codes, 0)
    cells = present, codes.ravel() + firsts, row_starts
    return sparse.csr_array(cells, shape=(len(codes), sum(counts)))


@functools.lru_cache(4)
def _layout(rows: int, counts: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Return the arrays that blocks of one length share. They cost as much as a product."""
    firsts = np.tile(np.cumsum([0, *counts[:-1]], dtype=np.int32), rows)
    row_starts = np.arange(0, len(firsts) + 1, len(counts), dtype=np.int32)
    layout = np.ones(len(firsts)), firsts, row_starts
    for array in layout:
        array.flags.writeable = False
    return layout


def _rows_for_gram(matrix: Matrix, rows: Rows, factors: np.ndarray | None) -> Matrix:
    """Take some rows. Dense ones are multiplied by their factors, and sparse ones are not."""
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix if isinstance(rows, slice) else matrix[rows])
    if factors is None:
        return matrix
    if isinstance(rows, slice):
        return matrix * factors
    taken = matrix[rows]
    taken *= factors
    return taken


def _product(left: Matrix, right: Matrix, factors: np.ndarray) -> np.ndarray:
    """Return `left.T @ right`, with the rows of each sparse side multiplied by `factors`."""
    if not (sparse.issparse(left) or sparse.issparse(right)):
        return column_products(left, right)
    if not sparse.issparse(left):
        return _product(right, left, factors).T
    if not sparse.issparse(right):
        return left.T @ np.multiply(right, factors, order="C")
    return _sparse_product(left, right, np.square(factors[:, 0], dtype=np.float64))


def _sparse_product(
    left: sparse.csr_array, right: sparse.csr_array, weight: np.ndarray
) -> np.ndarray:
    cells = np.diff(right.indptr)
    if left is right and len(cells) and cells.min() == cells.max() <= 8 and (right.data == 1).all():
        return _cross_table(right.indices.reshape(len(cells), -1), weight, right.shape[1])
    weighted = right.data * weight.repeat(cells), right.indices, right.indptr
    return dense(left.T @ sparse.csr_array(weighted, shape=right.shape))


def _cross_table(positions: np.ndarray, weight: np.ndarray, width: int) -> np.ndarray:
    """Return the Gram matrix of indicators, from the `[rows, few]` positions of their ones.

    Counting pairs takes a sixth of the time of a sparse product.
    """
    columns = np.ascontiguousarray(positions.T, np.intp)
    table = np.zeros((width, width))
    for first, second in itertools.combinations(columns, 2):
        counts = np.bincount(first * width + second, weight)
        table.ravel()[: len(counts)] += counts
    table += table.T
    table[np.diag_indices(width)] += sum(np.bincount(column, weight, width) for column in columns)
    return table


def _squared(matrix: Matrix | Rotated) -> Matrix | Rotated:
    return matrix.bound_on_squares() if isinstance(matrix, Rotated) else matrix**2


def _times(matrix: Matrix | Rotated, coef: np.ndarray) -> np.ndarray:
    if not isinstance(matrix, np.ndarray):
        return matrix @ coef
    return product(coef.T, matrix.T).T  # For a few outputs, BLAS is faster this way round.
