"""Second derivatives of the objective, whole or in part."""

import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.threads import parallel_map
from tfregress.solvers.design import Design
from tfregress.solvers.factor import add_to_diagonal, condition_of, factor_gram, submatrix
from tfregress.solvers.problem import Problem, draw_by

#: Gives, for two outputs, each row's weighted second derivative in both.
PairWeights: TypeAlias = Callable[[int, int], np.ndarray]


def full_hessian(problem: Problem, coef: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the Hessian in the coefficients of a mask, taken output by output."""

    def second_derivatives(block: Block, terms: DesignMatrix) -> PairWeights:
        own = problem.curvatures(block, terms, coef)
        if problem.outputs == 1:
            return lambda a, b: own[:, 0]
        coupling = problem.family.coupling(problem.eta(block, terms, coef))
        return lambda a, b: own[:, a] if a == b else -block.weight * coupling[:, a] * coupling[:, b]

    if problem.has_normal_equations:
        hessian = submatrix(problem.design.normal_equations.gram, chosen[:, 0])
    elif sums := problem.design.resident.hessian(problem.family, coef, problem.damping, chosen):
        hessian = sums[0] / problem.design.weight
    else:
        hessian = paired_gram(problem.design, chosen, second_derivatives)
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
    used = np.flatnonzero(np.append(True, chosen[1:].any(axis=1)))
    # Leaving out the reference levels and a few more terms costs more than it saves.
    if len(used) + len(design.basis.levels) > 0.9 * len(chosen):
        used = np.arange(len(chosen))
    outputs = np.flatnonzero(chosen.any(axis=0)).tolist() or [0]

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        weight = weights_of(block, terms)
        terms = terms.select(used) if len(used) < len(chosen) else terms
        if chosen.shape[1] == 1:
            return (terms.signed_gram(weight(0, 0)),)
        blocks = np.empty((len(outputs), len(used), len(outputs), len(used)))
        for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(outputs), 2):
            blocks[i, :, j] = blocks[j, :, i] = terms.signed_gram(weight(a, b))
        return (blocks.reshape(len(outputs) * len(used), -1),)

    (total,) = design.for_gram(design.source, len(used), math.comb(len(outputs) + 1, 2)).fold(step)
    return submatrix(total / design.weight, chosen[used][:, outputs].T.ravel())


def hessian_blocks(problem: Problem, coef: np.ndarray, groups: list[slice], share: float) -> Arrays:
    """Estimate, for each group, each output's own Hessian of the loss in `[intercept, group]`.

    Each output uses about `share` of the rows, favouring high curvature, and float32 products.
    """
    design = problem.design
    if sums := design.resident.hessian_blocks(problem.family, coef, problem.damping, groups):
        return tuple(total / design.weight for total in sums)
    alike = not coef[1:].any()  # Before the first step, the outputs differ only by a factor.

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        curvatures = problem.curvatures(block, terms, coef).T
        totals = curvatures.sum(axis=1)[:, None, None]
        weights = np.zeros((1 if alike else len(curvatures), len(block)))
        for weight, curvature in zip(weights, curvatures, strict=False):
            kept, factors = draw_by(curvature, share * len(block))
            weight[kept] = curvature[kept] * factors

        def grams(group: slice) -> np.ndarray:
            rounded = terms.select(np.r_[0, group]).rounded()
            stack = np.stack(list(parallel_map(rounded.gram, list(weights))))
            return stack * (totals / (totals[0] or 1) if alike else 1) / design.weight

        return tuple(parallel_map(grams, groups))

    return design.source.cut(sizes.for_sampling(design.basis.size)).fold(step)


def hessian_diagonal(problem: Problem, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's Hessian's diagonal and its intercept row, each `[terms, outputs]`."""
    design = problem.design

    def step(block: Block) -> Arrays:
        terms = design.basis.matrix(block)
        weights = problem.curvatures(block, terms, coef)
        return terms.weighted_squares(weights), terms.weighted_sums(weights)

    squares, sums = design.source.fold(step)
    return squares / design.weight, sums / design.weight
