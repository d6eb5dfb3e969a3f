"""Estimating a family's own parameter, such as a scale, along with the coefficients."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tfregress.families.summaries import find_root
from tfregress.solvers.null import predicted_rows
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution, StopReason

#: Minimises from an optional start, and returns the problem on the result's basis.
Solver: TypeAlias = Callable[[Problem, np.ndarray | None], tuple[Problem, Solution]]

_TOLERANCE = 1e-8


def estimated_at(problem: Problem, coef: np.ndarray) -> Problem:
    """Return the problem with its family's nuisance estimated from the fit at `coef`."""
    value = problem.family.estimate(predicted_rows(problem.design, coef))
    return problem.with_family(problem.family.with_nuisance(value))


def with_nuisance(
    problem: Problem, solver: Solver, start: np.ndarray | None = None
) -> tuple[Problem, Solution]:
    """Solve for the coefficients and the nuisance together, as a fixed point.

    Brent's method, in `log v`, finds `v = estimate(coef(v))`, where `coef(v)` is the fit at `v`.
    """
    if not (name := problem.family.nuisance):
        return solver(problem, start)
    fits: dict[float, tuple[float, Problem, Solution]] = {}

    def excess(log_value: float) -> float:
        nonlocal problem, start
        if log_value not in fits:
            family = problem.family.with_nuisance(np.exp(log_value))
            problem, result = solver(problem.with_family(family, near=bool(fits)), start)
            start = result.coef
            gap = log_value - np.log(getattr(estimated_at(problem, start).family, name))
            fits[log_value] = gap if abs(gap) > _TOLERANCE else 0.0, problem, result
        return fits[log_value][0]

    first = estimated_at(problem, problem.start() if start is None else start)
    guess = np.log(getattr(first.family, name))
    guess -= excess(guess)
    gap, problem, result = fits[find_root(excess, guess, 1.2 * abs(excess(guess)))]
    result = replace(result, stop=StopReason.ITERATION_LIMIT) if abs(gap) > 0.1 else result
    return problem.with_family(problem.family), result
