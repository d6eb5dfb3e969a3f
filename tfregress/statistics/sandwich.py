"""Covariances `H⁻¹ M H⁻¹ / n` that do not trust the family's variance, each by one more fold.

The meat `M` is the mean outer product of the gradients of the rows (White, 1980) or of the
clusters (Liang and Zeger, 1986).
"""

import numpy as np
from scipy import linalg

from tfregress.families import Family
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers.problem import Problem
from tfregress.solvers.sums import Parts, Split, sums_by
from tfregress.statistics.covariance import (
    Bread,
    Covariance,
    column_runs,
    factor_products,
    mean_products,
)
from tfregress.statistics.leverage import POWERS, Leverage
from tfregress.terms.matrix import DesignMatrix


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
        return _sandwich(inverse, meat / design.weight)
    if absorbed is None:
        meat = factor_products(problem, scores) @ inverse.root
        return Covariance(inverse.positions, inverse.root @ meat.T / np.sqrt(design.weight))

    def step(block: Block) -> Arrays:
        rows = absorbed.levels.within(absorbed.columns, block).dense()[:, absorbed.kept]
        whitened = rows @ inverse.root * scores(block, design.basis.matrix(block))
        return (whitened.T @ whitened,)

    (meat,) = design.source.cut_for(len(absorbed.kept)).fold(step)
    return _sandwich(inverse, meat / design.weight**2)


def clustered(problem: Problem, coef: np.ndarray, bread: Bread) -> Covariance:
    """Return the cluster-robust covariance, with no small-sample correction."""
    design, outputs, absorbed = problem.design, problem.outputs, bread.absorbed
    basis, count, columns = design.basis, design.schema.clusters, Split(design.basis)
    if absorbed and len(absorbed.kept) == len(columns.numeric):
        columns = absorbed.columns  # Only indicators are centred after they have been added up.

    def step(block: Block) -> tuple[np.ndarray, np.ndarray, Parts]:
        assert block.group is not None
        eta = problem.eta(block, basis.matrix(block), coef)
        slopes = problem.slopes(block, eta) * block.weight[:, None]
        parts = absorbed.levels.centred(columns, block) if absorbed else columns.of(block)
        return block.group[:, None] + count * np.arange(outputs), slopes, parts

    sums = sums_by(design.source.cut_for(len(columns.numeric) + basis.made), count * outputs, step)
    if absorbed and columns is not absorbed.columns:
        own = np.isin(columns.positions, absorbed.columns.positions)[len(columns.numeric) :]
        levels = sums.levels[:, own] - sums.levels[:, ~own] @ absorbed.levels.means.levels
        sums, columns = Parts(sums.numbers, levels), absorbed.columns

    inverse, place = bread.inverse, np.zeros(basis.size, np.intp)
    place[columns.positions] = np.arange(len(columns.positions))
    output, term = np.divmod(inverse.positions, basis.size)
    chosen, meat = output * len(columns.positions) + place[term], np.zeros(inverse.root.shape)
    for run in column_runs(count, outputs * len(columns.positions)):
        clusters = np.arange(count)[run]
        gradients = np.hstack([columns.dense(sums, clusters + count * a) for a in range(outputs)])
        whitened = gradients[:, chosen] @ inverse.root
        meat += whitened.T @ whitened
    return _sandwich(inverse, meat / design.weight**2)


def with_prior(sandwich: Covariance, inverse: Covariance, prior: np.ndarray) -> Covariance:
    """Add `H⁻¹ diag(prior) H⁻¹`, by which a posterior exceeds the spread of its estimates."""
    spread = inverse.root.T * np.sqrt(prior[inverse.positions])
    own = linalg.solve_triangular(inverse.root, sandwich.root)
    return _sandwich(inverse, own @ own.T + spread @ spread.T)


def steepness(family: Family, slopes: np.ndarray) -> np.ndarray:
    """Return the slopes to square. On either side of a kink, their mean square is known."""
    return np.full_like(slopes, np.sqrt(-np.prod(family.kink))) if family.kink else slopes


def count_clusters(problem: Problem) -> int:
    """Count the clusters in which some row has weight."""
    source, count = problem.design.source, problem.design.schema.clusters

    def step(block: Block) -> Arrays:
        assert block.group is not None
        return (np.bincount(block.group, block.weight, count),)

    return int(np.count_nonzero(source.cut(sizes.NARROW).fold(step)[0]))


def lone_levels(problem: Problem) -> np.ndarray:
    """Mask the coefficients that compare with a level whose rows all lie in one cluster.

    The residuals of such a level add up to zero, so the clusters' sums hold none of its noise.
    """
    design, basis = problem.design, problem.design.basis
    lone = np.zeros(basis.size, bool)
    if not basis.levels:
        return lone

    def step(block: Block) -> Arrays:
        block, ends = block.weighted_rows(), np.full((2, basis.size), -np.inf)
        groups = np.asarray(block.group, np.float64)
        for levels, codes in zip(basis.levels, basis.level_codes(block), strict=True):
            np.maximum.at(ends[0, levels.span], codes, groups)
            np.maximum.at(ends[1, levels.span], codes, -groups)
        return (ends,)

    (ends,) = design.source.cut(sizes.NARROW).fold(step, lambda a, b: (np.maximum(*a, *b),))
    lone = ends.sum(axis=0) == 0
    for levels in basis.with_references(design.intercept):
        if lone[levels.span][levels.first]:
            lone[levels.span] = lone[0] = True
    return lone


def _sandwich(inverse: Covariance, meat: np.ndarray) -> Covariance:
    """Put the bread around a meat whose gradients have been multiplied by the bread's root."""
    values, vectors = np.linalg.eigh(meat)
    solid = values > 1e-15 * values.max(initial=0)
    return Covariance(inverse.positions, inverse.root @ (vectors[:, solid] * values[solid] ** 0.5))
