"""The factor R of a design's QR decomposition, for when squaring would lose too many digits."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.threads import column_products
from tfregress.solvers.design import Design

EPSILON = float(np.finfo(np.float64).eps)
# Telling a pivot below this from zero takes a third pass.
_TINY_PIVOT = 1e-10

#: Gives each row's `B`, `[rows, depth, outputs]`. The matrix to factor is the mean of
#: `(B.T @ B) ⊗ x xᵀ`, in the coefficients of a `[terms, outputs]` mask, taken output by output.
Roots: TypeAlias = Callable[[Block, DesignMatrix], np.ndarray]


def triangle(rows: np.ndarray) -> np.ndarray:
    """Return R of a matrix, which may be overwritten."""
    (packed, _), _ = linalg.qr(rows, mode="raw", overwrite_a=True, check_finite=False)
    return np.triu(packed[: rows.shape[1]])


def householder(design: Design, chosen: np.ndarray, roots: Roots) -> np.ndarray:
    """Factor each block by Householder reflections, and then the stacked factors (TSQR)."""
    outputs, positions = np.nonzero(chosen.T)

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        root = roots(block, terms) / np.sqrt(design.weight)
        factors = root[:, :, outputs] if chosen.shape[1] > 1 else root
        rows = terms.to_array()[:, None, positions] * factors
        return (triangle(rows.reshape(-1, len(positions))),)

    source = design.source.cut(sizes.ordinary(max(len(chosen), len(positions))) // chosen.shape[1])
    (r,) = source.fold(step, lambda left, right: (triangle(np.vstack([*left, *right])),))
    return r


def cholesky_twice(
    design: Design, chosen: np.ndarray, roots: Roots, gram: np.ndarray, least_pivot: float
) -> np.ndarray:
    """Correct the factor of a Gram matrix in a second pass (CholeskyQR2).

    If `XᵀX ≈ R₁ᵀR₁`, then `Q = X R₁⁻¹` is far better conditioned than X, and `QᵀQ = R₂ᵀR₂` gives
    `R = R₂R₁`. Pivoting puts the nearly dependent columns last. Only those columns of Q are
    computed, since the others are orthonormal already, so the cost grows with their number.

    Args:
        least_pivot: A column with a smaller share of its norm left is nearly dependent.
    """
    scale = _roots_or_ones(gram.diagonal())
    r, order = _pivoted_cholesky(gram / np.outer(scale, scale), len(gram) * EPSILON)
    outputs, terms = np.nonzero(chosen.T)

    def count_above(pivot: float) -> int:
        return int(np.count_nonzero(np.abs(r.diagonal()) > pivot))

    def correct(strong: int, floor: float) -> None:
        """Replace `r` by `R₂ @ r`, and pivot its columns past the `strong` ones anew."""
        weak = slice(strong, None)
        lost = count_above(floor)
        r[lost:, lost:] = floor * np.eye(len(r) - lost)
        inverse = lapack.dtrtri(r)[0] / scale[order, None]
        directions = np.zeros((*chosen.shape, len(r) - strong))
        directions[terms[order], outputs[order]] = inverse[:, weak]
        squares, sums = _products_along(design, roots, directions)

        # QᵀQ is [[I, cross], [crossᵀ, squares]], so R₂ is [[I, cross], [0, corner]].
        cross = inverse[:, :strong].T @ sums[terms[order], outputs[order]]
        norms = _roots_or_ones(squares.diagonal())
        corner, moved = _pivoted_cholesky((squares - cross.T @ cross) / np.outer(norms, norms))
        r[:strong, weak] += cross @ r[weak, weak]
        corner, moved = linalg.qr(
            corner @ (norms[:, None] * r[weak, weak])[moved], mode="r", pivoting=True
        )
        r[:, weak] = r[:, weak][:, moved]
        order[weak] = order[weak][moved]
        r[weak, weak] = corner

    correct(min(count_above(least_pivot), len(r) - 1), np.sqrt(len(r) * EPSILON))
    if count_above(16 * EPSILON) > count_above(_TINY_PIVOT):
        correct(count_above(_TINY_PIVOT), _TINY_PIVOT)
    return triangle(r[:, np.argsort(order)] * scale)


def _products_along(design: Design, roots: Roots, directions: np.ndarray) -> Arrays:
    """Return the means `WᵀW` and `XᵀW`, where `W = X @ directions`, `[terms, outputs, count]`."""
    size, outputs, count = directions.shape

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        root = roots(block, terms)
        moves = (terms @ directions.reshape(size, -1)).reshape(len(block), outputs, count)
        along = root * moves if outputs == 1 else root @ moves
        back = root * along if outputs == 1 else root.mT @ along
        along = along.reshape(-1, count)
        back = back.reshape(len(block), outputs * count)
        return column_products(along, along), terms.weighted_sums(back)

    squares, sums = design.source.cut_for(outputs=outputs * count).cut_for_gram(count).fold(step)
    return squares / design.weight, sums.reshape(directions.shape) / design.weight


def _pivoted_cholesky(matrix: np.ndarray, noise: float = EPSILON) -> tuple[np.ndarray, np.ndarray]:
    """Return the factor of a matrix's columns in some order, and that order.

    The factor's rows are zero once no diagonal entry above `noise` is left.
    """
    r, pivots, rank, _ = lapack.dpstrf(matrix, tol=noise)
    r[rank:] = 0
    return np.triu(r), pivots - 1


def _roots_or_ones(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(squares > 0, squares, 1))


def independent_columns(r: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Go left to right, and mask out each column that the earlier ones give to within rounding.

    A column's pivot is the residual of its regression on the earlier ones. That must be well above
    its own rounding error, plus theirs times the regression's slopes.
    """
    independent = np.zeros(r.shape[1], bool)
    noise = np.linalg.norm(r, axis=0) * rounding
    rank = _clearly_independent(r, noise)
    independent[:rank] = True
    for column in range(rank, len(independent)):
        if rank == len(r):
            break
        allowed = noise[column]
        if rank and abs(r[rank, rank]) < 1e10 * allowed:
            slopes = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank], check_finite=False)
            allowed += np.linalg.norm(slopes * noise[independent])
        if abs(r[rank, rank]) > 64 * allowed:
            independent[column] = True
            rank += 1
        elif r.shape[1] > rank + 1:
            _, r = linalg.qr_delete(np.eye(len(r)), r, rank, which="col", check_finite=False)
    return independent


def _clearly_independent(r: np.ndarray, noise: np.ndarray) -> int:
    """Count the leading columns that pass by a margin, from their regressions in `inv(r)`."""
    side = int(np.append(r.diagonal() != 0, False).argmin())
    if not side:
        return 0
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.linalg.norm(noise[:side, None] * lapack.dtrtri(r[:side, :side])[0], axis=0)
    return int(np.append(errors < 1 / 100, False).argmin())
