"""The optimum at each of a falling sequence of penalties, each found from the ones before."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfregress.rows.runtime import Arrays, Journal
from tfregress.solvers.by_columns import ByColumns
from tfregress.solvers.coordinate import CoordinateDescent, extrapolated
from tfregress.solvers.exact import settle_ties, solve_penalised
from tfregress.solvers.line_search import minimize
from tfregress.solvers.problem import Problem
from tfregress.solvers.proximal import ProximalNewton
from tfregress.solvers.ridge_path import ridge_path

# Points on a path need only rank the penalties. The chosen one is then solved in full.
_TOLERANCE = 1e-7


def penalty_path(
    problem: Problem, alphas: np.ndarray, columns: ByColumns | None = None, gap: float = 1e-6
) -> np.ndarray:
    """Return `[alphas, terms, outputs]` coefficients.

    Args:
        columns: The problem's matrix, if it has been copied for coordinate descent.
        gap: The share of the objective that coordinate descent may leave to gain.
    """
    source = problem.design.source
    journal = source.runtime.journal
    # A checkpoint holds the finished points, and nothing of the solves between them.
    problem = problem.on(replace(source, runtime=replace(source.runtime, journal=Journal())))

    def follow() -> Arrays:
        path = list(journal.kept() or [problem.start()])
        for coef in _next_points(problem, np.append(np.inf, alphas), path, columns, gap):
            path.append(coef)
            journal.keep(lambda: tuple(path))
        settle_ties(problem, (stacked := np.array(path[1:])).swapaxes(0, 1))
        return (stacked,)

    return journal.remember(follow)[0]


def _next_points(
    problem: Problem,
    alphas: np.ndarray,
    path: list[np.ndarray],
    columns: ByColumns | None,
    gap: float,
) -> Iterator[np.ndarray]:
    """Yield each optimum that `path` lacks, for the caller to append.

    Each solver goes on from where the one before it gave up.
    """
    if (whole := ridge_path(problem, alphas[1:])) is not None:
        yield from whole[len(path) - 1 :]
    if columns:
        descent = CoordinateDescent(problem, columns, path[-1])
        for alpha in alphas[len(path) :]:
            if (coef := descent.solve(alpha, extrapolated(path, alphas), gap)) is None:
                break
            yield coef
    if problem.penalty.l1 and not problem.family.kink:
        rule = ProximalNewton(problem, _TOLERANCE)
        for alpha in alphas[len(path) :]:
            rule.pose(posed := problem.with_alpha(alpha))
            yield minimize(posed, rule, extrapolated(path, alphas)).coef
    for alpha in alphas[len(path) :]:
        yield solve_penalised(problem.with_alpha(alpha), path[-1], _TOLERANCE).coef
