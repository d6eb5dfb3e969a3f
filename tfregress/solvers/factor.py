"""The triangular factor of a design: by Cholesky when that is safe, and otherwise by QR."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.threads import threads_to_factor
from tfregress.terms.design import Design
from tfregress.terms.matrix import DesignMatrix

EPSILON = float(np.finfo(np.float64).eps)
#: Where Cholesky's factor of a Hessian may be further off than this, QR gives the factor.
MOST_CHOLESKY_ERROR = 1e-6
_COLLINEAR = 1e11


@dataclass(frozen=True)
class Factor:
    """An upper triangular `r`, with `r.T @ r` the Gram matrix of the `kept` terms plus a ridge.

    Attributes:
        error: A bound on the relative error of a solve through `r`.
    """

    r: np.ndarray
    kept: np.ndarray
    error: float

    @property
    def is_collinear(self) -> bool:
        """Whether the Gram matrix, with its diagonal scaled to 1, has a huge condition number."""
        return self.error > EPSILON * _COLLINEAR and cholesky(self.r.T @ self.r)[1] > _COLLINEAR


def submatrix(matrix: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Copy the rows and columns of a mask."""
    return matrix.copy() if mask.all() else matrix[mask].compress(mask, axis=1)


def add_to_diagonal(matrix: np.ndarray, amounts: np.ndarray | float) -> None:
    np.einsum("ii->i", matrix)[:] += amounts


def cholesky(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Factor a symmetric matrix, overwriting it.

    Return the factor, and the condition number once the diagonal is scaled to 1. That is
    infinite if the matrix is not positive definite.
    """
    if not matrix.size:
        return matrix, 1.0
    if not (matrix.diagonal() > 0).all():
        return matrix, math.inf
    scale = np.sqrt(matrix.diagonal())
    matrix /= scale
    matrix /= scale[:, None]
    norm = lapack.dlange("1", matrix.T)
    with threads_to_factor(len(matrix)):
        r, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    inverse_condition = 0.0 if failed else lapack.dpocon(r, norm)[0]
    r *= scale
    return r, 1 / inverse_condition if inverse_condition > 0 else math.inf


def positive_factor(matrix: np.ndarray) -> np.ndarray:
    """Factor a Hessian that may be singular, raising its diagonal as little as will do."""
    diagonal = matrix.diagonal() + 1e-300
    for damping in (1e-12, 1e-9, 1e-6, 1e-3, 1.0):
        damped = matrix.copy()
        np.fill_diagonal(damped, np.abs(diagonal) * (1 + damping))
        with threads_to_factor(len(matrix)):
            r, failed = lapack.dpotrf(damped.T, overwrite_a=True, clean=False)
        if not failed:
            return r
    return np.diag(np.sqrt(np.abs(diagonal)))


def solve(r: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve `r.T @ r @ x = vector`."""
    if not len(vector):
        return vector
    return linalg.blas.dtrsv(r, linalg.blas.dtrsv(r, vector, trans=1))


def factor_design(design: Design, terms: np.ndarray, ridge: np.ndarray) -> Factor:
    """Factor the terms in a mask. Without a ridge, leave out each that depends on others."""
    gram = submatrix(design.normal_equations.gram, terms)
    add_to_diagonal(gram, ridge[terms])
    if design.basis.has_smooths:  # QR would make their columns dense.
        return Factor(positive_factor(gram), terms, 1e-3)
    r, condition = cholesky(gram)
    error = EPSILON * design.basis.cancellation * condition
    # Refinement mends a solution, but standard errors come straight from the factor.
    if error < (1e-3 if ridge.any() else 1e-8):
        return Factor(r, terms, error)
    r = factor_rows(design, terms[:, None], lambda block, _: np.sqrt(block.weight)[:, None, None])
    if ridge.any():
        return Factor(_triangle(np.vstack([r, np.diag(np.sqrt(ridge[terms]))])), terms, 1e-3)
    order, independent = (
        np.argsort(design.precedence[terms], kind="stable"),
        np.empty(len(gram), bool),
    )
    ordered = _triangle(r[:, order]) if design.basis.levels else r
    independent[order] = independent_columns(ordered, design.rounding[terms][order])
    kept = terms.copy()
    kept[terms] = independent
    return Factor(
        np.asfortranarray(r if independent.all() else _triangle(r[:, independent])), kept, 1e-3
    )


def _triangle(rows: np.ndarray) -> np.ndarray:
    (packed, _), _ = linalg.qr(rows, mode="raw", overwrite_a=True, check_finite=False)
    return np.triu(packed[: rows.shape[1]])


def factor_rows(
    design: Design,
    chosen: np.ndarray,
    roots: Callable[[Block, DesignMatrix], np.ndarray],
    depth: int = 1,
) -> np.ndarray:
    """Factor the mean of `(B.T @ B) ⊗ x xᵀ` by QR in blocks, losing no digit to squaring.

    Args:
        chosen: The `[terms, outputs]` mask of the coefficients, taken output by output.
        roots: Gives each row's `B`, `[rows, depth, outputs]`.
    """
    outputs, positions = np.nonzero(chosen.T)

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        root = roots(block, terms) / np.sqrt(design.weight)
        factors = root[:, :, outputs] if chosen.shape[1] > 1 else root
        rows = terms.to_array()[:, None, positions] * factors
        return (_triangle(rows.reshape(len(block) * depth, -1)),)

    source = design.source.cut(sizes.ordinary(max(len(chosen), len(positions))) // depth)
    (r,) = source.fold(step, lambda left, right: (_triangle(np.vstack([*left, *right])),))
    return r


def independent_columns(r: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Go left to right, and mask out each column that the earlier ones give to within rounding."""
    independent = np.zeros(r.shape[1], bool)
    noise = np.linalg.norm(r, axis=0) * rounding
    rank = 0
    for column in range(len(independent)):
        if rank == len(r):
            break
        allowed = noise[column]
        if rank and abs(r[rank, rank]) < 1e10 * allowed:
            recipe = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank], check_finite=False)
            allowed += np.linalg.norm(recipe * noise[independent])
        if abs(r[rank, rank]) > 64 * allowed:
            independent[column] = True
            rank += 1
        elif r.shape[1] > rank + 1:
            _, r = linalg.qr_delete(np.eye(len(r)), r, rank, which="col", check_finite=False)
    return independent
