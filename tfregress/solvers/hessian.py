"""Second derivatives of the objective, whole or in part."""

import itertools

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.predictor import probabilities
from tfregress.solvers.problem import Problem, thin
from tfregress.terms.matrix import Terms


def full_hessian(problem: Problem, coef: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the Hessian in the coefficients of a mask, taken output by output."""
    design, used = problem.design, np.count_nonzero(chosen, axis=1) > 0
    used[0] = True
    outputs = np.flatnonzero(chosen.any(axis=0))

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block)
        if problem.outputs == 1:
            return (terms.select(used).gram(_curvatures(problem, block, terms, coef)[:, 0]),)
        chances, terms = probabilities(terms @ coef), terms.select(used)
        blocks = np.empty((len(outputs), used.sum(), len(outputs), used.sum()))
        for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(outputs), 2):
            weight = block.weight * chances[:, a] * (1 - chances[:, a] if a == b else chances[:, b])
            blocks[i, :, j] = blocks[j, :, i] = terms.gram(weight) * (1 if a == b else -1)
        return (blocks.reshape(len(outputs) * used.sum(), -1),)

    if problem.has_normal_equations:
        hessian, wanted = design.normal_equations[0], chosen[:, 0]
    else:
        hessian = design.source.fold(step)[0] / design.weight
        wanted = chosen[used][:, outputs].T.ravel()
    hessian = hessian.compress(wanted, axis=0).compress(wanted, axis=1)
    hessian[np.diag_indices_from(hessian)] += np.broadcast_to(problem.l2, chosen.shape).T[chosen.T]
    return hessian


def hessians_by_output(problem: Problem, coef: np.ndarray, head: int, share: float) -> np.ndarray:
    """Return each output's own Hessian of the loss in the first `head` terms.

    Each is estimated from about `share` of the rows, those that bend it most.
    """
    design = problem.design
    used = np.arange(design.basis.size) < head

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block)
        weights, terms = _curvatures(problem, block, terms, coef).T, terms.select(used)
        if share < 1:
            weights = weights * [thin(weight, share * len(block)) for weight in weights]
        return (np.stack([terms.gram(weight) for weight in weights]),)

    return design.source.fold(step)[0] / design.weight


def hessian_diagonal(problem: Problem, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's Hessian's diagonal and its intercept row, each `[terms, outputs]`."""
    design = problem.design

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block)
        weights = _curvatures(problem, block, terms, coef)
        return terms.weighted_squares(weights), terms.weighted_sums(weights)

    squares, sums = design.source.fold(step)
    return squares / design.weight, sums / design.weight


def _curvatures(problem: Problem, block: Block, terms: Terms, coef: np.ndarray) -> np.ndarray:
    """Return each row's weighted second derivative in each of its logits."""
    if problem.squared:
        return block.weight[:, None]
    chances = probabilities(terms @ coef)
    spread = chances[:, :1] * chances[:, 1:] if problem.outputs == 1 else chances * (1 - chances)
    return spread * block.weight[:, None]
