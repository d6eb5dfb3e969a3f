"""Covariances `H⁻¹ M H⁻¹ / n` that do not trust the family's variance, each by one more fold.

Here the meat `M` is the mean outer product of the rows' gradients (White, 1980).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from tfregress.families import Family
from tfregress.inference.covariance import (
    Bread,
    Covariance,
    column_runs,
    factor_products,
    mean_products,
)
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers.problem import Problem

#: The power of `1 - leverage` by which a row's slope is divided (MacKinnon and White, 1985).
POWERS = {"HC2": 0.5, "HC3": 1.0}


@dataclass(frozen=True)
class Leverage:
    """The hat value of each row of a block: `share * curvature * xᵀ H⁻¹ x`.

    Attributes:
        share: The share of all the weight that one observation of each row has.
    """

    problem: Problem
    bread: Bread
    block: Block
    eta: np.ndarray
    share: np.ndarray

    def enlarged(self, slopes: np.ndarray, power: float) -> np.ndarray:
        """Divide `[rows, outputs]` slopes by a power of `1 - leverage`."""
        enlarge = self._one_output if self.problem.outputs == 1 else self._several_outputs
        runs = column_runs(len(slopes), self.problem.outputs * len(self.bread.inverse.root))
        return np.concatenate([slopes[:0], *(enlarge(run, slopes[run], power) for run in runs)])

    def _one_output(self, rows: slice, slopes: np.ndarray, power: float) -> np.ndarray:
        block, curvature = self.block.take(rows), self.bread.curvature
        curvatures = (curvature or self.problem.family.curvature)(block.target, self.eta[rows, 0])
        variance = self.bread.inverse.eta_variance(self.problem.design.basis, block)
        return slopes * _enlargement(self.share[rows] * curvatures * variance, power)[:, None]

    def _several_outputs(self, rows: slice, slopes: np.ndarray, power: float) -> np.ndarray:
        """A row's leverage is a matrix, `BᵀB V`: its Hessian times the variance of its outputs.

        The power of `I - BᵀB V` is found from the eigenvalues of the symmetric `B V Bᵀ`.
        """
        problem, inverse, block = self.problem, self.bread.inverse, self.block.take(rows)
        output, term = np.divmod(inverse.positions, problem.design.basis.size)
        matrix = problem.design.basis.matrix(block)
        roots = np.zeros((len(problem.free), problem.outputs, inverse.root.shape[1]))
        roots[term, output] = inverse.root
        spread = (matrix @ roots.reshape(len(roots), -1)).reshape(len(block), problem.outputs, -1)
        root = problem.family.curvature_root(block.target, self.eta[rows])
        lever = root @ (spread @ spread.mT) * self.share[rows, None, None]
        leverages, axes = np.linalg.eigh(lever @ root.mT)
        leverages = np.maximum(leverages, 1e-12)
        gains = ((_enlargement(leverages, power) - 1) / leverages)[:, :, None]
        return slopes + (root.mT @ axes @ (gains * (axes.mT @ lever @ slopes[:, :, None])))[..., 0]


def rests_on_lone_rows(problem: Problem, coef: np.ndarray, bread: Bread) -> np.ndarray:
    """Mask the coefficients that a row of leverage 1 moves, such as the only row of a level.

    Such a row has no residual, so a sandwich holds none of its noise. It would separate classes.
    """
    design, basis, inverse = problem.design, problem.design.basis, bread.inverse
    if design.schema.labels:
        return np.zeros(problem.free.shape, bool)

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        eta = problem.single_eta(block, coef)
        size = np.abs(block.target).max(initial=0)
        is_exact = np.abs(problem.family.mean(eta) - block.target) <= 1e-4 * size
        if not is_exact.any():
            return (np.empty((0, len(inverse.root))),)
        block, eta = block.take(np.flatnonzero(is_exact)), eta[is_exact]
        curvatures = np.maximum(problem.family.curvature(block.target, eta), 0)
        share = curvatures * block.weight / design.weight
        others, own = inverse.whitened(basis, block)
        leverage = share * np.square(others).sum(axis=1)
        is_lone = (leverage + share * own > 1 - 1e-6) & (leverage > 1e-6)
        return (others[is_lone] * np.sqrt(share[is_lone, None]),)

    (lone,) = design.source.cut_for(basis.made + len(inverse.root)).fold(
        step, lambda left, right: (np.vstack([*left, *right]),)
    )
    if not len(lone):
        return np.zeros(problem.free.shape, bool)
    moved = bread.standard_errors(problem, Covariance(inverse.positions, inverse.root @ lone.T))
    return moved > 1e-3 * bread.standard_errors(problem, inverse)


def _enlargement(leverage: np.ndarray, power: float) -> np.ndarray:
    """A row of leverage 1 is fitted whatever its target, so it says nothing of the noise."""
    return np.where(leverage < 1 - 1e-8, np.maximum(1 - leverage, 1e-8) ** -power, 0)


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
