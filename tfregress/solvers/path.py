"""The optimum at each of a falling sequence of penalties, each found from the ones before.

Ridge regression needs only one eigendecomposition. With the columns `Z` centred and in the
penalty's units, and `Z.T @ Z = V @ diag(s) @ V.T`, the coefficients are
`V @ diag(1 / (s + alpha)) @ V.T @ Z.T @ y`. For fewer rows than terms it is `Z @ Z.T` that is
decomposed, and `Z.T` comes first in that product, not last.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfregress.rows.runtime import Arrays, Journal
from tfregress.rows.threads import threads_to_factor
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.choice import settle_ties, solve_penalised
from tfregress.solvers.factor import submatrix
from tfregress.solvers.lasso.coordinate import ByColumns, CoordinateDescent, extrapolated
from tfregress.solvers.lasso.proximal import ProximalNewton
from tfregress.solvers.line_search import minimize
from tfregress.solvers.problem import Problem
from tfregress.solvers.qr import EPSILON

# The most numbers in a dense copy of the rows, which is 512 MB.
_MOST_CELLS = 2**26


def ridge_path(problem: Problem, alphas: np.ndarray) -> np.ndarray | None:
    """Return `[alphas, terms, 1]` coefficients, if this method applies and is accurate."""
    design, penalised = problem.design, problem.free[:, 0] & (problem.unit[:, 0] > 0)
    if problem.penalty.l1 or design.basis.has_smooths or not problem.family.quadratic:
        return None
    unit, source = problem.unit[penalised, 0], design.source
    rows = sum(source.sizes)
    is_at_hand = source.runtime.team.size == 1 and rows * len(penalised) <= _MOST_CELLS

    if problem.has_normal_equations:
        gram, moment, _ = design.normal_equations
        means, shift = gram[0, penalised] * design.intercept, moment[0, 0] * design.intercept
        matrix = (submatrix(gram, penalised) - np.outer(means, means)) / np.outer(unit, unit)
        slopes = _solve_each(matrix, (moment[penalised, 0] - means * shift) / unit, alphas)
    elif is_at_hand and design.rows <= min(len(penalised), MAX_MATRIX_SIDE):
        block = source.take(slice(None)).weighted_rows()
        columns, weight = design.basis.matrix(block).to_array(), block.weight / design.weight
        columns, target = columns.compress(penalised, axis=1), design.centred_target(block)
        means, shift = weight @ columns * design.intercept, weight @ target * design.intercept
        columns -= means
        columns /= unit
        columns *= np.sqrt(weight)[:, None]
        with threads_to_factor(len(columns)):
            duals = _solve_each(columns @ columns.T, (target - shift) * np.sqrt(weight), alphas)
        slopes = None if duals is None else duals @ columns
    else:
        return None
    if slopes is None:
        return None
    path = np.tile(problem.start(), (len(alphas), 1, 1))
    path[:, penalised, 0] = slopes / unit
    path[:, 0, 0] += shift - slopes / unit @ means
    return path


def _solve_each(matrix: np.ndarray, vector: np.ndarray, alphas: np.ndarray) -> np.ndarray | None:
    """Solve `(matrix + alpha * I) @ x = vector` for each alpha, unless rounding would show."""
    with threads_to_factor(len(matrix)):
        values, vectors = np.linalg.eigh(matrix)
    if len(values) and EPSILON * values[-1] > 1e-5 * (max(values[0], 0) + alphas.min()):
        return None
    return vector @ vectors / (values + alphas[:, None]) @ vectors.T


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
