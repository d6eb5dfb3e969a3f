"""The exact minimum of a quadratic plus an L1 penalty."""

import numpy as np

from tfregress.solvers.factor import positive_factor, solve


def minimize_quadratic(
    hessian: np.ndarray, gradient: np.ndarray, l1: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Minimise `gradient @ d + d @ hessian @ d / 2 + l1 @ abs(start + d)`; return `start + d`.

    With the signs fixed the minimum is one linear solve. Each round frees the zeros that want to
    move, solves, and pins at zero whatever would change sign. Unlike coordinate descent, this is
    not slowed by correlated columns.
    """
    coef, slope = start.copy(), gradient.copy()
    size, solved = np.sqrt(hessian.diagonal()) + 1e-300, False
    for _ in range(50 + len(coef)):
        signs = np.sign(coef)
        pull = np.where((coef == 0) & (l1 > 0), np.abs(slope) - l1 * (1 + 1e-10), 0) / size
        freed = np.argsort(-pull)[: min(np.sum(pull > 0), 10 + np.count_nonzero(coef))]
        if solved and not len(freed):
            break
        signs[freed] = -np.sign(slope[freed])
        before = coef.copy()
        _solve_with_signs(hessian, slope, l1, coef, signs)
        if (
            solved
            and np.array_equal(coef != 0, before != 0)
            and np.allclose(coef, before, 1e-12, 0)
        ):
            break
        solved = True
    return coef


def _solve_with_signs(
    hessian: np.ndarray, slope: np.ndarray, l1: np.ndarray, coef: np.ndarray, signs: np.ndarray
) -> None:
    """Move `coef` and `slope`, in place, to a minimum over coefficients that keep their signs."""
    signs = signs * (l1 > 0)
    active = np.flatnonzero((signs != 0) | (l1 == 0))
    while len(active):
        rows = hessian[active]
        block, now, sign = rows[:, active], coef[active], signs[active]
        downhill = -(slope[active] + l1[active] * sign)
        step = solve(positive_factor(block), downhill)
        crossing = (now + step) * sign < 0
        if (crossing & (now == 0)).any() and not _lowers(block, downhill, step, now, sign):
            active = active[~(crossing & (now == 0))]
            continue
        moved = _best_move(block, downhill, step, now, sign) if crossing.any() else now + step
        coef[active] = moved
        slope += (moved - now) @ rows
        if not crossing.any():
            return
        active = active[(moved != 0) | (sign == 0)]


def _clipped(step: np.ndarray, now: np.ndarray, sign: np.ndarray) -> np.ndarray:
    return np.where((now + step) * sign < 0, -now, step)


def _lowers(
    block: np.ndarray, downhill: np.ndarray, step: np.ndarray, now: np.ndarray, sign: np.ndarray
) -> bool:
    move = _clipped(step, now, sign)
    return bool(move @ (block @ move / 2 - downhill) < 0)


def _best_move(
    block: np.ndarray, downhill: np.ndarray, step: np.ndarray, now: np.ndarray, sign: np.ndarray
) -> np.ndarray:
    """Go as far as the first change of sign, or further if that pins more and is lower still."""
    crossing = (now + step) * sign < 0
    first = np.min(-now[crossing] / step[crossing]) * (1 + 1e-12)
    lengths = [first, *(length for length in (1, 0.5, 0.2, 0.05) if length > first)]
    moves = np.array([_clipped(length * step, now, sign) for length in lengths])
    return now + moves[np.argmin(np.sum(moves * (moves @ block / 2 - downhill), axis=1))]
