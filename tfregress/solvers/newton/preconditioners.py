"""Approximate inverses of the Hessian, from the exact one down to a diagonal."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block, are_ones
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.rows.threads import THREADED_SIDE, cores, parallel_map, threads_to_factor
from tfregress.solvers.factor import (
    add_to_diagonal,
    cholesky_solve,
    positive_factor,
    solve_free,
    submatrix,
)
from tfregress.solvers.hessian import (
    collinear_factor,
    full_hessian,
    hessian_blocks,
    hessian_diagonal,
)
from tfregress.solvers.problem import Problem

Preconditioner: TypeAlias = Callable[[np.ndarray], np.ndarray]


class Whole:
    """The Hessian in all the free coefficients, on a sample or on all rows."""

    def __init__(self, problem: Problem, coef: np.ndarray, sample: Source | None = None) -> None:
        self._free = problem.free
        missed = missed_curvature(problem, sample)
        if sample is not None:
            problem = problem.on(sample)
        hessian = full_hessian(problem, coef, problem.free)
        add_to_diagonal(hessian, missed.T[problem.free.T])
        factor = None
        if problem.is_collinear and not (problem.is_penalised or problem.damping or missed.any()):
            factor = collinear_factor(problem, coef, hessian)
        self._factor = positive_factor(hessian) if factor is None else factor

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        return solve_free(self._factor, gradient, self._free)


class ByGroups:
    """Block Jacobi: for each output, a block for each group of terms and a diagonal for the rest.

    All terms are centred first, which removes their strongest correlation: with the intercept.

    Args:
        groups: Runs of terms, the intercept not among them.
        sample: The rows for the blocks, if not all. Each output uses about a `share` of them.
    """

    def __init__(
        self,
        problem: Problem,
        coef: np.ndarray,
        groups: list[slice],
        sample: Source | None = None,
        share: float = 1.0,
    ) -> None:
        self._problem = problem
        self._free = problem.free.copy()
        self._free[0] = False
        self._means = np.zeros(coef.shape)
        self._diagonal = np.ones(coef.shape)
        if not groups or groups[-1].stop < len(coef):
            squares, sums = hessian_diagonal(problem, coef)
            self._center(slice(None), sums)
            centred = squares - self._means * sums + problem.l2
            self._diagonal[1:] = np.maximum(centred, 1e-10 * squares + 1e-300)[1:]
        sampled = problem if sample is None else problem.on(sample)
        blocks = hessian_blocks(sampled, coef, groups, share) if groups else ()
        for group, matrices in zip(groups, blocks, strict=True):
            self._center(np.r_[0, group], matrices[:, 0].T)
        extra = problem.l2 + missed_curvature(problem, sample)

        def factor(task: tuple[int, int]) -> tuple[np.ndarray, int, np.ndarray]:
            which, output = task
            group = groups[which]
            matrix = blocks[which][output]
            free = self._free[group, output]
            centred = matrix[1:, 1:] - np.outer(self._means[group, output], matrix[0, 1:])
            add_to_diagonal(centred, extra[group, output])
            factored = positive_factor(submatrix(centred, free))
            return group.start + np.flatnonzero(free), output, factored

        self._factors = list(parallel_map(factor, list(np.ndindex(len(groups), problem.outputs))))

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        centred = (gradient - self._means * gradient[0]) * self._free
        step = centred / self._diagonal
        for terms, output, factor in self._factors:
            step[terms, output] = cholesky_solve(factor, centred[terms, output])
        step[0] = gradient[0] / self._diagonal[0] - np.sum(self._means * step, axis=0)
        return _centred_over_classes(self._problem, step)

    def _center(self, terms: slice | np.ndarray, sums: np.ndarray) -> None:
        self._diagonal[0] = np.maximum(sums[0], 1e-300)
        self._means[terms] = sums / self._diagonal[0] * self._problem.free[0]


class ByRows:
    """Each output's exact Hessian, inverted by Woodbury's identity through a rows-by-rows matrix.

    It is for fewer rows than terms, where a diagonal is far from the truth.
    """

    def __init__(self, problem: Problem) -> None:
        design = problem.design
        self._problem = problem
        self._rows = design.source.take(slice(None)).weighted_rows()
        self._terms = design.basis.matrix(self._rows)
        # The identity needs some ridge on each term. L-BFGS makes up for what is added here.
        ridge = np.maximum(problem.l2, 1e-10 * len(problem.l2))
        ridge[0] = 1 / np.sum(1 / ridge[1:])
        self._variances = problem.free[:, -1:] / ridge
        self._kernel = _outer_products(self._terms, self._variances[:, 0] / design.weight)

    def at(self, coef: np.ndarray) -> Preconditioner:
        problem = self._problem
        terms = self._terms
        variances = self._variances
        roots = np.sqrt(problem.curvatures(self._rows, terms, coef))
        factors = [positive_factor(_scaled(root, self._kernel), ridge=1.0) for root in roots.T]

        def precondition(gradient: np.ndarray) -> np.ndarray:
            moved = (terms @ (variances * gradient)) * roots
            dual = np.column_stack(list(map(cholesky_solve, factors, moved.T))) * roots
            step = variances * (gradient - terms.weighted_sums(dual) / problem.design.weight)
            return _centred_over_classes(problem, step * problem.free)

        return precondition


def _outer_products(terms: DesignMatrix, weights: np.ndarray) -> np.ndarray:
    """Return `terms @ diag(weights) @ terms.T`. With few rows, each core takes some columns."""

    def of_columns(columns: np.ndarray) -> np.ndarray:
        scaled = terms.select(np.union1d(0, columns)).to_array()[:, -len(columns) :]
        scaled *= np.sqrt(weights[columns])
        return scaled @ scaled.T

    with threads_to_factor(terms.rows):
        shares = min(cores(), len(weights) // 1000 + 1) if terms.rows <= THREADED_SIDE else 1
        return functools.reduce(
            np.add, parallel_map(of_columns, np.array_split(np.arange(len(weights)), shares))
        )


def _scaled(factors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `diag(factors) @ matrix @ diag(factors)`."""
    if are_ones(factors):
        return matrix
    product = matrix * factors
    product *= factors[:, None]
    return product


def _centred_over_classes(problem: Problem, step: np.ndarray) -> np.ndarray:
    """Centre a softmax's step over the classes. That keeps the loss, and lowers a ridge."""
    if problem.outputs > 1 and problem.penalty.l2 and not problem.penalty.l1:
        step -= step.mean(axis=1, keepdims=True)
    return step


def missed_curvature(problem: Problem, sample: Source | None) -> np.ndarray:
    """Guess the curvature of the rare terms that a sample has missed, `[terms, outputs]`.

    Left at zero, it would give their coefficients huge steps.
    """
    design = problem.design
    if sample is None:
        return np.zeros(problem.free.shape)

    def step(block: Block) -> Arrays:
        return (design.basis.matrix(block).weighted_squares(block.weight[:, None]),)

    seen = sample.fold(step)[0][:, 0] / design.weight
    missed = np.where(seen < design.mean_square / 4, design.mean_square, 0)
    return np.outer(missed, problem.null.curvature / 2)
