"""The working model: a problem's loss near a point, in the form that REML needs."""

from dataclasses import dataclass, replace

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.hessian import full_hessian, hessian_diagonal
from tfregress.solvers.penalty import Penalty
from tfregress.solvers.problem import Point, Problem, flat
from tfregress.solvers.reml import Optimum, QuadraticModel


@dataclass(frozen=True)
class WorkingModel(QuadraticModel):
    """The weighted least-squares problem of one IRLS step, with its dispersion.

    Attributes:
        count: The number of observations.
        dispersion: The mean squared slope over the mean curvature. For least squares that is the
            variance of the residuals. A classifier has `None`, since its likelihood sets it at 1.
        is_exact: Whether the loss is quadratic, so that the dispersion is known at any point.
    """

    count: float
    dispersion: float | None
    is_exact: bool

    @classmethod
    def at(cls, problem: Problem, point: Point, count: float) -> "WorkingModel":
        """Take as much of the Hessian as fits in a matrix. The lasso's zeros are held."""
        coef, free = point.coef, problem.active(point.coef)
        # Without damping, a row with a slope and no curvature would make Newton's step infinite.
        damping = 0.0 if problem.family.kink else 0.02
        bare = replace(problem, penalty=Penalty(), strengths=None, damping=damping)
        masks, diagonal = _coupled(problem, free), np.zeros(free.size)
        if sum(map(np.count_nonzero, masks)) < free.sum():
            diagonal = flat(hessian_diagonal(bare, coef)[0] * free)
        blocks = [(np.flatnonzero(mask.T), full_hessian(bare, coef, mask)) for mask in masks]
        for positions, hessian in blocks:
            diagonal[positions] = np.maximum(hessian.diagonal(), 1e-300)
        gradient = (point.gradient - problem.l2 * coef) * free
        is_whole, dispersion = len(blocks[0][0]) == free.sum(), _dispersion(problem, point)
        exact = problem.family.quadratic and is_whole and not problem.l1.any()
        return cls(flat(coef), flat(gradient), diagonal, blocks, count, dispersion, exact)

    def noise(self, optimum: Optimum) -> float:
        if (dispersion := self.dispersion) is None:
            return 1 / self.count
        if self.is_exact:
            step = optimum.coef - self.coef
            dispersion = max(
                dispersion + step @ (2 * self.gradient + self.times(step)), 1e-14 * dispersion
            )
        return max(dispersion, 1e-200) / max(self.count - optimum.edf.sum(), 0.5)


def _coupled(problem: Problem, free: np.ndarray) -> list[np.ndarray]:
    """Mask the Hessian's dense blocks: all of it, or each output's less its largest terms."""
    if free.sum() <= MAX_MATRIX_SIDE:
        return [free]
    free, most = free.copy(), MAX_MATRIX_SIDE / 2 / problem.outputs**0.5
    spans = problem.design.basis.parts.values()
    for span in sorted(spans, key=lambda span: span.start - span.stop):
        if free.any(axis=1).sum() > most:
            free[span] = False
    return [free & own for own in np.eye(problem.outputs, dtype=bool)]


def _dispersion(problem: Problem, point: Point) -> float | None:
    design, family = problem.design, problem.family
    if design.schema.labels:
        return None
    if family.quadratic:
        return 2 * (point.value - problem.penalty_at(point.coef))

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        target, eta = block.target, design.basis.eta(block, point.coef)[:, 0]
        squares = -np.prod(family.kink) if family.kink else family.slope(target, eta) ** 2
        curvatures = np.maximum(family.curvature(target, eta), 0)
        return np.sum(block.weight * squares), block.weight @ curvatures

    squares, curvatures = design.source.fold(step)
    # On a log scale, less noise than this is lost in the loss's rounding.
    least = 1e-12 * curvatures / design.weight * (family.link != "identity")
    return max(squares / (curvatures or design.weight), least)
