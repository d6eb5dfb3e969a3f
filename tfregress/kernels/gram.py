"""The Gram matrix of sparse terms that have the same number of cells in every row."""

import numpy as np

from tfregress.kernels import kernel


@kernel
def add_lower_gram(
    gram: np.ndarray,
    positions: np.ndarray,
    cells: np.ndarray,
    edges: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Add `X.T @ diag(weight) @ X` to each term's own block and to the blocks left of it.

    One pair of terms is taken at a time, so that its block stays in the processor's cache.

    Args:
        positions, cells: Each term's `[rows, width]` columns and values, flat and end to end.
        edges: The running sum of the terms' widths, from 0.
    """
    rows = len(weight)
    if rows == 0:
        return
    for a in range(len(edges) - 1):
        own = slice(rows * edges[a], rows * edges[a + 1])
        down, left = positions[own].reshape(rows, -1), cells[own].reshape(rows, -1)
        for b in range(a + 1):
            other = slice(rows * edges[b], rows * edges[b + 1])
            across, right = positions[other].reshape(rows, -1), cells[other].reshape(rows, -1)
            if right.shape[1] == 4:
                _add_four_wide(gram, down, left, across, right, weight)
                continue
            for row in range(rows):
                for j in range(right.shape[1]):
                    column, factor = across[row, j], weight[row] * right[row, j]
                    for i in range(left.shape[1]):
                        gram[down[row, i], column] += left[row, i] * factor


@kernel
def _add_four_wide(
    gram: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    across: np.ndarray,
    right: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Most smooth terms have four cells, and unrolling their loop halves its time."""
    for row in range(len(weight)):
        a, b, c, d = across[row, 0], across[row, 1], across[row, 2], across[row, 3]
        w, x, y, z = right[row, 0], right[row, 1], right[row, 2], right[row, 3]
        for i in range(left.shape[1]):
            line, factor = down[row, i], weight[row] * left[row, i]
            gram[line, a] += factor * w
            gram[line, b] += factor * x
            gram[line, c] += factor * y
            gram[line, d] += factor * z
