"""Choosing the solver for a problem."""

import itertools
from dataclasses import replace

import numpy as np

from tfregress.history import FitResult
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.factor import factor_design
from tfregress.solvers.least_squares import least_squares
from tfregress.solvers.problem import Problem
from tfregress.solvers.proximal import proximal
from tfregress.solvers.quasi_newton import quasi_newton
from tfregress.solvers.separation import maximum_likelihood


def solve_penalised(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0
) -> FitResult:
    """Minimise, from a warm `start` if there is one, and to a looser `tolerance` if given."""
    if problem.penalty.l1:
        result = proximal(problem, start, tolerance)
    elif problem.has_normal_equations:
        factor = factor_design(problem.design, problem.free[:, 0], problem.l2[:, 0])
        result = least_squares(problem, factor, exact=not tolerance)
    else:
        result = quasi_newton(problem, start, tolerance)
    _settle_ties(problem, result.coef)
    return result


def _settle_ties(problem: Problem, coef: np.ndarray) -> None:
    """Choose among equal optima, in place, so that rounding does not.

    A constant can be added to all classes, or moved from a category's levels to the intercept.
    The lasso is indifferent to that between the two middle values of an even number.
    """
    if not problem.penalty.l2:
        if problem.design.intercept:
            for start, stop in itertools.pairwise(problem.design.basis.edges):
                levels = start + np.flatnonzero(problem.free[start:stop, 0])
                coef[0] += (middle := np.quantile(coef[levels], 0.5, axis=0, method="lower"))
                coef[levels] -= middle
        if problem.outputs > 1:
            coef -= np.quantile(coef, 0.5, axis=1, method="lower", keepdims=True)
    if problem.outputs > 1:
        coef[0] -= coef[0].mean()


def solve_unpenalised(problem: Problem) -> tuple[FitResult, np.ndarray]:
    """Minimise, and return too the mask of terms that were left out as dependent on others."""
    terms, condition = problem.free[:, -1], 1.0
    dependent = np.zeros_like(terms)
    if len(terms) <= MAX_MATRIX_SIDE:
        factor = factor_design(problem.design, terms, np.zeros(len(terms)))
        dependent, condition = terms & ~factor.kept, factor.condition
        problem = replace(problem, free=problem.free & factor.kept[:, None])
        if problem.family.quadratic:
            return least_squares(problem, factor), dependent
    if problem.family.quadratic:
        return quasi_newton(problem), dependent
    return maximum_likelihood(problem, condition), dependent
