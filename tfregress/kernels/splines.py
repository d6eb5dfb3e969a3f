"""The few cells that a smooth term has in each row."""

import numpy as np

from tfregress.kernels import kernel


@kernel
def cubic_cells(
    x: np.ndarray, knots: np.ndarray, pieces: np.ndarray, positions: np.ndarray, cells: np.ndarray
) -> None:
    """Fill `[rows, width]` positions and cells from `[intervals, width, 4]` cubic coefficients."""
    for row in range(len(x)):
        value, interval = min(max(x[row], knots[0]), knots[-1]), 0
        for knot in range(1, len(knots) - 1):  # Without branches, this beats a binary search.
            interval += value >= knots[knot]
        t = (value - knots[interval]) / (knots[interval + 1] - knots[interval])
        for at in range(cells.shape[1]):
            piece = pieces[interval, at]
            positions[row, at] = interval + at
            cells[row, at] = piece[0] + t * (piece[1] + t * (piece[2] + t * piece[3]))


@kernel
def crossed_cells(
    left: tuple[np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray],
    width: int,
    positions: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill in each row's Kronecker product of two sparse rows, the second `width` columns wide."""
    for row in range(len(cells)):
        at = 0
        for i in range(left[0].shape[1]):
            for j in range(right[0].shape[1]):
                positions[row, at] = left[0][row, i] * width + right[0][row, j]
                cells[row, at] = left[1][row, i] * right[1][row, j]
                at += 1
