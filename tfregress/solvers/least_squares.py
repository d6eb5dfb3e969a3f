"""Least squares and ridge: one solve of the normal equations, and iterative refinement."""

from dataclasses import dataclass, field

import numpy as np

from tfregress.linalg.double_double import Doubled
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers.factor import GramFactor, cholesky_solve
from tfregress.solvers.problem import Problem
from tfregress.solvers.qr import EPSILON
from tfregress.solvers.solution import History, Solution, StopReason
from tfregress.terms.basis import Basis

# Up to this many numbers a solution is always refined, if need be in double-double arithmetic.
_SMALL = 200_000
# A larger one is refined until this relative error is left, as QR leaves at a condition of 1e6.
_ENOUGH = 1e-10
_MOST_REFINEMENTS = 10


@dataclass(frozen=True)
class _Refined(Solution):
    """A result in double-double precision, since converting to the data's units cancels digits."""

    doubled: Doubled = field(kw_only=True)


def in_own_units(result: Solution, basis: Basis) -> np.ndarray:
    """Convert a result's coefficients, with all the digits that it has."""
    if isinstance(result, _Refined):
        return basis.in_own_units(result.doubled).high
    return basis.in_own_units(result.coef)


def least_squares(problem: Problem, factor: GramFactor, exact: bool = True) -> Solution:
    """Minimise a squared loss.

    Args:
        exact: Whether digits beyond the first few are wanted.
    """
    design, kept, history = problem.design, factor.kept, History()
    start = problem.evaluate(problem.start())
    coef = start.coef.copy()
    coef[kept, 0] -= cholesky_solve(factor.r, start.gradient[kept, 0])
    value = problem.evaluate(coef).value
    history.record(0, epoch=0, loss=start.value)

    small = design.rows * design.basis.size <= _SMALL
    # A near-perfect fit leaves the normal equations no digits for the residual.
    is_inaccurate = factor.error > 1e-10 or value < 1e-6 * start.value
    doubled = exact and small and (is_inaccurate or design.basis.cancels(coef, by=1e3))
    refined, step, stop = Doubled.of(coef), 1, StopReason.CONVERGED
    if exact and (small or is_inaccurate):
        last, precision = np.inf, EPSILON**1.5 if doubled else EPSILON
        for step in range(1, _MOST_REFINEMENTS + 1):
            value, gradient = (
                _doubled_residuals(problem, refined)
                if doubled
                else _residuals(problem, refined.high)
            )
            correction = np.zeros_like(coef)
            correction[kept, 0] = cholesky_solve(factor.r, gradient[kept, 0])
            size = float(np.linalg.norm(correction))
            if size > last / 4:  # Only rounding is left.
                break
            history.record(step, epoch=step, loss=value)
            refined = refined - correction if doubled else Doubled.of(refined.high - correction)
            value = max(value - float(np.vdot(gradient, correction)) / 2, 0)
            whole = float(np.linalg.norm(coef - start.coef))
            # Each correction shrinks the error by about the same ratio, as the first solve did.
            is_enough = not small and size**2 <= _ENOUGH * whole * min(last, whole)
            last = size
            if is_enough or size * factor.error <= precision * whole / 100:
                step += 1
                break
        else:
            stop = StopReason.ITERATION_LIMIT
    history.record(step, epoch=step, loss=value)
    result = refined.high, value, history, stop, None if problem.is_penalised else factor.r
    return _Refined(*result, doubled=refined) if doubled else Solution(*result)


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
