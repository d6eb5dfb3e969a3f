"""Absorbing the largest category, as fixed effects are in econometrics.

No row has two of its levels, so its block of the Hessian is a diagonal `D`. Measure every other
term from its mean `M` within each level, and the Hessian falls apart into `D` and the Schur
complement `XᵀWX - MᵀDM`. That is the theorem of Frisch, Waugh and Lovell. Work and memory then
grow only linearly with the number of levels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, sparse

from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.design import Design
from tfregress.solvers.factor import cholesky, cholesky_solve, submatrix
from tfregress.solvers.problem import Problem
from tfregress.solvers.sums import Parts, SplitTerms, sums_by
from tfregress.terms.basis import Basis

_MANY_LEVELS = 1000
# A term is dependent if the earlier ones leave less than this share of its square.
_DEPENDENT = 1e-11


@dataclass(frozen=True)
class LevelMeans:
    """The other terms' means within each level of a category, weighted by the curvature.

    Attributes:
        which: The category's position in `basis.levels`.
        inverse: The diagonal of `D⁻¹`, with 0 for a level that has no effect of its own.
    """

    which: int
    inverse: np.ndarray
    means: Parts

    def codes(self, basis: Basis, block: Block) -> np.ndarray:
        return basis.level_codes(block)[self.which]

    def centred(self, columns: SplitTerms, block: Block) -> Parts:
        """Return the other terms. The numbers are less their means, and the indicators not yet."""
        parts = columns.of(block)
        means = self.means.numbers.take(self.codes(columns.basis, block), axis=0)
        np.subtract(parts.numbers, means, out=parts.numbers)
        return parts

    def within(self, columns: SplitTerms, block: Block) -> Parts:
        """Return the other terms, all less their means."""
        numbers, levels = self.centred(columns, block)
        if levels.shape[1]:
            levels = levels - self.means.levels[self.codes(columns.basis, block)]
        return Parts(numbers, levels)


@dataclass(frozen=True)
class Absorbed:
    """The Hessian of the mean loss, factored.

    Attributes:
        kept: Masks those of the `columns` that are free and identified.
        r: The Cholesky factor of their Schur complement.
    """

    design: Design
    columns: SplitTerms
    levels: LevelMeans
    kept: np.ndarray
    r: np.ndarray

    @classmethod
    def of(cls, problem: Problem, curvature: Callable[[Block], np.ndarray] | None = None) -> Self:
        """Factor in two passes. Each row counts by its weight, or by its weighted `curvature`."""
        design, basis = problem.design, problem.design.basis
        weigh = curvature or (lambda block: block.weight)
        which = int(np.argmax([len(category.shares) for category in basis.levels]))
        category = basis.levels[which]
        columns = SplitTerms(basis, which)

        def keyed(block: Block) -> tuple[np.ndarray, np.ndarray, Parts]:
            codes = basis.level_codes(block)[which]
            return codes[:, None], weigh(block)[:, None] / design.weight, columns.of(block)

        source = design.source.cut_for(len(columns.numeric))
        sums = sums_by(source, len(category.shares), keyed)
        totals = sums.numbers[:, 0] * (design.intercept | problem.free[category.span, 0])
        inverse = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        means = Parts(sums.numbers * inverse[:, None], sparse.diags_array(inverse) @ sums.levels)
        levels = LevelMeans(which, inverse, means)

        def products(block: Block) -> Arrays:
            numbers, indicators = levels.centred(columns, block)
            weight = weigh(block)[:, None] / design.weight
            weighted = numbers * weight
            among = indicators.T @ (indicators * weight).tocsr() if indicators.size else None
            return (
                np.dot(weighted.T, numbers),
                indicators.T @ weighted,
                np.zeros((0, 0)) if among is None else among.toarray(),
            )

        wide = source.cut(sizes.for_level_sums(source.rows_per_block, sums.levels.shape[1]))
        top, side, among = wide.fold(products)
        rounding = (1e3 * design.rounding[columns.numeric]) ** 2 * totals.sum()
        floor = np.r_[rounding * design.mean_square[columns.numeric], _DEPENDENT * among.diagonal()]
        schur = np.block([[top, side.T], [side, among - (sums.levels.T @ means.levels).toarray()]])
        kept = problem.free[columns.positions, 0] & (schur.diagonal() > floor)
        kept[0] = False
        r, condition = cholesky(submatrix(schur, kept))
        if condition * _DEPENDENT > 1e-2:
            order = np.argsort(design.precedence[columns.positions], kind="stable")
            order = order[kept[order]]
            kept[order] = _independent(schur[np.ix_(order, order)])
            r, _ = cholesky(submatrix(schur, kept))
        return cls(design, columns, levels, kept, r)

    def identified(self, problem: Problem) -> Problem:
        """Hold at zero the terms that are constant within the levels, or depend on other terms."""
        dropped = self.columns.positions[~self.kept]
        free = problem.free.copy()
        free[dropped[dropped > 0]] = False
        return replace(problem, free=free)

    def coefficients(self, others: np.ndarray, effects: np.ndarray | float = 0.0) -> np.ndarray:
        """Turn coefficients of the kept, centred columns and of the levels into the basis's own."""
        category = self.design.basis.levels[self.levels.which]
        spread = np.zeros((len(self.kept), others.shape[1]))
        spread[self.kept] = others
        effects = effects - self.levels.means.times(spread)
        coef = np.zeros((self.design.basis.size, others.shape[1]))
        coef[self.columns.positions] = spread
        if self.design.intercept:
            coef[0] = effects[category.first]
        coef[category.span] = (effects - coef[0]) * (self.levels.inverse > 0)[:, None]
        return coef

    def newton_step(self, problem: Problem, coef: np.ndarray) -> tuple[float, np.ndarray, float]:
        """Return the mean loss at `coef`, Newton's step from there, and what that should gain."""
        design, family, levels = self.design, problem.family, self.levels

        def step(block: Block) -> Arrays:
            eta = problem.single_eta(block, coef)
            slopes = family.slope(block.target, eta) * block.weight
            numbers, indicators = levels.centred(self.columns, block)
            return (
                np.dot(block.weight, family.numpy_loss(block.target, eta)),
                np.r_[np.dot(slopes, numbers), slopes @ indicators],
                np.bincount(levels.codes(design.basis, block), slopes, len(levels.inverse)),
            )

        totals = design.source.cut_for(len(self.columns.numeric)).fold(step)
        loss, gradient, by_level = (total / design.weight for total in totals)
        gradient[len(self.columns.numeric) :] -= by_level @ levels.means.levels
        others = cholesky_solve(self.r, gradient[self.kept])
        effects = by_level * levels.inverse
        gain = float(others @ gradient[self.kept] + effects @ by_level) / 2
        return float(loss), -self.coefficients(others[:, None], effects[:, None]), gain


def can_absorb(problem: Problem) -> bool:
    """Tell whether a category has many levels, and the other terms are few enough to factor."""
    basis = problem.design.basis
    most = max((len(category.shares) for category in basis.levels), default=0)
    return problem.outputs == 1 and most > _MANY_LEVELS and basis.size - most <= MAX_MATRIX_SIDE


def _independent(gram: np.ndarray) -> np.ndarray:
    """Factor by Cholesky from left to right, and mask out each term that the earlier ones give."""
    independent = np.ones(len(gram), bool)
    rest = gram.copy()
    start = 0
    while start < len(gram):
        r, failed = linalg.lapack.dpotrf(rest[:256, :256])
        pivots = r.diagonal()[: failed - 1 if failed else None] ** 2
        sound = pivots > _DEPENDENT * gram.diagonal()[start : start + len(pivots)]
        count = int(np.argmin(np.append(sound, False)))
        if count:
            r = linalg.cholesky(rest[:count, :count])
            rows = linalg.solve_triangular(r, rest[:count, count:], trans="T")
            rest = rest[count:, count:] - rows.T @ rows
            start += count
        else:
            independent[start] = False
            rest = rest[1:, 1:]
            start += 1
    return independent
