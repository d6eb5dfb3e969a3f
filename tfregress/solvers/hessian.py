"""Second derivatives of the objective, whole or in part."""

import itertools

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.threads import parallel_map
from tfregress.predictor import probabilities
from tfregress.solvers.factor import submatrix
from tfregress.solvers.problem import Problem, draw_by
from tfregress.terms.matrix import Terms


def full_hessian(problem: Problem, coef: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the Hessian in the coefficients of a mask, taken output by output."""
    design, used = problem.design, np.union1d(0, np.flatnonzero(chosen.any(axis=1)))
    outputs = np.flatnonzero(chosen.any(axis=0))

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block)
        if problem.outputs == 1:
            return (terms.select(used).gram(curvatures(problem, block, terms, coef)[:, 0]),)
        chances, terms = probabilities(terms @ coef), terms.select(used)
        blocks = np.empty((len(outputs), len(used), len(outputs), len(used)))
        for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(outputs), 2):
            weight = block.weight * chances[:, a] * (1 - chances[:, a] if a == b else chances[:, b])
            blocks[i, :, j] = blocks[j, :, i] = terms.gram(weight) * (1 if a == b else -1)
        return (blocks.reshape(len(outputs) * len(used), -1),)

    if problem.has_normal_equations:
        hessian, wanted = design.normal_equations.gram, chosen[:, 0]
    else:
        hessian = design.source.cut_for_gram(len(used)).fold(step)[0] / design.weight
        wanted = chosen[used][:, outputs].T.ravel()
    hessian = submatrix(hessian, wanted)
    hessian[np.diag_indices_from(hessian)] += np.broadcast_to(problem.l2, chosen.shape).T[chosen.T]
    return hessian


def hessian_blocks(problem: Problem, coef: np.ndarray, groups: list[slice], share: float) -> Arrays:
    """Estimate, for each group, each output's own Hessian of the loss in `[intercept, group]`.

    Each output uses about `share` of the rows, those that bend it most, and float32 products.
    """
    design = problem.design
    alike = not coef[1:].any()  # Before the first step, the outputs differ only by a factor.

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block)
        bends = curvatures(problem, block, terms, coef).T
        totals = bends.sum(axis=1)[:, None, None]
        weights = [
            bend * draw_by(bend, share * len(block)) for bend in bends[: 1 if alike else None]
        ]

        def grams(group: slice) -> np.ndarray:
            rounded = terms.select(np.r_[0, group]).rounded()
            stack = np.stack(list(parallel_map(rounded.gram, weights)))
            return stack * (totals / (totals[0] or 1) if alike else 1) / design.weight

        return tuple(parallel_map(grams, groups))

    return design.source.cut(2**24 // design.basis.size).fold(step)


def hessian_diagonal(problem: Problem, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's Hessian's diagonal and its intercept row, each `[terms, outputs]`."""
    design = problem.design

    def step(block: Block) -> Arrays:
        terms = design.basis.terms(block)
        weights = curvatures(problem, block, terms, coef)
        return terms.weighted_squares(weights), terms.weighted_sums(weights)

    squares, sums = design.source.fold(step)
    return squares / design.weight, sums / design.weight


def curvatures(problem: Problem, block: Block, terms: Terms, coef: np.ndarray) -> np.ndarray:
    """Return each row's weighted second derivative in each of its logits."""
    if problem.squared:
        return block.weight[:, None]
    chances = probabilities(terms @ coef)
    spread = chances[:, :1] * chances[:, 1:] if problem.outputs == 1 else chances * (1 - chances)
    return spread * block.weight[:, None]
