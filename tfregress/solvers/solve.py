"""The way into the solvers: the optimum of a problem, or its optima along a path of penalties."""

from dataclasses import replace

import numpy as np

from tfregress.families.summaries import find_root
from tfregress.rows.runtime import Arrays, Journal
from tfregress.solvers.choice import choose, choose_for_path
from tfregress.solvers.history import StopReason
from tfregress.solvers.identification import check_levels, check_start, identified
from tfregress.solvers.lasso.coordinate import ByColumns
from tfregress.solvers.problem import Problem
from tfregress.solvers.smoothing import with_smoothing
from tfregress.solvers.solution import Solution, Solver

_NUISANCE_TOLERANCE = 1e-8


def solve(
    problem: Problem,
    start: np.ndarray | None = None,
    tolerance: float = 0.0,
    solver: Solver | None = None,
) -> Solution:
    """Find the coefficients, and with them any nuisance and the strengths of any smooth terms.

    Args:
        tolerance: The share of the objective that may be left to gain, if not all digits matter.
        solver: One to use in place of the one that `choose` gives.
    """
    check_start(problem)
    if problem.lacks_strengths:
        solution = with_smoothing(problem, solve, tolerance)
    else:
        if not problem.is_penalised:
            check_levels(problem.design, problem.family)
            problem = identified(problem)
        solution = _with_nuisance(problem, solver or choose(problem), start, tolerance)
    if problem.penalty.alpha:
        _settle_ties(problem, solution.coef)
    return solution


def with_fitted_objective(problem: Problem) -> Problem:
    """Fix what shapes the objective, such as a scale or a strength, at its value in the fit."""
    check_start(problem)
    if problem.lacks_strengths:
        return solve(problem).problem
    if problem.family.kink or not problem.family.nuisance:
        return problem
    return problem.with_family(solve(problem).problem.family)


def penalty_path(
    problem: Problem, alphas: np.ndarray, columns: ByColumns | None = None, gap: float = 1e-6
) -> np.ndarray:
    """Return `[alphas, terms, outputs]` optima. `choose_for_path` explains the last arguments."""
    source = problem.design.source
    journal = source.runtime.journal
    # A checkpoint holds the finished points, and nothing of the solves between them.
    problem = problem.on(replace(source, runtime=replace(source.runtime, journal=Journal())))

    def follow() -> Arrays:
        path = list(journal.kept() or [problem.start()])
        for solver in choose_for_path(problem, columns, gap):
            for coef in solver(problem, np.append(np.inf, alphas), path):
                path.append(coef)
                journal.keep(lambda: tuple(path))
        stacked = np.array(path[1:])
        _settle_ties(problem, stacked.swapaxes(0, 1))
        return (stacked,)

    return journal.remember(follow)[0]


def _settle_ties(problem: Problem, coef: np.ndarray) -> None:
    """Choose among equal optima, in place, so that rounding does not.

    A constant can be added to all classes, or moved from a category's levels to the intercept.
    The lasso is indifferent to that between the two middle values of an even number.

    Args:
        coef: `[terms, outputs]`, or `[terms, points, outputs]` for a path.
    """
    if not problem.penalty.l2:
        if problem.design.intercept:
            for _, span, _ in problem.design.basis.levels:
                levels = span.start + np.flatnonzero(problem.free[span, 0])
                middle = np.quantile(coef[levels], 0.5, axis=0, method="lower")
                coef[0] += middle
                coef[levels] -= middle
        if problem.outputs > 1:
            middles = np.quantile(coef, 0.5, axis=-1, method="lower", keepdims=True)
            coef -= (middles.T * ~problem.design.basis.is_smooth).T
    if problem.outputs > 1:
        coef[0] -= coef[0].mean(axis=-1, keepdims=True)


def _with_nuisance(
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
            gap = log_value - np.log(getattr(problem.estimated_at(start).family, name))
            fits[log_value] = gap if abs(gap) > _NUISANCE_TOLERANCE else 0.0, solution
        return fits[log_value][0]

    first = problem.estimated_at(problem.start() if start is None else start)
    guess = np.log(getattr(first.family, name))
    guess -= excess(guess)
    gap, solution = fits[find_root(excess, guess, 1.2 * abs(excess(guess)))]
    stop = StopReason.ITERATION_LIMIT if abs(gap) > 0.1 else solution.stop
    solved = solution.problem
    return replace(solution, problem=solved.with_family(solved.family), stop=stop)
