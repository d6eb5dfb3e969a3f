"""The covariance of an unpenalised optimum: classic, or Huber and White's sandwich.

A covariance is held as a root, `covariance = root @ root.T`, which loses no digits to squaring.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from tfregress.families import Family
from tfregress.rows.block import Block
from tfregress.rows.weights import Weights
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.factor import EPSILON, MOST_CHOLESKY_ERROR, cholesky, factor_rows
from tfregress.solvers.hessian import PairWeights, paired_gram
from tfregress.solvers.history import FitResult
from tfregress.solvers.problem import Problem
from tfregress.statistics.estimates import INEXACT
from tfregress.terms.matrix import Terms


def needs_sandwich(family: Family, weights: Weights) -> bool:
    """Tell whether the weighted loss is no log-likelihood, so that its Hessian is no precision.

    Relative weights are precisions only for a family that estimates its dispersion.
    """
    return weights.class_factors is not None or not (weights.counts or family.has_dispersion)


def degrees_of_freedom(problem: Problem, weights: Weights) -> float:
    """Return those of the t statistic, or infinity for a z statistic."""
    if not problem.family.has_dispersion:
        return np.inf
    return (problem.design.weight if weights.counts else problem.design.rows) - problem.free.sum()


def why_no_errors(problem: Problem, result: FitResult, weights: Weights) -> str:
    if max(problem.free.sum(), len(problem.free)) > MAX_MATRIX_SIDE:
        return f"they are worked out for at most {MAX_MATRIX_SIDE:,} coefficients"
    if result.factor is None or result.stop.failed:
        return INEXACT
    if degrees_of_freedom(problem, weights) <= 0:
        return "the rows do not outnumber the coefficients"
    return ""


def standard_errors(problem: Problem, result: FitResult, weights: Weights) -> np.ndarray:
    """Return them in the data's own units, `[terms, outputs]`, with NaN for a fixed coefficient."""
    free, std_err = problem.free, np.full(problem.free.shape, np.nan)
    if not free.any():
        return std_err
    root = _covariance_root(problem, result, weights)
    # Each column of the root converts as coefficients do.
    for output, rows in enumerate(np.split(root, np.cumsum(free.sum(axis=0))[:-1])):
        spread = np.zeros((len(free), root.shape[1]))
        spread[free[:, output]] = rows
        std_err[:, output] = np.linalg.norm(problem.design.basis.in_own_units(spread), axis=1)
    return np.where(free, std_err, np.nan)


def _covariance_root(problem: Problem, result: FitResult, weights: Weights) -> np.ndarray:
    """The classic covariance is `dispersion / n * H⁻¹`, and the sandwich `H⁻¹ M H⁻¹ / n`."""
    family, design = problem.family, problem.design
    inverse = lapack.dtrtri(result.factor)[0]
    if not needs_sandwich(family, weights):
        count = degrees_of_freedom(problem, weights) if family.has_dispersion else design.weight
        return inverse * np.sqrt(family.dispersion(result.loss) / count)

    def scores(block: Block, terms: Terms) -> np.ndarray:
        return problem.slopes(block, terms @ result.coef) * np.sqrt(weights.squares(block))[:, None]

    return inverse @ (_meat(problem, scores) @ inverse).T / np.sqrt(design.weight)


def _meat(problem: Problem, scores: Callable[[Block, Terms], np.ndarray]) -> np.ndarray:
    """Factor `M`, the mean outer product of the rows' gradients, in one fold.

    Args:
        scores: Gives each row's `[outputs]` derivatives in `eta`. The weighted slopes give HC0,
            and the other HC estimators differ only by a factor on each row.
    """

    def products(block: Block, terms: Terms) -> PairWeights:
        own = scores(block, terms)
        return lambda a, b: own[:, a] * own[:, b]

    design, free = problem.design, problem.free
    factor, condition = cholesky(paired_gram(design, free, products))
    if condition * EPSILON < MOST_CHOLESKY_ERROR:
        return factor
    return factor_rows(design, free, lambda block, terms: scores(block, terms)[:, None])
