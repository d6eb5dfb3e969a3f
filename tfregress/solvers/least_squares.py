"""Least squares and ridge: one solve of the normal equations, and iterative refinement."""

from dataclasses import replace

import numpy as np

from tfregress.linalg.double_double import Doubled
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers.absorbed import Absorbed
from tfregress.solvers.factor import GramFactor, cholesky_solve, factor_design
from tfregress.solvers.history import History, StopReason
from tfregress.solvers.problem import Problem
from tfregress.solvers.qr import EPSILON
from tfregress.solvers.solution import Solution

# Up to this many numbers a solution is always refined, if need be in double-double arithmetic.
_SMALL = 200_000
# A larger one is refined until this relative error is left, as QR leaves at a condition of 1e6.
_ENOUGH = 1e-10
_MOST_REFINEMENTS = 10
_MOST_STEPS_WITHIN = 12


def least_squares(problem: Problem, start: np.ndarray | None, tolerance: float) -> Solution:
    """Solve the normal equations. Factoring them also shows which terms are identified."""
    design = problem.design
    factor = factor_design(design, problem.free[:, 0], problem.l2[:, 0])
    if not problem.is_penalised:
        problem = replace(problem, free=problem.free & factor.kept[:, None])

    null = problem.evaluate(problem.start())
    coef = null.coef - _solve(factor, null.gradient)
    loss = problem.evaluate(coef).value
    history = History()
    history.record(0, epoch=0, loss=null.value)
    kept_factor = None if problem.is_penalised else factor.r
    solution = Solution(problem, coef, loss, history, StopReason.CONVERGED, kept_factor)

    # A near-perfect fit leaves the normal equations no digits for the residual.
    is_inaccurate = factor.error > 1e-10 or loss < 1e-6 * null.value
    if tolerance or not (_is_small(problem) or is_inaccurate):
        history.record(1, epoch=1, loss=loss)
        return solution
    doubles = _is_small(problem) and (is_inaccurate or design.basis.cancels(coef, by=1e3))
    return _refined(solution, factor, doubles)


def least_squares_within(problem: Problem, start: np.ndarray | None, tolerance: float) -> Solution:
    """Absorb the largest category, take one Newton step, and refine that with the same factor."""
    hessian = Absorbed.of(problem)
    problem = hessian.identified(problem)
    coef = problem.start()
    history = History()
    last_gain = np.inf
    for count in range(_MOST_STEPS_WITHIN):
        loss, step, gain = hessian.newton_step(problem, coef)
        history.record(count, epoch=count, loss=loss)
        coef += step
        if count and (gain <= 1e-16 * loss or gain > last_gain / 4):  # Only rounding is left.
            break
        last_gain = gain
    return Solution(problem, coef, loss, history, StopReason.CONVERGED, absorbed=hessian)


def _is_small(problem: Problem) -> bool:
    return problem.design.rows * problem.design.basis.size <= _SMALL


def _solve(factor: GramFactor, gradient: np.ndarray) -> np.ndarray:
    step = np.zeros_like(gradient)
    step[factor.kept, 0] = cholesky_solve(factor.r, gradient[factor.kept, 0])
    return step


def _refined(first: Solution, factor: GramFactor, doubles: bool) -> Solution:
    """Correct a solution by its gradient on the rows, until the corrections stop shrinking.

    Args:
        doubles: Whether to work in double-double arithmetic.
    """
    problem, history = first.problem, first.history
    coef = Doubled.of(first.coef)
    whole = float(np.linalg.norm(first.coef - problem.start()))
    precision = EPSILON**1.5 if doubles else EPSILON
    last_size = np.inf
    stop = StopReason.CONVERGED
    for step in range(1, _MOST_REFINEMENTS + 1):
        if doubles:
            loss, gradient = _doubled_residuals(problem, coef)
        else:
            loss, gradient = _residuals(problem, coef.high)
        correction = _solve(factor, gradient)
        size = float(np.linalg.norm(correction))
        if size > last_size / 4:  # Only rounding is left.
            break
        history.record(step, epoch=step, loss=loss)
        coef = coef - correction if doubles else Doubled.of(coef.high - correction)
        loss = max(loss - float(np.vdot(gradient, correction)) / 2, 0)
        # Each correction shrinks the error by about the same ratio, as the first solve did.
        is_enough = not _is_small(problem) and size**2 <= _ENOUGH * whole * min(last_size, whole)
        last_size = size
        if is_enough or size * factor.error <= precision * whole / 100:
            step += 1
            break
    else:
        stop = StopReason.ITERATION_LIMIT
    history.record(step, epoch=step, loss=loss)
    return replace(first, coef=coef.high, loss=loss, stop=stop, doubled=coef if doubles else None)


def _residuals(problem: Problem, coef: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the objective and its gradient from the rows themselves."""
    design = problem.design
    slopes = coef - problem.start()

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        error = terms @ slopes - design.centred_target(block)[:, None]
        weighted = block.weighted(error)
        return np.vdot(weighted, error), terms.weighted_sums(weighted)

    squares, sums = design.for_reading(1).fold(step)
    value = (squares / design.weight + np.sum(problem.l2 * coef**2)) / 2
    return float(value), sums / design.weight + problem.l2 * coef


def _doubled_residuals(problem: Problem, coef: Doubled) -> tuple[float, np.ndarray]:
    """Return what `_residuals` does, with compensated sums and products."""
    design = problem.design

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        terms = design.basis.doubled_matrix(block)
        error = (terms * coef).sum(axis=0) - block.target
        error = error if block.offset is None else error + block.offset
        weighted = error * block.weight
        sums = (terms * weighted).sum(axis=1)
        return weighted.high @ error.high, sums.high, sums.low

    def merge(left: Arrays, right: Arrays) -> Arrays:
        sums = Doubled(*left[1:]) + Doubled(*right[1:])
        return left[0] + right[0], sums.high, sums.low

    squares, *sums = design.source.cut(sizes.for_double_double(len(coef.high))).fold(step, merge)
    value = (squares / design.weight + np.sum(problem.l2 * coef.high**2)) / 2
    return float(value), (Doubled(*sums)[:, None] / design.weight + coef * problem.l2).high
