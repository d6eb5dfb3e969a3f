"""Errors that do not trust the family's variance: HC0 to HC3, and the leverage that they undo."""

from dataclasses import dataclass

import numpy as np

from tfregress.families import Family
from tfregress.inference.covariance import Covariance, column_runs
from tfregress.inference.curvature import Curvature
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights

# The power of `1 - leverage` by which a row's slope is divided (MacKinnon and White, 1985).
_POWERS = {"HC2": 0.5, "HC3": 1.0}
# In simulations, 1 leaves a 5% test of a level with six rows rejecting in over 7% of fits.
_POOLED_PER_LEVERAGE = 1.5


def robust(curvature: Curvature, weights: Weights, cov_type: str, pooled: float = 0) -> Covariance:
    """Return White's heteroscedasticity-consistent covariance, without HC1's factor.

    Args:
        pooled: The dispersion of all rows. If given, it stands in for a share of each row's own
            squared slope, which grows with the row's leverage. A few rows, such as those of a rare
            level, say little of their own noise, and this keeps their errors from being too small.
    """
    problem = curvature.problem

    def scores(block: Block, matrix: DesignMatrix) -> np.ndarray:
        eta = problem.eta(block, matrix, curvature.coef)
        slopes = steepness(problem.family, problem.slopes(block, eta))
        each = weights.each(block)
        if cov_type in _POWERS:
            leverage = _Leverage(curvature, block, eta, each / problem.design.weight, pooled)
            slopes = leverage.enlarged(slopes, _POWERS[cov_type])
        return slopes * np.sqrt(block.weight * each)[:, None]

    return curvature.sandwich(scores)


def steepness(family: Family, slopes: np.ndarray) -> np.ndarray:
    """Return the slopes to square. On either side of a kink, their mean square is known."""
    return np.full_like(slopes, np.sqrt(-np.prod(family.kink))) if family.kink else slopes


@dataclass(frozen=True)
class _Leverage:
    """The hat value of each row of a block: `share * curvature * xᵀ H⁻¹ x`.

    Attributes:
        share: The share of all the weight that one observation of each row has.
    """

    curvature: Curvature
    block: Block
    eta: np.ndarray
    share: np.ndarray
    pooled: float

    def enlarged(self, slopes: np.ndarray, power: float) -> np.ndarray:
        """Divide `[rows, outputs]` slopes by a power of `1 - leverage`."""
        outputs = slopes.shape[1]
        enlarge = self._one_output if outputs == 1 else self._several_outputs
        runs = column_runs(len(slopes), outputs * len(self.curvature.inverse.root))
        return np.concatenate([slopes[:0], *(enlarge(run, slopes[run], power) for run in runs)])

    def _one_output(self, rows: slice, slopes: np.ndarray, power: float) -> np.ndarray:
        curvature, block = self.curvature, self.block.take(rows)
        second = curvature.of_rows(block.target, self.eta[rows, 0])
        variance = curvature.inverse.eta_variance(curvature.problem.design.basis, block)
        leverage = self.share[rows] * second * variance
        slopes = slopes * _enlargement(leverage, power)[:, None]
        if self.pooled:
            share = np.minimum(_POOLED_PER_LEVERAGE * leverage, 1)[:, None]
            return np.sqrt((1 - share) * slopes**2 + share * second[:, None] * self.pooled)
        return slopes

    def _several_outputs(self, rows: slice, slopes: np.ndarray, power: float) -> np.ndarray:
        """A row's leverage is a matrix, `BᵀB V`: its Hessian times the variance of its outputs.

        The power of `I - BᵀB V` is found from the eigenvalues of the symmetric `B V Bᵀ`.
        """
        problem, inverse = self.curvature.problem, self.curvature.inverse
        block = self.block.take(rows)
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


def rests_on_lone_rows(curvature: Curvature) -> np.ndarray:
    """Mask the coefficients that a row of leverage 1 moves, such as the only row of a level.

    Such a row has no residual, so a sandwich holds none of its noise. It would separate classes.
    """
    problem, inverse = curvature.problem, curvature.inverse
    design, basis = problem.design, problem.design.basis
    if design.schema.labels:
        return np.zeros(problem.free.shape, bool)

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        eta = problem.single_eta(block, curvature.coef)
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
    moved = curvature.standard_errors(Covariance(inverse.positions, inverse.root @ lone.T))
    return moved > 1e-3 * curvature.standard_errors(inverse)


def _enlargement(leverage: np.ndarray, power: float) -> np.ndarray:
    """A row of leverage 1 is fitted whatever its target, so it says nothing of the noise."""
    return np.where(leverage < 1 - 1e-8, np.maximum(1 - leverage, 1e-8) ** -power, 0)
