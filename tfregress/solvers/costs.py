"""Rough costs, in nanoseconds, by which the solver chooses how much of the Hessian to form.

They are formulas rather than timings, so that a fit takes the same steps on any machine and on
every worker. Only their ratios matter.
"""

import math

from tfregress.solvers.problem import Problem

_CALL = 2e5


def gradient_cost(problem: Problem) -> float:
    dense, scattered = _entries(problem)
    outputs = problem.outputs
    row = dense * (0.3 + 0.04 * outputs) + scattered * (1 + outputs) + 12 * outputs
    return _CALL + problem.design.rows * row + 50 * problem.free.size


def gram_row_cost(problem: Problem) -> float:
    dense, scattered = _entries(problem)
    return 0.014 * dense**2 + dense + 5 * scattered * (scattered + dense / 5) + 5


def hessian_cost(problem: Problem, rows: float, whole: bool) -> float:
    """The cost of forming and factoring the whole Hessian, or one for each output."""
    terms, outputs = problem.free.shape
    grams = math.comb(outputs + 1, 2) if whole else outputs
    factoring = 0.005 * terms**3 * (outputs**3 if whole else outputs)
    return factoring + grams * (_CALL / 4 + 20 * terms**2 + rows * gram_row_cost(problem))


def _entries(problem: Problem) -> tuple[float, float]:
    """Count a row's entries that are stored densely, and those stored sparsely."""
    basis, density = problem.design.basis, problem.design.density
    numbers, levels = basis.monomials.count, len(basis.shares)
    return (numbers, levels) if density == 1 else (0, numbers * density + levels)
