"""Estimating a family's own parameter, such as a scale, along with the coefficients."""

from dataclasses import replace

import numpy as np

from tfregress.families.summaries import find_root
from tfregress.solvers.history import StopReason
from tfregress.solvers.null import predicted_rows
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution, Solver

_TOLERANCE = 1e-8


def estimated_at(problem: Problem, coef: np.ndarray) -> Problem:
    """Return the problem with its family's nuisance estimated from the fit at `coef`."""
    value = problem.family.estimate(predicted_rows(problem.design, coef))
    return problem.with_family(problem.family.with_nuisance(value))


def with_nuisance(
    problem: Problem, solver: Solver, start: np.ndarray | None, tolerance: float
) -> Solution:
    """Solve for the coefficients and any nuisance together, as a fixed point.

    Brent's method, in `log v`, finds `v = estimate(coef(v))`, where `coef(v)` is the fit at `v`.
    The nuisance of a loss with a kink serves only its errors, so the coefficients need none.
    """
    name = problem.family.nuisance
    if not name or problem.family.kink:
        return solver(problem, start, tolerance)
    fits: dict[float, tuple[float, Solution]] = {}

    def excess(log_value: float) -> float:
        nonlocal problem, start
        if log_value not in fits:
            family = problem.family.with_nuisance(np.exp(log_value))
            solution = solver(problem.with_family(family, near=bool(fits)), start, tolerance)
            problem, start = solution.problem, solution.coef
            gap = log_value - np.log(getattr(estimated_at(problem, start).family, name))
            fits[log_value] = gap if abs(gap) > _TOLERANCE else 0.0, solution
        return fits[log_value][0]

    first = estimated_at(problem, problem.start() if start is None else start)
    guess = np.log(getattr(first.family, name))
    guess -= excess(guess)
    gap, solution = fits[find_root(excess, guess, 1.2 * abs(excess(guess)))]
    stop = StopReason.ITERATION_LIMIT if abs(gap) > 0.1 else solution.stop
    solved = solution.problem
    return replace(solution, problem=solved.with_family(solved.family), stop=stop)
