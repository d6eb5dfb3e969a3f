"""Least squares and ridge: one solve of the normal equations, refined against the rows."""

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.history import FitResult, History, StopReason
from tfregress.solvers.factor import Factor, solve
from tfregress.solvers.problem import Problem

# Up to this many numbers, refinement runs in the platform's longest float. That takes a few
# milliseconds, and gives the digits that converting a polynomial to raw powers will cancel.
_SMALL = 200_000
_MOST_REFINEMENTS = 10


def least_squares(problem: Problem, factor: Factor, exact: bool = True) -> FitResult:
    """Minimise a squared loss.

    Args:
        exact: Whether digits beyond the first few are wanted.
    """
    design, kept, history = problem.design, factor.kept, History()
    start = problem.evaluate(problem.start())
    coef = start.coef.copy()
    coef[kept, 0] -= solve(factor.r, start.gradient[kept, 0])
    value = problem.evaluate(coef).value
    history.record(0, epoch=0, loss=start.value)

    small = design.rows * design.basis.size <= _SMALL
    # A near-perfect fit leaves the normal equations no digits for the residual.
    doubtful = factor.error > 1e-10 or value < 1e-6 * start.value
    step, stop = 1, StopReason.CONVERGED
    if exact and (small or doubtful):
        coef, last = coef.astype(np.longdouble if small else np.float64), np.inf
        for step in range(1, _MOST_REFINEMENTS + 1):
            value, gradient = _residuals(problem, coef)
            correction = solve(factor.r, gradient[kept, 0].astype(np.float64))
            size, whole = float(np.linalg.norm(correction)), np.linalg.norm(coef - start.coef)
            if size > last / 4:  # Only rounding is left.
                break
            history.record(step, epoch=step, loss=value)
            coef[kept, 0] -= correction
            value, last = max(value - float(gradient[kept, 0] @ correction) / 2, 0), size
            if size * factor.error <= np.finfo(coef.dtype).eps * whole / 100:
                step += 1
                break
        else:
            stop = StopReason.ITERATION_LIMIT
    history.record(step, epoch=step, loss=value)
    return FitResult(coef, value, history, stop, None if problem.penalty.alpha else factor.r)


def _residuals(problem: Problem, coef: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the objective and its gradient from the rows themselves, in `coef`'s precision."""
    design = problem.design
    slopes = coef - problem.start()

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block, coef.dtype)
        error = terms @ slopes - (block.target.astype(coef.dtype) - design.offset)[:, None]
        weighted = error * block.weight[:, None]
        return np.sum(weighted * error), terms.weighted_sums(weighted)

    squares, sums = design.source.fold(step)
    value = (squares / design.weight + np.sum(problem.l2 * coef**2)) / 2
    return float(value), sums / design.weight + problem.l2 * coef
