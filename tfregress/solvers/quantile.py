"""Piecewise linear losses on many rows, by Portnoy and Koenker's (1997) preprocessing.

A fit to a sample tells on which side of the optimum most rows lie. Those above are pooled into one
row, and so are those below, which leaves a narrow band for the interior point method. By convexity
the pooled loss is never above the true one, and equals it if no pooled row has changed sides. Then
the band's optimum is that of all rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from tfregress.errors import DataError
from tfregress.families.summaries import weighted_quantile
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.interior_point import (
    LinearProgram,
    Pooled,
    interior_point,
    target_less_offset,
)
from tfregress.solvers.monotone import without_rounding
from tfregress.solvers.newton.likelihood import observed_factor
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution


def quantile(problem: Problem, start: np.ndarray | None, tolerance: float) -> Solution:
    """Minimise. Without a penalty, estimate too the density and the Hessian that errors need."""
    # The rounds that chose the strengths of smooth terms end next to the optimum.
    near = start if problem.strengths is not None and not problem.penalty.l1 else None
    if problem.is_constrained:  # A rough interior point would not show which constraints bind.
        tolerance = 0.0
    solution = _minimize(problem, tolerance / 100 if tolerance else 1e-12, near)
    if problem.is_constrained:
        solution = without_rounding(solution)
    if problem.is_penalised:
        return solution
    problem = problem.estimated_at(solution.coef)
    return replace(solution, problem=problem, factor=observed_factor(problem, solution.coef))


def _minimize(problem: Problem, tolerance: float, near: np.ndarray | None) -> Solution:
    design = problem.design
    if design.basis.size > MAX_MATRIX_SIDE:
        raise DataError(
            f"An exact {problem.family.name} fit takes at most {MAX_MATRIX_SIDE:,} terms, and this "
            f"one has {design.basis.size:,}. Group rare levels, or use a GradientDescent."
        )
    rows = max(int((design.basis.size * design.rows) ** (2 / 3)), 2000)
    if near is not None:
        rows = max(int(2 * (design.basis.size * design.rows) ** 0.5), 2000)
    if not problem.gains_from_sample(rows // 2):
        return interior_point(_whole(problem, design.source), problem.start(), tolerance)
    sample = problem.sample(problem.start(), rows // 2, unusual=True)
    pilot = near
    if pilot is None:
        pilot = interior_point(_whole(problem, sample), problem.start(), 1e-4).coef
    band = _Band.holding(problem, pilot, sample, rows / design.rows)
    while True:
        result = interior_point(band.program(), pilot, tolerance)
        crossed, excess = band.crossings(result.coef)
        if excess <= tolerance * min(result.loss, problem.null.typical_loss):
            return replace(result, loss=result.loss + excess)
        if crossed < rows:
            band = replace(band, fits=np.hstack([band.fits, result.coef]))
            continue
        rows *= 2
        if rows >= design.rows / 2:
            return interior_point(_whole(problem, design.source), pilot, tolerance)
        band = _Band.holding(problem, pilot, sample, rows / design.rows)


def _whole(problem: Problem, rows: Source) -> LinearProgram:
    return LinearProgram(
        problem, [block for block in rows.gather(Block.weighted_rows) if len(block)]
    )


@dataclass(frozen=True)
class _Band:
    """The rows within `width` of the first of some `fits`, and those on which the fits disagree.

    The width is in units of the root of each row's leverage, as a fitted value's error is.
    """

    problem: Problem
    fits: np.ndarray
    width: float

    @classmethod
    def holding(cls, problem: Problem, pilot: np.ndarray, sample: Source, share: float) -> "_Band":
        """Return the band that holds about a `share` of the rows."""

        def scaled(block: Block) -> Block:
            terms = problem.design.basis.matrix(block)
            distance = np.abs(_errors(block, terms, pilot)[0]) / _root_leverage(problem, terms)
            return replace(block, offset=distance)

        width = weighted_quantile(sample.collect(scaled, 1), lambda _, distance: distance, share)
        # Rows that tie with the fit have no side.
        return cls(problem, pilot, width + 1e-5 * problem.null.distance)

    def program(self) -> LinearProgram:
        design = self.problem.design

        def split(block: Block) -> tuple[Block, np.ndarray]:
            terms = design.basis.matrix(block)
            side = self._sides(block, terms)
            weights = (np.array([side > 0, side < 0]) * block.weight).T
            totals = [terms.weighted_sums(weights), target_less_offset(block) @ weights]
            kept = block.take(np.flatnonzero((side == 0) & (block.weight > 0)))
            return kept, np.vstack([*totals, np.ones(len(block)) @ weights])

        pieces = design.source.gather(split)
        own = sum((totals for _, totals in pieces), np.zeros((design.basis.size + 2, 2)))
        totals = design.source.tally(own)[0].T
        totals = totals[totals[:, -1] > 0]
        means = totals / totals[:, -1:]
        kept = [block for block, _ in pieces if len(block)]
        blocks = [Block.concatenate(kept)] if kept else []
        return LinearProgram(
            self.problem, blocks, Pooled(means[:, :-2], means[:, -2], totals[:, -1])
        )

    def crossings(self, coef: np.ndarray) -> tuple[int, float]:
        """Count the pooled rows that `coef` puts on the other side, and the loss that adds."""
        design, both = self.problem.design, np.hstack([self.fits[:, :1], coef])

        def step(block: Block) -> Arrays:
            before, after = _errors(block, design.basis.matrix(block), both)
            moved = np.flatnonzero(((before > 0) != (after > 0)) & (block.weight > 0))
            block = block.take(moved)
            pooled = self._sides(block, design.basis.matrix(block)) != 0
            return pooled.sum(), np.dot(block.weight * pooled, np.abs(after[moved]))

        count, excess = design.source.fold(step)
        jump = np.ptp(np.array(self.problem.family.kink))
        return int(count), float(excess * jump / design.weight)

    def _sides(self, block: Block, terms: DesignMatrix) -> np.ndarray:
        """Return 1 for a row above the band, -1 for one below, and 0 for one in it."""
        first, *later = _errors(block, terms, self.fits)
        outside = np.abs(first) > self.width * _root_leverage(self.problem, terms)
        for errors in later:
            outside &= (errors > 0) == (first > 0)
        return np.sign(first) * outside


def _errors(block: Block, terms: DesignMatrix, fits: np.ndarray) -> np.ndarray:
    """Return `[fits, rows]` targets less predictions."""
    return block.target - block.plus_offset(terms @ fits).T


def _root_leverage(problem: Problem, terms: DesignMatrix) -> np.ndarray:
    return np.sqrt(np.abs(terms.row_squares(problem.rarity)) + 1e-300)
