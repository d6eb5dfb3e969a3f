"""The triangular factor of a design: by Cholesky when that is safe, and otherwise by QR."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.rows.threads import threads_to_factor
from tfregress.solvers.design import Design
from tfregress.solvers.qr import (
    EPSILON,
    Roots,
    cholesky_twice,
    householder,
    independent_columns,
    triangle,
)

#: Where Cholesky's factor of a Hessian may be further off than this, QR gives the factor.
MOST_CHOLESKY_ERROR = 1e-6
# Iterative refinement corrects a solve through a factor with this error. The standard errors, taken
# straight from the factor, then have about five digits: more than a sample can determine.
_REFINABLE = 1e-3
# A Gram matrix of fewer multiplications is cheap enough to spend a pass on further digits.
_LARGE = 1e9
# With fewer than this, Householder's QR is the quicker.
_TINY = 1e7
#: The multiples of a singular matrix's diagonal that are added to it in turn, until it factors.
JITTERS = 1e-12, 1e-9, 1e-6, 1e-3, 1.0


@dataclass(frozen=True)
class GramFactor:
    """An upper triangular `r`, with `r.T @ r` the Gram matrix of the `kept` terms plus a ridge.

    Attributes:
        error: A bound on the relative error of a solve through `r`.
    """

    r: np.ndarray
    kept: np.ndarray
    error: float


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


def positive_factor(matrix: np.ndarray, ridge: float = 0.0) -> np.ndarray:
    """Factor a Hessian plus a ridge, raising the diagonal further if that is singular."""
    diagonal = matrix.diagonal() + (ridge + 1e-300)
    for jitter in JITTERS:
        damped = matrix.copy()
        np.fill_diagonal(damped, np.abs(diagonal) * (1 + jitter))
        with threads_to_factor(len(matrix)):
            r, failed = lapack.dpotrf(damped.T, overwrite_a=True, clean=False)
        if not failed:
            return r
    return np.diag(np.sqrt(np.abs(diagonal)))


def cholesky_solve(r: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve `r.T @ r @ x = vector`."""
    if not len(vector):
        return vector
    return linalg.blas.dtrsv(r, linalg.blas.dtrsv(r, vector, trans=1))


def solve_free(r: np.ndarray, gradient: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Apply the inverse Hessian in the coefficients of a mask. The others get zero."""
    step = np.zeros_like(gradient)
    step.T[free.T] = cholesky_solve(r, gradient.T[free.T])
    return step


def condition_of(r: np.ndarray) -> float:
    """Estimate the condition number of `r.T @ r`, once its diagonal is scaled to 1.

    Inverse iteration finds the smallest eigenvalue, and the largest is taken as √side. That is how
    rounding errors of random signs add up, whereas the bound of `cholesky` lets them all agree.
    """
    if not r.size:
        return 1.0
    if not r.diagonal().all():
        return math.inf
    scale = np.sqrt(np.einsum("ij,ij->j", r, r))
    r = np.asfortranarray(r)
    vector = np.random.default_rng(0).standard_normal(len(r))
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(4):
            vector = scale * cholesky_solve(r, scale * vector / np.linalg.norm(vector))
        return float(np.nan_to_num(np.linalg.norm(vector) * np.sqrt(len(r)), nan=np.inf))


def accurate_cholesky(
    design: Design, gram: np.ndarray, most_error: float = MOST_CHOLESKY_ERROR
) -> tuple[np.ndarray | None, float]:
    """Return Cholesky's factor, or `None` if it is too inexact, and its relative error."""
    r, condition = cholesky(gram.copy())
    if design.rows * len(r) ** 2 > _LARGE and condition < math.inf:
        condition = condition_of(r)
        most_error = _REFINABLE
    error = EPSILON * design.basis.cancellation * condition
    if error < most_error:
        return r, error
    return None, error


def factor_rows(design: Design, chosen: np.ndarray, roots: Roots, gram: np.ndarray) -> np.ndarray:
    """Factor a Gram matrix by a QR decomposition of its rows, which does not square them."""
    work = design.rows * len(gram) ** 2
    if work < _TINY or design.rows < 4 * len(gram):
        return householder(design, chosen, roots)
    least_pivot = design.basis.cancellation**0.5 * (1e-4 if work > _LARGE else 1e-2)
    return cholesky_twice(design, chosen, roots, gram, least_pivot)


def factor_gram(design: Design, chosen: np.ndarray, roots: Roots, gram: np.ndarray) -> np.ndarray:
    """Factor a Gram matrix, and go back to its rows only if its condition needs that."""
    r, _ = accurate_cholesky(design, gram)
    return factor_rows(design, chosen, roots, gram) if r is None else r


def factor_design(design: Design, terms: np.ndarray, ridge: np.ndarray) -> GramFactor:
    """Factor the terms in a mask. Without a ridge, leave out each that depends on others."""
    gram = submatrix(design.normal_equations.gram, terms)
    add_to_diagonal(gram, ridge[terms])
    if design.storage.is_rotated:  # QR would have to write out the columns.
        return GramFactor(positive_factor(gram), terms, _REFINABLE)
    r, error = accurate_cholesky(design, gram, _REFINABLE if ridge.any() else 1e-8)
    if r is not None:
        return GramFactor(r, terms, error)
    r = factor_rows(
        design, terms[:, None], _weights, submatrix(design.normal_equations.gram, terms)
    )
    if ridge.any():
        r = triangle(np.vstack([r, np.diag(np.sqrt(ridge[terms]))]))
        return GramFactor(np.asfortranarray(r), terms, _REFINABLE)
    order = np.argsort(design.precedence[terms], kind="stable")
    ordered = triangle(r[:, order]) if design.basis.levels else r
    independent = independent_columns(ordered, design.rounding[terms][order])[np.argsort(order)]
    kept = terms.copy()
    kept[terms] = independent
    if not independent.all():
        r = triangle(r[:, independent])
    return GramFactor(np.asfortranarray(r), kept, _REFINABLE)


def _weights(block: Block, _: DesignMatrix) -> np.ndarray:
    return np.sqrt(block.weight)[:, None, None]
