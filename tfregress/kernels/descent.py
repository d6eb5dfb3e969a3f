"""Coordinate descent on a matrix that is stored column by column.

The matrix is `(cells, rows, starts)`, as SciPy stores compressed columns. A full column's `rows`
are never read, so a dense matrix needs none.
"""

from typing import TypeAlias

import numpy as np

from tfregress.kernels import kernel, summing_kernel

Stored: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
#: A vector in float32, and its unit: the sum of the original's absolute values.
Single: TypeAlias = tuple[np.ndarray, float]

# Successive over-relaxation: going this much further than each minimum saves a fifth of the sweeps.
_RELAXATION = 1.3


@summing_kernel
def sweep(
    matrix: Stored,
    terms: np.ndarray,
    order: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    curvatures: Single,
    slopes: Single,
) -> float:
    """Move each of some terms in turn to its soft-thresholded minimum. Return the model's gain.

    The intercept follows each move, as if the column were centred, but the caller adds that up.

    Args:
        order: The positions in `terms`, in the order of their turns.
        coef, l1, l2: One for each of `terms`. The first is changed in place.
        means, squares: Their columns' means and centred sums of squares, weighted by `curvatures`.
        slopes: The quadratic model's derivative in each row's `eta`, changed in place.
    """
    (curvature, weight), (slope, size) = curvatures, slopes
    gain, total = 0.0, 0.0
    for i in range(len(slope)):
        total += size * slope[i]
    for at in order:
        column, places = _column(matrix, terms[at])
        is_full, product, old = len(column) == len(slope), np.float32(0), coef[at]
        if is_full:
            for i in range(len(column)):
                product += column[i] * slope[i]
        else:
            for i in range(len(column)):
                product += column[i] * slope[places[i]]
        gradient, second = size * product - means[at] * total + l2[at] * old, squares[at] + l2[at]
        z = second * old - gradient
        new = (max(z - l1[at], 0.0) + min(z + l1[at], 0.0)) / second  # Soft thresholding.
        further = old + _RELAXATION * (new - old)
        if new * old > 0 and new * further > 0:
            new = further
        if new == old:
            continue
        coef[at], move = new, new - old
        gain += l1[at] * (abs(old) - abs(new)) - move * (gradient + second * move / 2)
        total += move * means[at] * weight
        factor = np.float32(move * weight / size)
        if is_full:
            for i in range(len(column)):
                slope[i] += factor * curvature[i] * column[i]
        else:
            for i in range(len(column)):
                slope[places[i]] += factor * curvature[places[i]] * column[i]
    return gain


@summing_kernel
def add_columns(matrix: Stored, terms: np.ndarray, factors: np.ndarray, total: np.ndarray) -> None:
    """Add `X[:, terms] @ factors` to `total`."""
    for at in range(len(terms)):
        column, places = _column(matrix, terms[at])
        factor = factors[at]
        if len(column) == len(total):
            for i in range(len(column)):
                total[i] += factor * column[i]
        else:
            for i in range(len(column)):
                total[places[i]] += factor * column[i]


@summing_kernel
def sum_powers(matrix: Stored, terms: np.ndarray, weight: np.ndarray, sums: np.ndarray) -> None:
    """Write `weight @ X[:, terms]` and `weight @ X[:, terms] ** 2` in the two rows of `sums`."""
    for at in range(len(terms)):
        column, places = _column(matrix, terms[at])
        mean = square = weight.dtype.type(0)
        if len(column) == len(weight):
            for i in range(len(column)):
                mean += weight[i] * column[i]
                square += weight[i] * column[i] * column[i]
        else:
            for i in range(len(column)):
                mean += weight[places[i]] * column[i]
                square += weight[places[i]] * column[i] * column[i]
        sums[0, at], sums[1, at] = mean, square


@kernel
def _column(matrix: Stored, term: int) -> tuple[np.ndarray, np.ndarray]:
    cells, rows, starts = matrix
    return cells[starts[term] : starts[term + 1]], rows[starts[term] : starts[term + 1]]
