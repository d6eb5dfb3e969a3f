"""Maximum likelihood and M-estimation without a penalty, finished by Newton's method.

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
    accurate_cholesky,
    cholesky,
    condition_of,
    positive_factor,
    solve_free,
)
from tfregress.solvers.hessian import collinear_factor, expected_hessian, full_hessian
from tfregress.solvers.history import StopReason
from tfregress.solvers.identification import separation_along
from tfregress.solvers.line_search import ROUNDING, Proposal, search
from tfregress.solvers.newton.quasi_newton import quasi_newton
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.qr import EPSILON, householder, independent_columns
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
        return _without_a_hessian(problem, start)
    rough = quasi_newton(problem, start, limit=20 if problem.is_collinear else 300)
    if not (problem.family.canonical or rough.stop.failed):
        rough = _fisher_scoring(rough)
        if rough.expected_factor is not None:
            return rough
    try:
        return _newton(problem, rough)
    except SeparationError:
        raise separation_error(problem, rough.coef) from None


def _without_a_hessian(problem: Problem, start: np.ndarray | None) -> Solution:
    """Solve roughly, and then fully. Only under separation does the second solve move far."""
    rough = quasi_newton(problem, start, tolerance=1e-8)
    if rough.loss < 1e-6 and problem.design.schema.labels:
        raise separation_along(problem.design, rough.coef)
    result = quasi_newton(problem, rough.coef)
    step = result.coef - rough.coef
    if largest_move(problem, result.coef, step) > 0.1:
        raise separation_along(problem.design, step)
    return _finished_within(result) if can_absorb(problem) else result


def separation_error(problem: Problem, coef: np.ndarray) -> SeparationError:
    """Name the diverging terms, which are those that Newton's step would move."""
    factor = positive_factor(full_hessian(problem, coef, problem.free))
    return separation_along(problem.design, newton_step(problem, factor, problem.evaluate(coef)))


def _fisher_scoring(rough: Solution) -> Solution:
    """Take one step of Fisher scoring, if it is short. If it moves no `eta`, keep its factor.

    Classic errors need the expected Hessian, and forming the observed one too adds a quarter to
    the time of a large gamma fit.
    """
    problem = rough.problem
    point = problem.evaluate(rough.coef)
    factor, _ = accurate_cholesky(problem.design, expected_hessian(problem, point.coef))
    if point.value < _PERFECT or factor is None:
        return rough
    step = newton_step(problem, factor, point)
    move = largest_move(problem, point.coef, step)
    if move < _LAST_MOVE:
        return replace(rough, coef=point.coef + step, loss=point.value, expected_factor=factor)
    return replace(rough, coef=point.coef + step) if move < 10 * _LAST_MOVE else rough


def _newton(problem: Problem, rough: Solution) -> Solution:
    """Step until no `eta` moves."""
    point = problem.evaluate(rough.coef)
    flat = not rough.stop.failed
    for count in range(1, _MOST_STEPS):
        # 1. Make sure now and then that there is an optimum to reach.
        if point.value < _PERFECT or count % _STEPS_BETWEEN_CHECKS == 0:
            problem, point = _recentred(problem, point)
            check_determined(problem, point.coef)

        # 2. Factor the Hessian on all rows, and solve for the step.
        problem, point, factor, error = _factored(problem, point, flat)
        step = newton_step(problem, factor, point)

        # 3. Stop if it moves no row.
        if largest_move(problem, point.coef, step) < _LAST_MOVE + 10 * error:
            if count > 1:
                last = rough.history.to_frame().iloc[-1].astype(int) + count - 1
                rough.history.record(last["step"], epoch=last["epoch"], loss=point.value)
            coef = point.coef + step
            return Solution(problem, coef, point.value, rough.history, StopReason.CONVERGED, factor)

        # 4. Search along it.
        gain = -float(np.vdot(point.gradient, step)) / 2
        slack = (ROUNDING + error) * abs(point.value)
        reached, _ = search(problem, point, Proposal(step, gain), slack)
        if reached is None:
            break
        flat = gain < 1e-10 * point.value
        point = reached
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
    accurate = collinear_factor(problem, point.coef, hessian)
    if accurate is not None:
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
    if problem.design.schema.labels:
        return _VANISHING
    return _VANISHING * float(problem.null.curvature[0])


def check_determined(problem: Problem, coef: np.ndarray) -> None:
    """Raise unless the rows whose curvature has not vanished have full column rank."""
    design = problem.design
    roots = problem.curvature_roots(coef, _vanishing_curvature(problem))
    rounding = np.broadcast_to(design.rounding, problem.free.T.shape)[problem.free.T]

    def is_determined(rows: Design) -> bool:
        return bool(independent_columns(householder(rows, problem.free, roots), rounding).all())

    some = design.sample_for_rank(len(rounding))
    if some is not None and is_determined(some):
        return
    if not is_determined(design):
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


def largest_move(problem: Problem, coef: np.ndarray, step: np.ndarray) -> float:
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


def m_estimate(problem: Problem, start: np.ndarray | None, tolerance: float) -> Solution:
    """Minimise by damped steps, and finish with one of Newton's on the true Hessian."""
    result = quasi_newton(problem, start)
    if problem.free.sum() > MAX_MATRIX_SIDE:
        return result
    point = problem.evaluate(result.coef)
    factor = observed_factor(problem, result.coef)
    if np.isfinite(problem.family.lowest_mean) and (factor is None or np.linalg.cond(factor) > 1e3):
        try:
            check_determined(problem, point.coef)
        except SeparationError:
            raise separation_error(problem, point.coef) from None
    if factor is not None:
        reached = problem.evaluate(point.coef + newton_step(problem, factor, point))
        is_flatter = np.linalg.norm(reached.gradient) < np.linalg.norm(point.gradient)
        if is_flatter and reached.value <= point.value + ROUNDING * abs(point.value):
            point = reached
    return replace(result, coef=point.coef, loss=point.value, factor=factor)


def observed_factor(problem: Problem, coef: np.ndarray) -> np.ndarray | None:
    """Factor the undamped Hessian, unless it is not positive definite."""
    factor, condition = cholesky(full_hessian(replace(problem, damping=0.0), coef, problem.free))
    return factor if condition < 1e14 else None
