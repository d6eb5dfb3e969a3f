"""Maximum likelihood without a penalty, finished by Newton's method.

A negligible gradient proves nothing here. Separable classes leave one on their way to infinity,
and so does a far outlier that hides the other rows' slope. Both move some `eta` by about 1 at
every step, whereas near a true optimum Newton's steps shrink to nothing. The outlier soon stops
mattering, and the other rows still determine every coefficient. Under separation they do not.
"""

from dataclasses import replace

import numpy as np

from tfregress.errors import SeparationError
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import can_absorb, finished_within
from tfregress.solvers.factor import (
    EPSILON,
    MOST_CHOLESKY_ERROR,
    cholesky,
    factor_rows,
    independent_columns,
    positive_factor,
    solve,
)
from tfregress.solvers.hessian import expected_hessian, full_hessian
from tfregress.solvers.history import FitResult, StopReason
from tfregress.solvers.line_search import ROUNDING, Proposal, search
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.quasi_newton import quasi_newton
from tfregress.solvers.separation import separation_along
from tfregress.terms.matrix import DesignMatrix

# An outlier x takes about ln(x) steps to stop mattering, and its square must fit in a float.
_MOST_STEPS = 400
_STEPS_BETWEEN_CHECKS = 40
# A row whose curvature is below this is predicted with certainty.
_CERTAIN = 1e-7
# A mean loss below this is that of a perfect fit.
_PERFECT = 1e-9
# A step that moves no `eta` by more than this is the last.
_STILL = 1e-7


def maximum_likelihood(
    problem: Problem, start: np.ndarray | None, collinear: bool
) -> tuple[Problem, FitResult]:
    """Minimise, or raise `SeparationError`. The problem comes back on the result's basis.

    Args:
        collinear: Whether the columns alone would explain an ill-conditioned Hessian.
    """
    if problem.free.sum() > MAX_MATRIX_SIDE:
        rough = quasi_newton(problem, start, tolerance=1e-8)
        if rough.loss < 1e-6 and problem.design.schema.labels:
            raise separation_along(problem.design, rough.coef)
        result = quasi_newton(problem, rough.coef)
        if _largest_move(problem, result.coef, step := result.coef - rough.coef) > 0.1:
            raise separation_along(problem.design, step)
        return problem, finished_within(problem, result) if can_absorb(problem) else result

    rough = quasi_newton(problem, start, limit=10 if collinear else 300)
    if not (problem.family.canonical or rough.stop.failed):
        rough = _scored(problem, rough)
        if rough.expected_factor is not None:
            return problem, rough
    try:
        return _newton(problem, rough, collinear)
    except SeparationError:
        raise name_escape(problem, rough.coef) from None


def name_escape(problem: Problem, coef: np.ndarray) -> SeparationError:
    """Blame the terms that Newton's step would move."""
    factor = positive_factor(full_hessian(problem, coef, problem.free))
    return separation_along(problem.design, newton_step(problem, factor, problem.evaluate(coef)))


def _scored(problem: Problem, rough: FitResult) -> FitResult:
    """Take one step of Fisher scoring, if it is short. If it moves no `eta`, keep its factor.

    Classic standard errors need the expected Hessian, so that saves forming the observed one.
    """
    point = problem.evaluate(rough.coef)
    factor, condition = cholesky(expected_hessian(problem, point.coef))
    if point.value < _PERFECT or condition * EPSILON > MOST_CHOLESKY_ERROR:
        return rough
    step = newton_step(problem, factor, point)
    move = _largest_move(problem, point.coef, step)
    scored = replace(rough, coef=point.coef + step) if move < 100 * _STILL else rough
    return replace(scored, loss=point.value, expected_factor=factor) if move < _STILL else scored


def _newton(problem: Problem, rough: FitResult, collinear: bool) -> tuple[Problem, FitResult]:
    """Step until no `eta` moves. Where Cholesky would lose too many digits, use QR."""
    point, flat = problem.evaluate(rough.coef), not rough.stop.failed
    for count in range(1, _MOST_STEPS):
        if point.value < _PERFECT or count % _STEPS_BETWEEN_CHECKS == 0:
            problem, point = _recentred(problem, point)
            check_determined(problem, point.coef)
        factor, condition = cholesky(full_hessian(problem, point.coef, problem.free))
        if condition * EPSILON > MOST_CHOLESKY_ERROR:
            problem, point = _recentred(problem, point)
            factor, condition = cholesky(full_hessian(problem, point.coef, problem.free))
        noise = 0.0
        if condition * EPSILON > MOST_CHOLESKY_ERROR:
            # With many coefficients QR is slow, and a singular Hessian is evidence enough.
            if condition * EPSILON > 1e-2 and len(factor) > 256 and not collinear:
                raise SeparationError
            if flat:
                check_determined(problem, point.coef)
            factor = _hessian_by_qr(problem, point.coef)
            if not factor.diagonal().all():
                raise SeparationError
            noise = min(EPSILON * np.linalg.cond(factor / np.linalg.norm(factor, axis=0)), 1e-4)

        step = newton_step(problem, factor, point)
        if _largest_move(problem, point.coef, step) < _STILL + 10 * noise:
            if count > 1:
                last = rough.history.to_frame().iloc[-1].astype(int) + count - 1
                rough.history.record(last["step"], epoch=last["epoch"], loss=point.value)
            coef, stop = point.coef + step, StopReason.CONVERGED
            return problem, FitResult(coef, point.value, rough.history, stop, factor)
        gain = -float(np.vdot(point.gradient, step)) / 2
        reached, _ = search(
            problem, point, Proposal(step, gain), (ROUNDING + noise) * abs(point.value)
        )
        if reached is None:
            break
        point, flat = reached, gain < 1e-10 * point.value
    problem, point = _recentred(problem, point)
    check_determined(problem, point.coef)
    return problem, FitResult(point.coef, point.value, rough.history, StopReason.STALLED)


def newton_step(problem: Problem, factor: np.ndarray, point: Point) -> np.ndarray:
    step = np.zeros_like(point.coef)
    step.T[problem.free.T] = -solve(factor, point.gradient.T[problem.free.T])
    return step


def _hessian_by_qr(problem: Problem, coef: np.ndarray, floor: float = 0) -> np.ndarray:
    family = problem.family

    def roots(block: Block, terms: DesignMatrix) -> np.ndarray:
        root = family.curvature_root(
            block.target, family.eta(problem.eta(block, terms, coef)), floor
        )
        return root * np.sqrt(block.weight)[:, None, None]

    return factor_rows(problem.design, problem.free, roots, problem.outputs)


def _certain(problem: Problem) -> float:
    """The curvature of a class has no units, but that of a count or an amount has the target's."""
    return _CERTAIN * (1 if problem.design.schema.labels else float(problem.null.curvature[0]))


def check_determined(problem: Problem, coef: np.ndarray) -> None:
    """Raise unless the rows that are still in doubt determine every coefficient."""
    rounding = np.broadcast_to(problem.design.rounding, problem.free.T.shape)[problem.free.T]
    if not independent_columns(_hessian_by_qr(problem, coef, _certain(problem)), rounding).all():
        raise SeparationError


def _recentred(problem: Problem, point: Point) -> tuple[Problem, Point]:
    """Restate a point with the numeric terms standardised over the rows still in doubt.

    An outlier draws a column's mean so far from the other rows that their differences are lost.
    """

    def weight_of(block: Block) -> np.ndarray:
        matrix = problem.design.basis.matrix(block)
        curvature = problem.curvatures(block, matrix, point.coef).max(axis=1)
        return curvature * (curvature >= _CERTAIN * block.weight)

    design, coef = problem.design.recentred(point.coef, weight_of)
    problem = replace(problem, design=design)
    return problem, problem.evaluate(coef)


def _largest_move(problem: Problem, coef: np.ndarray, step: np.ndarray) -> float:
    """Return the most that a step changes any `eta`, relative to that `eta` if it is large."""

    def move(block: Block) -> Arrays:
        terms = problem.design.basis.matrix(block)
        moves = np.abs(terms @ step) / (1 + np.abs(terms @ coef))
        return (moves.max(initial=0, where=block.weight[:, None] > 0),)

    return problem.design.source.fold(move, max)[0]
