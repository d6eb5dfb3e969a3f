"""The exact minimum of a quadratic within a cone, `rows @ coef >= 0`.

In the Hessian's norm that minimum is a projection, whose multipliers solve a problem of
non-negative least squares (Lawson and Hanson, 1974). The lasso is linear once its coefficients'
signs are fixed, and those signs are then constraints too.
"""

import numpy as np
from scipy import linalg

from tfregress.solvers.factor import cholesky_solve
from tfregress.solvers.qr import triangle

# With no more constraints than this, a guess at those that bind saves nothing.
_FEW_ROWS = 100
# The most times that one step of the lasso changes its signs. The next step goes on from there.
_MOST_ORTHANTS = 20


def constrained_step(
    factor: np.ndarray,
    gradient: np.ndarray,
    rows: np.ndarray,
    coef: np.ndarray,
    independent: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise `gradient @ step + |factor @ step|² / 2`, where `rows @ (coef + step) >= 0`.

    Return the step, and each row's Lagrange multiplier.

    Args:
        factor: Only its upper triangle is read.
        independent: Whether the rows are, which allows a guess at those that bind.
    """
    if not len(coef):
        return np.zeros(0), np.zeros(len(rows))
    whitened = _solve(factor, np.column_stack([-gradient, rows.T]), transposed=True)
    descent, normals = whitened[:, 0], whitened[:, 1:]
    if (rows @ coef + descent @ normals >= 0).all():
        return _solve(factor, descent), np.zeros(len(rows))

    # A large intercept would only cost digits, so leave out what no constraint reads.
    read = coef * rows.any(axis=0)
    target = linalg.blas.dtrmv(factor, read) + descent
    lengths = np.linalg.norm(normals, axis=0) + 1e-300
    normals = normals / lengths
    size = np.linalg.norm(target)
    is_tight = rows @ coef <= 1e-12 * np.abs(read).max()
    guess = is_tight & (independent and len(rows) > _FEW_ROWS)
    pushes = size * _non_negative(normals, -target / size, guess)
    step = _solve(factor, descent + normals @ pushes)

    # Large multipliers cancel, so one round of refinement puts the step back on their constraints.
    active = pushes > 0
    if active.any():
        own = triangle(normals[:, active])
        missed = rows[active] @ (coef + step) / lengths[active]
        step -= _solve(factor, normals[:, active] @ cholesky_solve(own, missed))
    return step, pushes / lengths


def _non_negative(columns: np.ndarray, target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Solve non-negative least squares, for columns of length 1.

    SciPy's method takes in one column at a time. So the columns in `guess` are left without a
    bound and eliminated, and the guess loses each one that would then be negative.
    """
    from scipy.optimize import nnls  # It is slow to import.

    most_steps = 100 * columns.shape[1]
    if not guess.any():
        return nnls(columns, target, maxiter=most_steps)[0]
    guess = np.flatnonzero(guess)[: len(columns) - 1]
    while True:
        count = len(guess)
        others = np.delete(np.arange(columns.shape[1]), guess)
        r = triangle(np.column_stack([columns[:, guess], columns[:, others], target]))
        keeps = np.abs(r.diagonal()[:count]) > 1e-9
        if keeps.all():
            found = np.zeros(columns.shape[1])
            if len(others):
                found[others], _ = nnls(r[count:, count:-1], r[count:, -1], maxiter=most_steps)
            if count:
                left = r[:count, -1] - r[:count, count:-1] @ found[others]
                found[guess] = _solve(r[:count, :count], left)
            keeps = found[guess] >= 0
            if keeps.all():
                return found
        guess = guess[keeps]


def _solve(factor: np.ndarray, values: np.ndarray, transposed: bool = False) -> np.ndarray:
    return linalg.lapack.dtrtrs(factor, values, trans=int(transposed))[0]


def constrained_lasso_step(
    factor: np.ndarray, gradient: np.ndarray, rows: np.ndarray, coef: np.ndarray, l1: np.ndarray
) -> np.ndarray:
    """Return `constrained_step` with `l1 @ abs(coef + step)` added, one orthant at a time."""
    own = np.flatnonzero(l1)
    signs = np.where(coef != 0, np.sign(coef), np.copysign(1, -gradient))
    for _ in range(_MOST_ORTHANTS):
        orthant = np.vstack([rows, np.diag(signs)[own]])
        step, multipliers = constrained_step(
            factor, gradient + l1 * signs, orthant, coef, independent=False
        )
        pressure = multipliers[len(rows) :]
        # Past zero the penalty's slope changes by `2 * l1`, and more pressure overcomes that.
        crossing = own[pressure > 2 * l1[own] * (1 + 1e-9)]
        if not len(crossing):
            break
        signs[crossing] *= -1
    held = own[pressure > 0]
    step[held] = -coef[held]
    return step
