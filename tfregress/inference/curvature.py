"""The curvature of the objective at its optimum, from which every kind of covariance is made.

With the Hessian `H`, a classic covariance is a multiple of `H⁻¹`, and a sandwich is `H⁻¹ M H⁻¹`.
Its meat `M` is the outer product of the rows' gradients (White, 1980), or of their sums in each
cluster (Liang and Zeger, 1986). Only this module knows whether `H` is dense or absorbed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from tfregress.inference.covariance import AbsorbedCovariance, Covariance, column_runs
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import Absorbed
from tfregress.solvers.factor import cholesky, factor_gram
from tfregress.solvers.hessian import PairWeights, full_hessian, paired_gram
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution
from tfregress.solvers.sums import Parts, SplitTerms, sums_by

#: Gives the second derivative for each row, from `[rows]` targets and linear predictors.
SecondDerivative: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]
#: Gives each row's `[outputs]` scores. Its gradient is those times its terms.
RowScores: TypeAlias = Callable[[Block, DesignMatrix], np.ndarray]


@dataclass(frozen=True)
class Curvature:
    """A dense Hessian of the mean loss, penalties included, held as its inverse.

    Attributes:
        of_rows: The second derivative that it was made from.
    """

    problem: Problem
    coef: np.ndarray
    inverse: Covariance
    of_rows: SecondDerivative

    def standard_errors(self, covariance: Covariance) -> np.ndarray:
        """Return them in the data's own units, `[terms, outputs]`, with NaN where there is none."""
        problem = self.problem
        std_err = np.full(problem.free.size, np.nan)
        own_root = covariance.own_root(problem.design.basis)
        std_err[covariance.positions] = np.linalg.norm(own_root, axis=1)
        return problem.unflat(std_err)

    def around(self, meat: np.ndarray) -> Covariance:
        """Make the sandwich of a meat whose gradients have been multiplied by `inverse.root`."""
        values, vectors = np.linalg.eigh(meat)
        solid = values > 1e-15 * values.max(initial=0)
        meat_root = vectors[:, solid] * np.sqrt(values[solid])
        return Covariance(self.inverse.positions, self.inverse.root @ meat_root)

    def sandwich(self, scores: RowScores) -> Covariance:
        """Make the sandwich of independent rows."""
        problem, root = self.problem, self.inverse.root
        if problem.is_penalised:  # The meat is then singular as a rule, and has no factor.
            meat = root.T @ _mean_products(problem, scores) @ root
            return self.around(meat / problem.design.weight)
        meat_root = (_factor_products(problem, scores) @ root).T / np.sqrt(problem.design.weight)
        return Covariance(self.inverse.positions, root @ meat_root)

    def cluster_meat(self, way: int) -> np.ndarray:
        """Return the meat for `around`, under one way of clustering."""
        problem, basis = self.problem, self.problem.design.basis
        count = problem.design.schema.clusters[way]
        columns, sums = self._cluster_sums(way)
        width = len(columns.positions)
        place = np.zeros(basis.size, np.intp)
        place[columns.positions] = np.arange(width)
        output, term = np.divmod(self.inverse.positions, basis.size)
        estimated = output * width + place[term]
        meat = np.zeros(self.inverse.root.shape)
        for run in column_runs(count, problem.outputs * width):
            clusters = np.arange(count)[run]
            gradients = [columns.dense(sums, clusters + count * a) for a in range(problem.outputs)]
            whitened = np.hstack(gradients)[:, estimated] @ self.inverse.root
            meat += whitened.T @ whitened
        return meat / problem.design.weight**2

    def _cluster_sums(self, way: int) -> tuple[SplitTerms, Parts]:
        """Return some columns, and their gradients for each output's clusters in turn."""
        columns = SplitTerms(self.problem.design.basis)
        return columns, self._add_up(way, columns, columns.of)

    def _add_up(self, way: int, columns: SplitTerms, terms: Callable[[Block], Parts]) -> Parts:
        problem, design = self.problem, self.problem.design
        count = design.schema.clusters[way]

        def step(block: Block) -> tuple[np.ndarray, np.ndarray, Parts]:
            assert block.group is not None
            eta = problem.eta(block, design.basis.matrix(block), self.coef)
            slopes = problem.slopes(block, eta) * block.weight[:, None]
            return block.group[:, [way]] + count * np.arange(problem.outputs), slopes, terms(block)

        source = design.source.cut_for(len(columns.numeric) + design.basis.made)
        return sums_by(source, count * problem.outputs, step)


@dataclass(frozen=True)
class _AbsorbedCurvature(Curvature):
    """The same with a category absorbed. A sandwich covers only the other terms."""

    hessian: Absorbed

    def standard_errors(self, covariance: Covariance) -> np.ndarray:
        if not isinstance(covariance, AbsorbedCovariance):
            return super().standard_errors(covariance)
        design, basis = self.problem.design, self.problem.design.basis
        category = basis.levels[covariance.levels.which]
        of_means = covariance.levels.inverse
        variance = np.full(basis.size, np.nan)
        variance[covariance.positions] = 0
        variance[0] = of_means[category.first] if design.intercept else 0
        variance[category.span] = np.where(of_means > 0, of_means + variance[0], np.nan)
        for columns in column_runs(covariance.root.shape[1], basis.size):
            spread = self.hessian.coefficients(covariance.root[:, columns])
            variance += np.square(basis.in_own_units(spread)).sum(axis=1)
        return np.where(self.problem.free, np.sqrt(variance)[:, None], np.nan)

    def sandwich(self, scores: RowScores) -> Covariance:
        design, hessian = self.problem.design, self.hessian

        def step(block: Block) -> Arrays:
            rows = hessian.levels.within(hessian.columns, block).dense()[:, hessian.kept]
            whitened = rows @ self.inverse.root * scores(block, design.basis.matrix(block))
            return (whitened.T @ whitened,)

        (meat,) = design.source.cut_for(len(hessian.kept)).fold(step)
        return self.around(meat / design.weight**2)

    def _cluster_sums(self, way: int) -> tuple[SplitTerms, Parts]:
        """The numbers are centred row by row. Indicators are sparse, so only their sums are."""
        others, levels = self.hessian.columns, self.hessian.levels
        if len(others.positions) == len(others.numeric):
            return others, self._add_up(way, others, lambda block: levels.centred(others, block))
        columns = SplitTerms(self.problem.design.basis)
        sums = self._add_up(way, columns, lambda block: levels.centred(columns, block))
        is_other = np.isin(columns.positions, others.positions)[len(columns.numeric) :]
        centred = sums.levels[:, is_other] - sums.levels[:, ~is_other] @ levels.means.levels
        return others, Parts(sums.numbers, centred)


def curvature_at(
    solution: Solution, expected: bool = False, constant: float | None = None
) -> Curvature | None:
    """Invert the solver's Hessian if it will do, or else a new one. `None` if that is singular.

    Args:
        expected: Use the expected second derivative, and not the observed one.
        constant: Use this second derivative for every row.
    """
    problem, coef = solution.problem, solution.coef
    is_observed = not expected and constant is None

    def of_rows(target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if constant is not None:
            return np.full(len(eta), constant)
        return (problem.family.information if expected else problem.family.curvature)(target, eta)

    if solution.smoothing:
        inverse = solution.smoothing.inverse
        return Curvature(problem, coef, Covariance(*inverse), of_rows) if inverse else None

    def weighted(block: Block) -> np.ndarray:
        return np.maximum(of_rows(block.target, problem.single_eta(block, coef)), 0) * block.weight

    if solution.absorbed or len(problem.free) > MAX_MATRIX_SIDE:
        hessian = solution.absorbed
        if not (hessian and is_observed):
            hessian = Absorbed.of(problem, weighted)
        positions = hessian.columns.positions[hessian.kept]
        root = inverse_root(hessian.r)
        if len(root) != len(positions):
            return None
        covariance = AbsorbedCovariance(positions, root, hessian.levels)
        return _AbsorbedCurvature(problem, coef, covariance, of_rows, hessian)

    if solution.factor is not None and is_observed:
        factor = solution.factor
    elif solution.expected_factor is not None and expected:
        factor = solution.expected_factor
    elif problem.outputs > 1:
        factor, _ = cholesky(full_hessian(problem, coef, problem.free))
    else:
        factor = _factor_products(problem, lambda block, _: np.sqrt(weighted(block))[:, None])
    positions = np.flatnonzero(problem.free.T)
    root = inverse_root(factor)
    if len(root) != len(positions):
        return None
    return Curvature(problem, coef, Covariance(positions, root), of_rows)


def inverse_root(factor: np.ndarray) -> np.ndarray:
    """Invert a triangular factor. A singular one gives an empty array."""
    if not (factor.size and factor.shape[0] == factor.shape[1]):
        return np.zeros((0, 0))
    inverse, failed = lapack.dtrtri(factor)
    return np.zeros((0, 0)) if failed or not np.isfinite(inverse).all() else np.triu(inverse)


def _mean_products(problem: Problem, scores: RowScores) -> np.ndarray:
    """Return the mean outer product of `score ⊗ x` in the free coefficients."""

    def products(block: Block, matrix: DesignMatrix) -> PairWeights:
        own = scores(block, matrix)
        return lambda a, b: own[:, a] * own[:, b]

    return paired_gram(problem.design, problem.free, products)


def _factor_products(problem: Problem, scores: RowScores) -> np.ndarray:
    """Factor `_mean_products`."""
    gram = _mean_products(problem, scores)
    return factor_gram(problem.design, problem.free, lambda *row: scores(*row)[:, None], gram)
