"""Approximate inverses of the Hessian, from the exact one down to a diagonal."""

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source
from tfregress.blocks.threads import parallel_map
from tfregress.solvers.factor import positive_factor, solve
from tfregress.solvers.hessian import full_hessian, hessian_diagonal, hessians_by_output
from tfregress.solvers.problem import Problem


class Whole:
    """The Hessian in all the free coefficients, on a sample or on all rows."""

    def __init__(self, problem: Problem, coef: np.ndarray, sample: Source) -> None:
        self._free = problem.free
        hessian = full_hessian(problem.on(sample), coef, problem.free)
        missed = _missed_curvature(problem, sample, coef)
        hessian[np.diag_indices_from(hessian)] += missed.T[problem.free.T]
        self._factor = positive_factor(hessian)

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        step = np.zeros_like(gradient)
        step.T[self._free.T] = solve(self._factor, gradient.T[self._free.T])
        return step


class ByOutput:
    """Takes each output alone: a matrix for its first `head` terms, and a diagonal for the rest.

    The rest are centred first, which frees them of their strongest tie, to the intercept.

    Args:
        sample: The rows for the matrices, of which each output uses about `share`.
    """

    def __init__(
        self, problem: Problem, coef: np.ndarray, head: int, sample: Source, share: float = 1.0
    ) -> None:
        self._free, self._head = problem.free, head
        # Adding one vector to every class changes no probability, and raises an L2 penalty.
        self._balanced = problem.outputs > 1 and problem.penalty.l2 > 0 and not problem.penalty.l1
        self._means, self._diagonal = np.zeros((2, len(coef) - head, problem.outputs))
        if head < len(coef):
            squares, sums = hessian_diagonal(problem, coef)
            self._means = (sums / np.maximum(sums[0], 1e-300) * problem.free[0])[head:]
            centred = squares[head:] - self._means * sums[head:]
            floor = 1e-10 * squares[head:] + 1e-300
            self._diagonal = np.maximum(centred + problem.l2[head:], floor)
        if head == 1 < len(coef):
            matrices = squares[0].reshape(-1, 1, 1)
        else:
            matrices = hessians_by_output(problem.on(sample), coef, head, share)
        extra = (problem.l2 + _missed_curvature(problem, sample, coef))[:head]

        def factor(output: int) -> np.ndarray:
            matrix, free = matrices[output], problem.free[:head, output]
            matrix[np.diag_indices(head)] += extra[:, output]
            return positive_factor(matrix.compress(free, axis=0).compress(free, axis=1))

        self._factors = list(parallel_map(factor, range(problem.outputs)))

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        head, step = self._head, np.zeros_like(gradient)
        for output, factor in enumerate(self._factors):
            free = np.flatnonzero(self._free[:head, output])
            step[free, output] = solve(factor, gradient[free, output])
        centred = (gradient[head:] - self._means * gradient[0]) * self._free[head:]
        step[head:] = centred / self._diagonal
        step[0] -= np.sum(self._means * step[head:], axis=0)
        return step - step.mean(axis=1, keepdims=True) if self._balanced else step


def _missed_curvature(problem: Problem, sample: Source, coef: np.ndarray) -> np.ndarray:
    """Guess the curvature of the rare terms that a sample has missed, `[terms, outputs]`.

    Left at zero, it would send their coefficients flying.
    """
    design = problem.design
    if sample is design.source:
        return np.zeros(coef.shape)

    def step(block: Block) -> Arrays:
        return (design.basis.terms(block).weighted_squares(block.weight[:, None]),)

    seen = sample.fold(step)[0][:, 0] / design.weight
    missed = np.where(seen < design.mean_square / 4, design.mean_square, 0)
    shares = design.target_mean[-problem.outputs :]
    return np.outer(missed, [1.0] if problem.squared else shares * (1 - shares) / 2)
