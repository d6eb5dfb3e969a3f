"""Sandwiches whose meat adds up the gradients within clusters (Liang and Zeger, 1986)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfregress.inference.covariance import Covariance
from tfregress.inference.curvature import Curvature
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers.problem import Problem
from tfregress.terms.basis import Basis


@dataclass(frozen=True)
class Clustering:
    """How the rows that have weight lie in the clusters.

    Attributes:
        counts: The number of clusters, for each way of clustering.
        lone: Masks the coefficients that compare with a level whose rows all lie in one cluster.
            Such a level's residuals add up to zero, so the clusters' sums hold none of its noise.
        nested: How many coefficients are spent on categories all of whose levels are like that.
    """

    counts: list[int]
    lone: np.ndarray
    nested: int

    @classmethod
    def of(cls, problem: Problem) -> Self:
        design, basis = problem.design, problem.design.basis
        ways = range(len(design.schema.cluster_names))

        def step(block: Block) -> Arrays:
            block = block.weighted_rows()
            groups = np.asarray(block.group).T
            ends = np.full((len(ways), 2, basis.size), -np.inf)
            met = []
            for way in ways:
                met.append(np.bincount(groups[way], minlength=design.schema.clusters[way]) > 0)
                numbers = groups[way].astype(np.float64)
                for levels, codes in zip(basis.levels, basis.level_codes(block), strict=True):
                    np.maximum.at(ends[way, 0, levels.span], codes, numbers)
                    np.maximum.at(ends[way, 1, levels.span], codes, -numbers)
            return ends, *met

        ends, *met = design.source.cut(sizes.NARROW).fold(
            step, lambda left, right: tuple(map(np.maximum, left, right))
        )
        spread = ends.sum(axis=1)  # Of each level's cluster numbers. Without rows, it is below 0.
        lone = (spread == 0).any(axis=0)
        nested = np.zeros(basis.size, bool)
        for levels in basis.levels:
            if (spread[:, levels.span] <= 0).all(axis=1).any():
                nested[levels.span] = True
                nested[levels.span.start + levels.first] = False  # It stands for the intercept.
        for levels in basis.with_references(design.intercept):
            if lone[levels.span][levels.first]:
                lone[levels.span] = lone[0] = True
        return cls([int(one.sum()) for one in met], lone, int(problem.free[nested].sum()))


def clustered(curvature: Curvature, lone: np.ndarray) -> tuple[Covariance, np.ndarray]:
    """Return the covariance, with no small-sample factor, and mask the variances that it lacks.

    For two ways, it is the sum of theirs less that of their pairs (Cameron, Gelbach and Miller,
    2011). The `lone` coefficients then have no part in it.
    """
    design = curvature.problem.design
    first, *others = map(curvature.cluster_meat, range(len(design.schema.clusters)))
    if not others:
        return curvature.around(first), np.zeros(len(first), bool)
    second, pairs = others
    return _repaired(curvature.inverse, first + second - pairs, design.basis, lone)


def _repaired(
    inverse: Covariance, meat: np.ndarray, basis: Basis, lone: np.ndarray
) -> tuple[Covariance, np.ndarray]:
    """Make a covariance of a meat that may be indefinite, keeping each variance that is above zero.

    The negative eigenvalues are dropped from the correlations alone. The other variances become 0.
    """
    size = len(inverse.positions)
    to_own = replace(inverse, root=np.eye(size)).own_root(basis)
    own = inverse.own_root(basis)
    covariance = own @ meat @ own.T
    kept = (covariance.diagonal() > 0) & ~lone[inverse.positions % basis.size]
    errors = np.sqrt(covariance.diagonal()[kept])
    values, vectors = np.linalg.eigh(covariance[np.ix_(kept, kept)] / np.outer(errors, errors))
    correlations = vectors[:, values > 0] * np.sqrt(values[values > 0])
    root = np.zeros((size, correlations.shape[1]))
    root[kept] = correlations * (errors / np.linalg.norm(correlations, axis=1))[:, None]
    return Covariance(inverse.positions, np.linalg.solve(to_own, root)), ~kept
