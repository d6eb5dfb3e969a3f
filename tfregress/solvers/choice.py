"""Choosing the solver for a problem, by its family's properties and never by its name."""

from functools import partial

from tfregress.solvers.absorbed import can_absorb
from tfregress.solvers.lasso.coordinate import ByColumns
from tfregress.solvers.lasso.proximal import proximal
from tfregress.solvers.least_squares import least_squares, least_squares_within
from tfregress.solvers.monotone import monotone
from tfregress.solvers.newton.likelihood import m_estimate, maximum_likelihood
from tfregress.solvers.newton.quasi_newton import quasi_newton
from tfregress.solvers.path import (
    PathSolver,
    descent_path,
    proximal_path,
    ridge_path,
    warm_path,
    while_feasible,
)
from tfregress.solvers.problem import Problem
from tfregress.solvers.quantile import quantile
from tfregress.solvers.solution import Solver


def choose(problem: Problem) -> Solver:
    """Return the first solver that applies. It takes the family and the penalties as they are."""
    family = problem.family
    is_plain_least_squares = family.quadratic and not problem.is_penalised
    rules: list[tuple[object, Solver]] = [
        (family.kink, quantile),
        (problem.is_constrained, monotone),
        (problem.penalty.l1, proximal),
        (is_plain_least_squares and can_absorb(problem), least_squares_within),
        (problem.has_normal_equations, least_squares),
        (family.quadratic or problem.is_penalised, quasi_newton),
        (family.strictly_convex, maximum_likelihood),
    ]
    return next((solver for applies, solver in rules if applies), m_estimate)


def choose_for_path(problem: Problem, columns: ByColumns | None, gap: float) -> list[PathSolver]:
    """Return all the path solvers that apply. Each goes on from where the one before gave up.

    Args:
        columns: The problem's matrix, if it has been copied for coordinate descent.
        gap: The share of the objective that coordinate descent may leave to gain.
    """
    family, is_lasso = problem.family, problem.penalty.l1 > 0
    rules: list[tuple[object, PathSolver]] = [
        (family.quadratic and not is_lasso and problem.strengths is None, ridge_path),
        (columns, partial(descent_path, columns, gap)),
        (is_lasso and not family.kink, proximal_path),
    ]
    solvers = [solver for applies, solver in rules if applies]
    if problem.is_constrained:
        solvers = [partial(while_feasible, solver) for solver in solvers]
    return [*solvers, partial(warm_path, choose)]
