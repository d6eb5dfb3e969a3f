"""Solvers for a falling sequence of penalties, which find each optimum from the ones before."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tfregress.rows.threads import threads_to_factor
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.factor import submatrix
from tfregress.solvers.lasso.coordinate import ByColumns, CoordinateDescent, extrapolated
from tfregress.solvers.lasso.proximal import ProximalNewton
from tfregress.solvers.line_search import minimize
from tfregress.solvers.problem import Problem
from tfregress.solvers.qr import EPSILON
from tfregress.solvers.solution import Solver

Points: TypeAlias = Iterator[np.ndarray]
#: Takes the penalties, the first of which is infinite, and the optima so far. It yields the next
#: optima, for as long as it can, and the caller appends each to that list.
PathSolver: TypeAlias = Callable[[Problem, np.ndarray, list[np.ndarray]], Points]

# Points on a path need only rank the penalties. The chosen one is then solved in full.
_TOLERANCE = 1e-7
# The most numbers in a dense copy of the rows, which is 512 MB.
_MOST_CELLS = 2**26


def warm_path(
    choose: Callable[[Problem], Solver],
    problem: Problem,
    alphas: np.ndarray,
    path: list[np.ndarray],
) -> Points:
    """Solve each problem on its own, from the last optimum."""
    for alpha in alphas[len(path) :]:
        posed = problem.with_alpha(alpha)
        yield choose(posed)(posed, path[-1], _TOLERANCE).coef


def while_feasible(
    solver: PathSolver, problem: Problem, alphas: np.ndarray, path: list[np.ndarray]
) -> Points:
    """Follow a solver that ignores the constraints, for as long as its optima meet them."""
    for coef in solver(problem, alphas, path):
        if not problem.design.constraints.are_met(coef):
            return
        yield coef


def proximal_path(problem: Problem, alphas: np.ndarray, path: list[np.ndarray]) -> Points:
    """Keep one working set, and its Hessian, for the whole path."""
    rule = ProximalNewton(problem, _TOLERANCE)
    for alpha in alphas[len(path) :]:
        posed = problem.with_alpha(alpha)
        rule.pose(posed)
        yield minimize(posed, rule, extrapolated(path, alphas)).coef


def descent_path(
    columns: ByColumns | None,
    gap: float,
    problem: Problem,
    alphas: np.ndarray,
    path: list[np.ndarray],
) -> Points:
    """Use coordinate descent until it needs too many sweeps."""
    assert columns is not None
    descent = CoordinateDescent(problem, columns, path[-1])
    for alpha in alphas[len(path) :]:
        coef = descent.solve(alpha, extrapolated(path, alphas), gap)
        if coef is None:
            return
        yield coef


def ridge_path(problem: Problem, alphas: np.ndarray, path: list[np.ndarray]) -> Points:
    """Find all the optima of a ridge regression from one eigendecomposition, if that is accurate.

    With the columns `Z` centred and in the penalty's units, and `Z.T @ Z = V @ diag(s) @ V.T`, the
    coefficients are `V @ diag(1 / (s + alpha)) @ V.T @ Z.T @ y`. For fewer rows than terms it is
    `Z @ Z.T` that is decomposed, and `Z.T` comes first in that product, not last.
    """
    design, source = problem.design, problem.design.source
    penalised = problem.free[:, 0] & (problem.unit[:, 0] > 0)
    unit = problem.unit[penalised, 0]
    is_at_hand = not source.is_shared and sum(source.sizes) * len(penalised) <= _MOST_CELLS

    if problem.has_normal_equations:
        gram, moment, _ = design.normal_equations
        means = gram[0, penalised] * design.intercept
        shift = moment[0, 0] * design.intercept
        matrix = (submatrix(gram, penalised) - np.outer(means, means)) / np.outer(unit, unit)
        slopes = _solve_each(matrix, (moment[penalised, 0] - means * shift) / unit, alphas[1:])
    elif is_at_hand and design.rows <= min(len(penalised), MAX_MATRIX_SIDE):
        block = source.take(slice(None)).weighted_rows()
        weight = block.weight / design.weight
        columns = design.basis.matrix(block).to_array().compress(penalised, axis=1)
        target = design.centred_target(block)
        means = weight @ columns * design.intercept
        shift = weight @ target * design.intercept
        columns -= means
        columns /= unit
        columns *= np.sqrt(weight)[:, None]
        with threads_to_factor(len(columns)):
            duals = _solve_each(columns @ columns.T, (target - shift) * np.sqrt(weight), alphas[1:])
        slopes = None if duals is None else duals @ columns
    else:
        return
    if slopes is None:
        return
    optima = np.tile(problem.start(), (len(slopes), 1, 1))
    optima[:, penalised, 0] = slopes / unit
    optima[:, 0, 0] += shift - slopes / unit @ means
    yield from optima[len(path) - 1 :]


def _solve_each(matrix: np.ndarray, vector: np.ndarray, alphas: np.ndarray) -> np.ndarray | None:
    """Solve `(matrix + alpha * I) @ x = vector` for each alpha, unless rounding would show."""
    with threads_to_factor(len(matrix)):
        values, vectors = np.linalg.eigh(matrix)
    if len(values) and EPSILON * values[-1] > 1e-5 * (max(values[0], 0) + alphas.min()):
        return None
    return vector @ vectors / (values + alphas[:, None]) @ vectors.T
