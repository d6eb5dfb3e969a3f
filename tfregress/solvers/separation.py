"""Telling a classifier's true optimum from the slow escape to infinity of separable classes.

Both leave a negligible gradient. But near a true optimum Newton's steps shrink to nothing, whereas
under separation each one moves some rows' logits by about 1, for ever.
"""

from dataclasses import replace

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.errors import SeparationError
from tfregress.history import FitResult, StopReason
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.factor import EPSILON, cholesky, solve
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.problem import Problem
from tfregress.solvers.quasi_newton import quasi_newton

# A far outlier also moves by 1 a step, until it stops mattering some 30 steps later.
_MOST_STEPS = 40


def maximum_likelihood(problem: Problem, design_condition: float) -> FitResult:
    """Fit a classifier without a penalty, or raise `SeparationError`.

    Args:
        design_condition: How ill-conditioned a Hessian the columns alone would explain.
    """
    if problem.free.sum() > MAX_MATRIX_SIDE:
        rough = quasi_newton(problem, tolerance=1e-8)
        _refuse_if(rough.loss < 1e-6)
        result = quasi_newton(problem, rough.coef)
        _refuse_if(_largest_move(problem, result.coef, result.coef - rough.coef) > 0.1)
        return result

    result = quasi_newton(problem, limit=300)
    _refuse_if(result.loss < 1e-9)
    coef, free = result.coef, problem.free.T
    for _ in range(_MOST_STEPS):
        factor, condition = cholesky(full_hessian(problem, coef, problem.free))
        if condition * EPSILON > 1e-3:
            _refuse_if(condition > 1e3 * design_condition and design_condition < 1e11)
            return replace(result, stop=StopReason.STALLED)
        point, step = problem.evaluate(coef), np.zeros_like(coef)
        step.T[free] = solve(factor, point.gradient.T[free])
        coef = coef - step
        if _largest_move(problem, coef, step) < 1e-7 + condition * EPSILON / 10:
            return FitResult(coef, point.value, result.history, StopReason.CONVERGED, factor)
    raise _separable()


def _largest_move(problem: Problem, coef: np.ndarray, step: np.ndarray) -> float:
    """Return the most that a step changes any logit, relative to that logit if it is large."""

    def move(block: Block) -> Arrays:
        terms = problem.design.basis.terms(block)
        moves = np.abs(terms @ step) / (1 + np.abs(terms @ coef))
        return (moves[block.weight > 0].max(initial=0),)

    return problem.design.source.fold(move, max)[0]


def _separable() -> SeparationError:
    return SeparationError(
        "The classes are separable, fully or in part: some combination of the columns tells them "
        "apart without error, so without a penalty the coefficients grow for ever. Use a penalty: "
        "leave alpha at its default, or set it above 0 or to 'cv'."
    )


def _refuse_if(separable: bool) -> None:
    if separable:
        raise _separable()
