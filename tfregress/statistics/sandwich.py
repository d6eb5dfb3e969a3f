"""Covariances `H⁻¹ M H⁻¹ / n` that do not trust the family's variance, each by one more fold.

Here the meat `M` is the mean outer product of the rows' gradients (White, 1980).
"""

import numpy as np
from scipy import linalg

from tfregress.families import Family
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers.problem import Problem
from tfregress.statistics.covariance import (
    Bread,
    Covariance,
    factor_products,
    mean_products,
)
from tfregress.statistics.leverage import POWERS, Leverage
from tfregress.terms.matrix import DesignMatrix


def robust(
    problem: Problem, coef: np.ndarray, bread: Bread, weights: Weights, cov_type: str
) -> Covariance:
    """Return White's heteroscedasticity-consistent covariance, without HC1's factor."""
    design, inverse, absorbed = problem.design, bread.inverse, bread.absorbed

    def scores(block: Block, matrix: DesignMatrix) -> np.ndarray:
        eta, each = problem.eta(block, matrix, coef), weights.each(block)
        slopes = steepness(problem.family, problem.slopes(block, eta))
        if power := POWERS.get(cov_type):
            share = each / design.weight
            slopes = Leverage(problem, bread, block, eta, share).enlarged(slopes, power)
        return slopes * np.sqrt(block.weight * each)[:, None]

    if design.basis.has_smooths:  # Their meat is singular as a rule, and has no factor.
        meat = inverse.root.T @ mean_products(problem, scores) @ inverse.root
        return sandwich_of(inverse, meat / design.weight)
    if absorbed is None:
        meat = factor_products(problem, scores) @ inverse.root
        return Covariance(inverse.positions, inverse.root @ meat.T / np.sqrt(design.weight))

    def step(block: Block) -> Arrays:
        rows = absorbed.levels.within(absorbed.columns, block).dense()[:, absorbed.kept]
        whitened = rows @ inverse.root * scores(block, design.basis.matrix(block))
        return (whitened.T @ whitened,)

    (meat,) = design.source.cut_for(len(absorbed.kept)).fold(step)
    return sandwich_of(inverse, meat / design.weight**2)


def with_prior(sandwich: Covariance, inverse: Covariance, prior: np.ndarray) -> Covariance:
    """Add `H⁻¹ diag(prior) H⁻¹`, by which a posterior exceeds the spread of its estimates."""
    spread = inverse.root.T * np.sqrt(prior[inverse.positions])
    own = linalg.solve_triangular(inverse.root, sandwich.root)
    return sandwich_of(inverse, own @ own.T + spread @ spread.T)


def steepness(family: Family, slopes: np.ndarray) -> np.ndarray:
    """Return the slopes to square. On either side of a kink, their mean square is known."""
    return np.full_like(slopes, np.sqrt(-np.prod(family.kink))) if family.kink else slopes


def sandwich_of(inverse: Covariance, meat: np.ndarray) -> Covariance:
    """Put the bread around a meat whose gradients have been multiplied by the bread's root."""
    values, vectors = np.linalg.eigh(meat)
    solid = values > 1e-15 * values.max(initial=0)
    return Covariance(inverse.positions, inverse.root @ (vectors[:, solid] * values[solid] ** 0.5))
