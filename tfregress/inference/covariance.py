"""The covariance of the coefficients, and the variances and test statistics that follow from it.

A covariance is held as a root, `covariance = root @ root.T`, which loses no digits to squaring.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.solvers.absorbed import LevelMeans
from tfregress.solvers.problem import flat
from tfregress.solvers.sums import Parts, SplitTerms
from tfregress.terms.basis import Basis


@dataclass(frozen=True)
class Covariance:
    """The covariance of some coefficients, on the basis's scale.

    Attributes:
        positions: The coefficient of each row of `root`, as `output * basis.size + term`.
    """

    positions: np.ndarray
    root: np.ndarray

    def scaled(self, factor: float) -> Self:
        return replace(self, root=self.root * np.sqrt(factor))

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
        """Return the rows times the root, and any variance of theirs that the root lacks."""
        used = np.union1d(0, self.positions)
        return basis.matrix(block).select(used) @ self.root_at(used), 0.0

    def terms(self, basis: Basis) -> np.ndarray:
        """List the terms whose coefficients it covers."""
        return self.positions % basis.size

    def contrast_root(
        self, basis: Basis, terms: np.ndarray, rows: np.ndarray, outputs: int
    ) -> np.ndarray:
        """Return a root `[rows, columns, outputs]` for rows that multiply some ascending terms."""
        output, term = np.divmod(self.positions, basis.size)
        used = np.isin(term, terms)
        root = np.zeros((len(terms), self.root.shape[1], outputs))
        root[np.searchsorted(terms, term[used]), :, output[used]] = self.root[used]
        return np.tensordot(rows, root, 1)

    def whole_root(self, basis: Basis, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the root as `[terms, columns, outputs]`, and each term's variance besides."""
        output, term = np.divmod(self.positions, basis.size)
        root = np.zeros((basis.size, self.root.shape[1], outputs))
        root[term, :, output] = self.root
        return root, np.zeros(basis.size)

    def wald(
        self, predictor: Predictor, name: str, tested: np.ndarray, zeros: np.ndarray
    ) -> tuple[float, int]:
        """Return `bᵀ V⁻¹ b` for the term `name`, or NaN if `V` is singular, and the size of `b`.

        Args:
            tested, zeros: Masks of `positions`: the term's, and those supposed to be zero.
        """
        coef = flat(predictor.coef)[self.positions]
        condition = _Condition.of(coef[zeros], self.root[zeros])
        coef, root = condition.apply(coef[tested], self.root[tested])
        errors = np.linalg.norm(root, axis=1)
        if not (len(coef) and errors.all()):
            return np.nan, len(coef)
        whitened, _, rank, _ = np.linalg.lstsq(root / errors[:, None], coef / errors, rcond=1e-10)
        return float(whitened @ whitened) if rank == len(coef) else np.nan, len(coef)


@dataclass(frozen=True)
class AbsorbedCovariance(Covariance):
    """A covariance that also covers an absorbed category, without a row for each level.

    A level's coefficient is its own mean, less what the other terms explain of it. The means are
    independent of each other, and of the other coefficients.

    Attributes:
        levels: Its `inverse` is the variance of each level's mean.
    """

    levels: LevelMeans

    def scaled(self, factor: float) -> Self:
        levels = replace(self.levels, inverse=self.levels.inverse * factor)
        return replace(super().scaled(factor), levels=levels)

    def whitened(self, basis: Basis, block: Block) -> tuple[np.ndarray, np.ndarray | float]:
        columns = SplitTerms(basis, self.levels.which)
        rows = self.levels.within(columns, block).dense()
        others = rows[:, np.isin(columns.positions, self.positions)] @ self.root
        return others, self.levels.inverse[self.levels.codes(basis, block)]

    def terms(self, basis: Basis) -> np.ndarray:
        return np.r_[self.positions, basis.levels[self.levels.which].span]

    def contrast_root(
        self, basis: Basis, terms: np.ndarray, rows: np.ndarray, outputs: int
    ) -> np.ndarray:
        root = super().contrast_root(basis, terms, rows, outputs)
        span = basis.levels[self.levels.which].span
        on_levels = rows[:, (span.start <= terms) & (terms < span.stop)]
        if not on_levels.shape[1]:
            return root
        explained = self.levels.means.times(self._root_of_others(basis))
        own = np.sqrt(np.square(on_levels) @ self.levels.inverse)
        return np.column_stack([root[:, :, 0] - on_levels @ explained, own])[:, :, None]

    def whole_root(self, basis: Basis, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        """Each level's part includes the intercept's."""
        root, apart = super().whole_root(basis, outputs)
        span = basis.levels[self.levels.which].span
        root[span, :, 0] = -self.levels.means.times(self._root_of_others(basis))
        apart[span] = self.levels.inverse
        return root, apart

    def wald(
        self, predictor: Predictor, name: str, tested: np.ndarray, zeros: np.ndarray
    ) -> tuple[float, int]:
        """Test the levels' coefficients `b`, without forming their covariance `D⁻¹ + U Uᵀ`.

        By Woodbury's identity, `bᵀ V⁻¹ b` is the least of `|b - U u|²` in the metric `D`, plus
        `|u|²`. A reference level's mean enters through the intercept, as a `u` that costs nothing.
        """
        levels = self.levels
        category = predictor.basis.levels[levels.which]
        if name != category.column and predictor.basis.parts.get(name) != category.span:
            return super().wald(predictor, name, tested, zeros)
        condition = _Condition.of(flat(predictor.coef)[self.positions[zeros]], self.root[zeros])
        root = self._root_of_others(predictor.basis)
        effects = predictor.coef[category.span, 0]
        own = np.flatnonzero(levels.inverse)
        constants = int(levels.inverse[category.first] > 0 and effects[category.first] == 0)
        gram = np.diag(np.r_[np.zeros(constants), np.ones(root.shape[1]), 0])
        for run in column_runs(len(own), len(root)):
            means = Parts(*(part[own[run]] for part in levels.means)).times(root)
            left, spread = condition.apply(effects[own[run]], -means)
            rows = np.column_stack([np.ones((len(means), constants)), spread, left])
            gram += rows.T @ (rows / levels.inverse[own[run], None])
        explained = gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[-1, :-1])
        return float(gram[-1, -1] - explained), len(own) - constants

    def _root_of_others(self, basis: Basis) -> np.ndarray:
        return self.root_at(SplitTerms(basis, self.levels.which).positions)


@dataclass(frozen=True)
class _Condition:
    """The condition that some coefficients are zero, where all err by `root @ u` for a normal `u`.

    Attributes:
        directions: An orthonormal basis of the `u` that move those coefficients.
        found: The shortest `u` that gives their estimates.
    """

    directions: np.ndarray
    found: np.ndarray

    @classmethod
    def of(cls, coef: np.ndarray, root: np.ndarray) -> Self:
        if not len(coef):
            return cls(root.T, np.zeros(root.shape[1]))
        errors = np.maximum(np.linalg.norm(root, axis=1), 1e-300)
        scaled = root / errors[:, None]
        return cls(linalg.orth(scaled.T, 1e-10), np.linalg.lstsq(scaled, coef / errors, 1e-10)[0])

    def apply(self, coef: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return other coefficients and their root under the condition."""
        return coef - root @ self.found, root - root @ self.directions @ self.directions.T


def column_runs(count: int, length: int) -> Iterator[slice]:
    """Cut `count` vectors of some length into runs that fill at most 32 MB."""
    run = max(2**22 // max(length, 1), 1)
    return (slice(start, start + run) for start in range(0, count, run))
