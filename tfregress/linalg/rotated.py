"""A sparse matrix times a small change of basis, multiplied without forming the dense result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from tfregress.rows.block import Matrix, dense


@dataclass(frozen=True)
class Rotation:
    """The `kept` columns of the Kronecker product of some `factors`."""

    factors: Sequence[Matrix]
    kept: np.ndarray

    def __matmul__(self, coef: Matrix) -> np.ndarray:
        whole = np.zeros((math.prod(one.shape[1] for one in self.factors), coef.shape[1]))
        whole[self.kept] = dense(coef)
        return _kronecker_times(self.factors, whole)

    def transposed_times(self, sums: np.ndarray) -> np.ndarray:
        return _kronecker_times([one.T for one in self.factors], sums)[self.kept]

    def squared(self) -> "Rotation":
        return replace(self, factors=[one**2 for one in self.factors])


def _kronecker_times(factors: Sequence[Matrix], matrix: np.ndarray) -> np.ndarray:
    """Apply each factor along its own axis of the matrix's rows."""
    before = 1
    columns = matrix.shape[1]
    for factor in factors:
        stack = matrix.reshape(before, factor.shape[1], -1)
        if isinstance(factor, np.ndarray):
            matrix = factor @ stack
        else:
            flat = factor @ stack.swapaxes(0, 1).reshape(factor.shape[1], -1)
            matrix = flat.reshape(factor.shape[0], before, -1).swapaxes(0, 1)
        before *= factor.shape[0]
    return matrix.reshape(before, columns)


@dataclass(frozen=True)
class Rotated:
    """The matrix `cells @ rotation`. Each row of `cells` has a few values, which add up to 1."""

    cells: sparse.csr_array
    rotation: Rotation

    dtype = np.dtype(np.float64)
    __array_ufunc__ = None  # So that `array @ self` comes here.

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], len(self.rotation.kept)

    def __matmul__(self, coef: Matrix) -> np.ndarray:
        return self.cells @ (self.rotation @ coef)

    def __rmatmul__(self, weights: np.ndarray) -> np.ndarray:
        return self.rotation.transposed_times(self.cells.T @ weights.T).T

    def __getitem__(self, index: tuple[slice, Any]) -> "Rotated":
        """Take all rows of some columns."""
        return replace(self, rotation=replace(self.rotation, kept=self.rotation.kept[index[1]]))

    def bound_on_squares(self) -> "Rotated":
        """Return a matrix at least as large as this one's squares, by Jensen's inequality."""
        return replace(self, rotation=self.rotation.squared())

    def toarray(self) -> np.ndarray:
        return self @ np.eye(self.shape[1])


def rotated_grams(parts: Sequence[Matrix | Rotated], weights: np.ndarray) -> np.ndarray:
    """Return `[size, size, count]` Gram matrices of a column of ones and some parts, side by side.

    They are summed over the parts' stored cells, and only then rotated.

    Args:
        weights: `[rows, count]`, of either sign.
    """
    from tfregress.linalg.kernels import add_lower_gram, add_lower_grams

    rows, count = weights.shape
    stored: list[Any] = [
        np.ones((rows, 1)),
        *(part.cells if isinstance(part, Rotated) else part for part in parts),
    ]
    starts = np.cumsum([0, *(matrix.shape[1] for matrix in stored)])
    spans = list(map(slice, starts, starts[1:]))
    grams = np.zeros((starts[-1], starts[-1], count))

    scattered = {at: _even_rows(one) for at, one in enumerate(stored) if sparse.issparse(one)}
    edges = np.cumsum([0, *(cells.shape[1] for _, cells in scattered.values())])
    shifted = [(own + int(starts[at])).ravel() for at, (own, _) in scattered.items()]
    cells = np.concatenate([cells.ravel() for _, cells in scattered.values()])
    positions = np.concatenate(shifted, dtype=np.uint32, casting="unsafe")
    weights = np.array(weights, order="C")
    if count == 1:
        add_lower_gram(grams.reshape(len(grams), -1), positions, cells, edges, weights.ravel())
    else:
        add_lower_grams(grams, positions, cells, edges, weights)
    grams = np.where(np.tri(len(grams), dtype=bool)[..., None], grams, grams.swapaxes(0, 1))

    full = [at for at in range(len(stored)) if at not in scattered]
    own = np.r_[*(spans[at] for at in full)]
    columns = np.hstack([stored[at] for at in full])[:, :, None] * weights[:, None]
    columns = columns.reshape(rows, len(own) * count)
    products = np.vstack([matrix.T @ columns for matrix in stored]).reshape(-1, len(own), count)
    grams[:, own] = products
    grams[own] = products.swapaxes(0, 1)

    def rotated(grams: np.ndarray) -> np.ndarray:
        sums = grams.reshape(len(grams), -1)
        each = (
            part.rotation.transposed_times(sums[span]) if isinstance(part, Rotated) else sums[span]
            for part, span in zip(parts, spans[1:], strict=True)
        )
        return np.vstack([sums[:1], *each]).reshape(-1, *grams.shape[1:])

    return rotated(np.ascontiguousarray(rotated(grams).swapaxes(0, 1)))


def _even_rows(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return `[rows, width]` positions and values, with zeros to fill up any shorter rows."""
    counts = np.diff(matrix.indptr)
    shape = len(counts), counts.max(initial=0)
    if matrix.nnz == math.prod(shape):
        return matrix.indices.reshape(shape), matrix.data.reshape(shape)
    positions = np.zeros(shape, np.int32)
    cells = np.zeros(shape)
    filled = np.arange(shape[1]) < counts[:, None]
    positions[filled], cells[filled] = matrix.indices, matrix.data
    return positions, cells
