"""Second derivatives of the objective, whole or in part."""

from collections.abc import Callable

import numpy as np

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers.design import Design
from tfregress.solvers.factor import add_to_diagonal, condition_of, factor_gram, submatrix
from tfregress.solvers.passes import PairWeights
from tfregress.solvers.problem import Problem


def full_hessian(problem: Problem, coef: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the Hessian in the coefficients of a mask, taken output by output."""
    design = problem.design
    if problem.has_normal_equations:
        hessian = submatrix(design.normal_equations.gram, chosen[:, 0])
    else:
        hessian = design.passes.hessian(problem.family, coef, problem.damping, chosen)
        hessian = np.divide(hessian, design.weight, order="C")
    add_to_diagonal(hessian, (problem.l2 * chosen).T[chosen.T])
    return hessian


def collinear_factor(problem: Problem, coef: np.ndarray, hessian: np.ndarray) -> np.ndarray | None:
    """Factor an ill-conditioned Hessian accurately, if the columns' condition explains its own."""
    if problem.condition == 1:
        return None
    # An outlier leaves a centred column nearly constant in the other rows. Recentring mends that.
    like_intercept = hessian[0, 1:] ** 2 > 0.9999 * hessian[0, 0] * hessian.diagonal()[1:]
    if problem.design.intercept and like_intercept.any():
        return None
    r = factor_gram(problem.design, problem.free, problem.curvature_roots(coef), hessian)
    is_explained = len(r) == len(hessian) and condition_of(r) < 100 * problem.condition
    return np.asfortranarray(r) if is_explained else None


def expected_hessian(problem: Problem, coef: np.ndarray) -> np.ndarray:
    """Return the Fisher information in the free coefficients of a model with one output."""

    def information(block: Block, terms: DesignMatrix) -> PairWeights:
        eta = problem.eta(block, terms, coef)[:, 0]
        return lambda a, b: problem.family.information(block.target, eta) * block.weight

    return paired_gram(problem.design, problem.free, information)


def paired_gram(
    design: Design, chosen: np.ndarray, weights_of: Callable[[Block, DesignMatrix], PairWeights]
) -> np.ndarray:
    """Average `weight(a, b) * x xᵀ` over the rows, as block `(a, b)` of a symmetric matrix."""
    return np.divide(design.host_passes.paired_gram(chosen, weights_of), design.weight, order="C")


def hessian_blocks(problem: Problem, coef: np.ndarray, groups: list[slice], share: float) -> Arrays:
    """Estimate, for each group, each output's own Hessian of the loss in `[intercept, group]`.

    Each output may use as little as a `share` of the rows.
    """
    design = problem.design
    blocks = design.passes.hessian_blocks(problem.family, coef, problem.damping, groups, share)
    for block in blocks:
        block /= design.weight
    return blocks


def hessian_diagonal(problem: Problem, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's Hessian's diagonal and its intercept row, each `[terms, outputs]`."""
    design = problem.design

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        weights = problem.curvatures(block, terms, coef)
        return terms.weighted_squares(weights), terms.weighted_sums(weights)

    squares, sums = design.source.fold(step)
    return squares / design.weight, sums / design.weight
