"""Maximum likelihood without a penalty, finished by Newton's method.

A negligible gradient does not prove that an optimum exists. Under separation the gradient vanishes
as the coefficients diverge, and a far outlier can hide the other rows' gradient. In both cases each
Newton step moves some `eta` by about 1, whereas near an optimum the steps shrink quadratically.

The two are told apart by rank. The rows whose curvature has not vanished still determine every
coefficient if the cause is an outlier, and under separation they do not.
"""

from dataclasses import replace

import numpy as np

from tfregress.errors import SeparationError
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import Absorbed, can_absorb
from tfregress.solvers.design import Design
from tfregress.solvers.factor import (
    MOST_CHOLESKY_ERROR,
    cholesky,
    condition_of,
    positive_factor,
    solve_free,
)
from tfregress.solvers.hessian import collinear_factor, full_hessian
from tfregress.solvers.history import StopReason
from tfregress.solvers.line_search import ROUNDING, Proposal, search
from tfregress.solvers.newton.quasi_newton import quasi_newton
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.qr import EPSILON, householder, independent_columns
from tfregress.solvers.separation import separation_along
from tfregress.solvers.solution import Solution

# An outlier x takes about ln(x) steps to stop mattering, and its square must fit in a float.
_MOST_STEPS = 400
_MOST_STEPS_WITHIN = 12
_STEPS_BETWEEN_CHECKS = 40
# A row whose curvature is below this is predicted with certainty.
_VANISHING = 1e-7
# A mean loss below this is that of a perfect fit.
_PERFECT = 1e-9
# A step that moves no `eta` by more than this is the last.
_LAST_MOVE = 1e-6


def maximum_likelihood(problem: Problem, start: np.ndarray | None, tolerance: float) -> Solution:
    """Minimise, or raise `SeparationError`."""
    if problem.free.sum() > MAX_MATRIX_SIDE:
        rough = quasi_newton(problem, start, tolerance=1e-8)
        if rough.loss < 1e-6 and problem.design.schema.labels:
            raise separation_along(problem.design, rough.coef)
        result = quasi_newton(problem, rough.coef)
        if _largest_move(problem, result.coef, step := result.coef - rough.coef) > 0.1:
            raise separation_along(problem.design, step)
        return _finished_within(result) if can_absorb(problem) else result

    rough = quasi_newton(problem, start, limit=20 if problem.is_collinear else 300)
    try:
        return _newton(problem, rough)
    except SeparationError:
        raise separation_error(problem, rough.coef) from None


def separation_error(problem: Problem, coef: np.ndarray) -> SeparationError:
    """Name the diverging terms, which are those that Newton's step would move."""
    factor = positive_factor(full_hessian(problem, coef, problem.free))
    return separation_along(problem.design, newton_step(problem, factor, problem.evaluate(coef)))


def _newton(problem: Problem, rough: Solution) -> Solution:
    """Step until no `eta` moves."""
    point, flat = problem.evaluate(rough.coef), not rough.stop.failed
    for count in range(1, _MOST_STEPS):
        if point.value < _PERFECT or count % _STEPS_BETWEEN_CHECKS == 0:
            problem, point = _recentred(problem, point)
            check_determined(problem, point.coef)
        problem, point, factor, error = _factored(problem, point, flat)
        step = newton_step(problem, factor, point)
        if _largest_move(problem, point.coef, step) < _LAST_MOVE + 10 * error:
            if count > 1:
                last = rough.history.to_frame().iloc[-1].astype(int) + count - 1
                rough.history.record(last["step"], epoch=last["epoch"], loss=point.value)
            coef, stop = point.coef + step, StopReason.CONVERGED
            return Solution(problem, coef, point.value, rough.history, stop, factor)
        gain = -float(np.vdot(point.gradient, step)) / 2
        reached, _ = search(
            problem, point, Proposal(step, gain), (ROUNDING + error) * abs(point.value)
        )
        if reached is None:
            break
        point, flat = reached, gain < 1e-10 * point.value
    problem, point = _recentred(problem, point)
    check_determined(problem, point.coef)
    return Solution(problem, point.coef, point.value, rough.history, StopReason.STALLED)


def _factored(
    problem: Problem, point: Point, flat: bool
) -> tuple[Problem, Point, np.ndarray, float]:
    """Factor the Hessian. If it is worse conditioned than the columns explain, find out why.

    The cause is an outlier, which recentring cures, or else separation. The last result is the
    relative rounding error of a step.

    Args:
        flat: Whether the objective has stopped falling.
    """
    free = problem.free
    hessian = full_hessian(problem, point.coef, free)
    factor, condition = cholesky(hessian.copy())
    if condition * EPSILON <= MOST_CHOLESKY_ERROR:
        return problem, point, factor, 0.0
    if (accurate := collinear_factor(problem, point.coef, hessian)) is not None:
        return problem, point, accurate, _step_error(accurate)

    problem, point = _recentred(problem, point)
    hessian = full_hessian(problem, point.coef, free)
    factor, condition = cholesky(hessian.copy())
    if condition * EPSILON <= MOST_CHOLESKY_ERROR:
        return problem, point, factor, 0.0
    # With many coefficients QR is slow, and a singular Hessian is evidence enough.
    if condition * EPSILON > 1e-2 and len(factor) > 256 and not problem.is_collinear:
        raise SeparationError
    if flat:
        check_determined(problem, point.coef)
    factor = householder(problem.design, free, problem.curvature_roots(point.coef))
    if not factor.diagonal().all():
        raise SeparationError
    return problem, point, factor, _step_error(factor)


def _step_error(factor: np.ndarray) -> float:
    return min(EPSILON * condition_of(factor) ** 0.5, 1e-4)


def newton_step(problem: Problem, factor: np.ndarray, point: Point) -> np.ndarray:
    return -solve_free(factor, point.gradient, problem.free)


def _vanishing_curvature(problem: Problem) -> float:
    """The curvature of a class has no units, but that of a count or an amount has the target's."""
    return _VANISHING * (1 if problem.design.schema.labels else float(problem.null.curvature[0]))


def check_determined(problem: Problem, coef: np.ndarray) -> None:
    """Raise unless the rows whose curvature has not vanished have full column rank."""
    design, roots = problem.design, problem.curvature_roots(coef, _vanishing_curvature(problem))
    rounding = np.broadcast_to(design.rounding, problem.free.T.shape)[problem.free.T]

    def is_determined(rows: Design) -> bool:
        return bool(independent_columns(householder(rows, problem.free, roots), rounding).all())

    some = design.sample_for_rank(len(rounding))
    if not ((some and is_determined(some)) or is_determined(design)):
        raise SeparationError


def _recentred(problem: Problem, point: Point) -> tuple[Problem, Point]:
    """Restate a point with the numeric terms standardised under the curvature's weights.

    An outlier draws a column's mean so far from the other rows that their differences are lost.
    """

    def weight_of(block: Block) -> np.ndarray:
        matrix = problem.design.basis.matrix(block)
        curvature = problem.curvatures(block, matrix, point.coef).max(axis=1)
        return curvature * (curvature >= _VANISHING * block.weight)

    design, coef = problem.design.recentred(point.coef, weight_of)
    problem = replace(problem, design=design)
    return problem, problem.evaluate(coef)


def _largest_move(problem: Problem, coef: np.ndarray, step: np.ndarray) -> float:
    """Return the most that a step changes any `eta`, relative to that `eta` if it is large."""

    def move(block: Block) -> Arrays:
        terms = problem.design.basis.matrix(block)
        moves = np.abs(terms @ step)
        if moves.max(initial=0) >= _LAST_MOVE:
            moves /= 1 + np.abs(terms @ coef)
        return (moves.max(initial=0, where=block.weight[:, None] > 0),)

    return problem.design.for_reading(problem.outputs).fold(move, max)[0]


def _finished_within(rough: Solution) -> Solution:
    """Take a solution the rest of the way by Newton's method, absorbing the largest category."""
    problem, coef = rough.problem, rough.coef

    def curvature(block: Block) -> np.ndarray:
        eta = problem.single_eta(block, coef)
        return np.maximum(problem.family.curvature(block.target, eta), 0) * block.weight

    best = rough
    for _ in range(_MOST_STEPS_WITHIN):
        hessian = Absorbed.of(problem, curvature)
        loss, step, gain = hessian.newton_step(problem, coef)
        if not loss <= best.loss + 1e-12 * abs(best.loss):
            break
        if gain <= 1e-18 * abs(loss):
            stop = StopReason.CONVERGED
            return Solution(problem, coef + step, loss, rough.history, stop, absorbed=hessian)
        best = replace(rough, coef=coef, loss=loss)
        coef = coef + step
    return best
