"""The covariance of the coefficients, and the inverse Hessian from which each kind is made.

A covariance is held as a root, `covariance = root @ root.T`, which loses no digits to squaring.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from scipy.linalg import lapack

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import Absorbed, AbsorbedResult, LevelMeans
from tfregress.solvers.factor import cholesky, factor_gram
from tfregress.solvers.hessian import PairWeights, full_hessian, paired_gram
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution
from tfregress.solvers.sums import SplitTerms
from tfregress.terms.basis import Basis

#: Gives the second derivative to use for each row, from `[rows]` targets and linear predictors.
Curvature: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]
#: Gives each row's `[outputs]` scores.
Scores: TypeAlias = Callable[[Block, DesignMatrix], np.ndarray]


@dataclass(frozen=True)
class Covariance:
    """The covariance of some coefficients, on the basis's scale.

    Attributes:
        positions: The coefficient of each row of `root`, as `output * basis.size + term`.
        levels: Of an absorbed category, with the variance of each level's mean as its `inverse`.
    """

    positions: np.ndarray
    root: np.ndarray
    levels: LevelMeans | None = None

    def scaled(self, factor: float) -> Self:
        levels = self.levels and replace(self.levels, inverse=self.levels.inverse * factor)
        return replace(self, root=self.root * np.sqrt(factor), levels=levels)

    def own_root(self, basis: Basis) -> np.ndarray:
        """Return the root in the data's own units. Each column converts as coefficients do."""
        own = np.empty_like(self.root)
        outputs, terms = np.divmod(self.positions, basis.size)
        for output in range(outputs.max(initial=-1) + 1):
            rows = outputs == output
            for columns in column_runs(own.shape[1], basis.size):
                part = self.root[rows, columns]
                spread = np.zeros((basis.size, part.shape[1]))
                spread[terms[rows]] = part
                own[rows, columns] = basis.in_own_units(spread)[terms[rows]]
        return own

    def root_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the root's rows among more positions, in the same order. The others are zero."""
        root = np.zeros((len(positions), self.root.shape[1]))
        root[np.isin(positions, self.positions)] = self.root
        return root

    def eta_variance(self, basis: Basis, block: Block) -> np.ndarray:
        """Return the variance of each row's linear predictor, for a model with one output."""
        others, own = self.whitened(basis, block)
        return np.square(others).sum(axis=1) + own

    def whitened(self, basis: Basis, block: Block) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the rows times the root, and the variance of each row's absorbed level."""
        if self.levels is None:
            root = self.root_at(used := np.union1d(0, self.positions))
            return basis.matrix(block).select(used) @ root, 0.0
        columns, codes = SplitTerms(basis, self.levels.which), self.levels.codes(basis, block)
        rows = self.levels.within(columns, block).dense()
        others = rows[:, np.isin(columns.positions, self.positions)] @ self.root
        return others, self.levels.inverse[codes]


@dataclass(frozen=True)
class Bread:
    """The inverse Hessian of the mean loss, which is also the bread of a sandwich.

    Attributes:
        curvature: What took the place of the family's own curvature, if anything did.
    """

    inverse: Covariance
    absorbed: Absorbed | None = None
    curvature: Curvature | None = None

    @classmethod
    def of(
        cls, problem: Problem, result: Solution, curvature: Curvature | None = None
    ) -> Self | None:
        """Invert the solver's factor if it will do, or else a new one. `None` if it is singular."""
        free = problem.free

        def weighted(block: Block) -> np.ndarray:
            eta = problem.single_eta(block, result.coef)
            own = (curvature or problem.family.curvature)(block.target, eta)
            return np.maximum(own, 0) * block.weight

        absorbed, factor = None, None if curvature else result.factor
        if curvature == problem.family.information:
            factor = result.expected_factor
        if isinstance(result, AbsorbedResult) and not curvature:
            absorbed = result.hessian
        elif isinstance(result, AbsorbedResult) or len(free) > MAX_MATRIX_SIDE:
            absorbed = Absorbed.of(problem, weighted)
        if absorbed:
            positions, factor = absorbed.columns.positions[absorbed.kept], absorbed.r
        else:
            positions = np.flatnonzero(free.T)
        if factor is None and problem.outputs > 1:
            factor = cholesky(full_hessian(problem, result.coef, free))[0]
        elif factor is None:
            factor = factor_products(problem, lambda block, _: np.sqrt(weighted(block))[:, None])
        if len(root := inverse_root(factor)) != len(positions):
            return None
        levels = absorbed.levels if absorbed else None
        return cls(Covariance(positions, root, levels), absorbed, curvature)

    def standard_errors(self, problem: Problem, covariance: Covariance) -> np.ndarray:
        """Return them in the data's own units, `[terms, outputs]`, with NaN where there is none."""
        basis, std_err = problem.design.basis, np.full(problem.free.size, np.nan)
        if self.absorbed is None or covariance.levels is None:
            std_err[covariance.positions] = np.linalg.norm(covariance.own_root(basis), axis=1)
            return problem.unflat(std_err)
        # The levels' means are independent of each other, and of the other coefficients.
        category, own = basis.levels[covariance.levels.which], covariance.levels.inverse
        variance = np.full(basis.size, np.nan)
        variance[covariance.positions] = 0
        variance[0] = own[category.first] * problem.design.intercept
        variance[category.span] = np.where(own > 0, own + variance[0], np.nan)
        for columns in column_runs(covariance.root.shape[1], basis.size):
            spread = self.absorbed.coefficients(covariance.root[:, columns])
            variance += np.square(basis.in_own_units(spread)).sum(axis=1)
        return np.where(problem.free, np.sqrt(variance)[:, None], np.nan)


def inverse_root(factor: np.ndarray) -> np.ndarray:
    """Invert a triangular factor. A singular one gives an empty array."""
    if not (factor.size and factor.shape[0] == factor.shape[1]):
        return np.zeros((0, 0))
    inverse, failed = lapack.dtrtri(factor)
    return np.zeros((0, 0)) if failed or not np.isfinite(inverse).all() else np.triu(inverse)


def mean_products(problem: Problem, scores: Scores) -> np.ndarray:
    """Return the mean outer product of `score ⊗ x` in the free coefficients."""

    def products(block: Block, matrix: DesignMatrix) -> PairWeights:
        own = scores(block, matrix)
        return lambda a, b: own[:, a] * own[:, b]

    return paired_gram(problem.design, problem.free, products)


def factor_products(problem: Problem, scores: Scores) -> np.ndarray:
    """Factor `mean_products`."""
    gram = mean_products(problem, scores)
    return factor_gram(problem.design, problem.free, lambda *row: scores(*row)[:, None], gram)


def column_runs(count: int, length: int) -> Iterator[slice]:
    """Cut `count` vectors of some length into runs that fill at most 32 MB."""
    run = max(2**22 // max(length, 1), 1)
    return (slice(start, start + run) for start in range(0, count, run))
