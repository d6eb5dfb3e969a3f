"""Inner loops that NumPy cannot express, compiled by Numba.

Numba takes a third of a second to import, so other modules import a kernel only when they use it.

Coordinate descent takes its matrix as `(cells, rows, starts)`, as SciPy stores compressed columns.
A full column's `rows` are never read, so a dense matrix needs none.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core.caching import FunctionCache


class OptionalCache(FunctionCache):
    """A cache only saves time, so a kernel that cannot be read or written is compiled instead."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Damaged pickles raise errors of many kinds.
            self._forget()  # So that the next save replaces what is damaged.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # Saving also reads the index, which may still be damaged.
            self._forget()  # The index is written first, and may now name an older kernel's file.

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def kernel(function: Callable[..., Any], *liberties: str) -> Callable[..., Any]:
    """Compile a function at its first call, to run without the GIL, and keep the result on disk."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", *liberties})(
        function
    )
    if compiled is function:  # NUMBA_DISABLE_JIT is set.
        return np.errstate(all="ignore")(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
        compiled._cache = OptionalCache(function)  # `enable_caching` takes no class.
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `kernel` that may add in any order, as BLAS does, to use vector instructions."""
    return kernel(function, "reassoc")


@kernel
def cubic_cells(
    x: np.ndarray, knots: np.ndarray, pieces: np.ndarray, positions: np.ndarray, cells: np.ndarray
) -> None:
    """Fill `[rows, width]` positions and cells from `[intervals, width, 4]` cubic coefficients."""
    for row in range(len(x)):
        value = min(max(x[row], knots[0]), knots[-1])
        interval = 0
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
                    column = across[row, j]
                    factor = weight[row] * right[row, j]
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
            line = down[row, i]
            factor = weight[row] * left[row, i]
            gram[line, a] += factor * w
            gram[line, b] += factor * x
            gram[line, c] += factor * y
            gram[line, d] += factor * z


@kernel
def add_lower_grams(
    grams: np.ndarray,
    positions: np.ndarray,
    cells: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Do as `add_lower_gram` for `[rows, count]` weights, into `[size, size, count]` sums.

    The innermost loop runs along the weights, so it uses vector instructions.
    """
    rows, count = weights.shape
    if rows == 0:
        return
    for a in range(len(edges) - 1):
        own = slice(rows * edges[a], rows * edges[a + 1])
        down, left = positions[own].reshape(rows, -1), cells[own].reshape(rows, -1)
        for b in range(a + 1):
            other = slice(rows * edges[b], rows * edges[b + 1])
            across, right = positions[other].reshape(rows, -1), cells[other].reshape(rows, -1)
            for row in range(rows):
                for i in range(left.shape[1]):
                    line = down[row, i]
                    for j in range(right.shape[1]):
                        column = across[row, j]
                        factor = left[row, i] * right[row, j]
                        for at in range(count):
                            grams[line, column, at] += factor * weights[row, at]


@kernel
def add_by_cell(
    tables: np.ndarray, bins: np.ndarray, pairs: np.ndarray, values: np.ndarray
) -> None:
    """Add `[rows, sums]` values to a `[bins, bins, sums]` table for each pair of binned columns."""
    for pair in range(len(pairs)):
        table = tables[pair]
        down = bins[pairs[pair, 0]]
        across = bins[pairs[pair, 1]]
        for row in range(len(values)):
            for at in range(0, values.shape[1], 2):
                table[down[row], across[row], at] += values[row, at]
                table[down[row], across[row], at + 1] += values[row, at + 1]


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
    curvature, weight = curvatures
    slope, size = slopes
    gain = 0.0
    total = 0.0
    for i in range(len(slope)):
        total += size * slope[i]
    for at in order:
        column, places = _column(matrix, terms[at])
        is_full = len(column) == len(slope)
        product = np.float32(0)
        old = coef[at]
        if is_full:
            for i in range(len(column)):
                product += column[i] * slope[i]
        else:
            for i in range(len(column)):
                product += column[i] * slope[places[i]]
        gradient = size * product - means[at] * total + l2[at] * old
        second = squares[at] + l2[at]
        z = second * old - gradient
        new = (max(z - l1[at], 0.0) + min(z + l1[at], 0.0)) / second  # Soft thresholding.
        further = old + _RELAXATION * (new - old)
        if new * old > 0 and new * further > 0:
            new = further
        if new == old:
            continue
        coef[at] = new
        move = new - old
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
