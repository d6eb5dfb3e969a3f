"""An objective bound to its rows: what every exact solver minimises."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tfregress.families import Family
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.process.forks import cached_property
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.design import Design
from tfregress.solvers.null import Null, predicted_rows
from tfregress.solvers.passes import draw_by, linear_predictors, weighted_curvatures
from tfregress.solvers.qr import Roots


@dataclass(frozen=True)
class Penalty:
    """`alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) / 2 * |w|²)`: ridge by default, lasso at 1.

    Attributes:
        ridges: For gradient descent, what takes its place on each smooth term, by the term's
            position: `ridge / 2 * w²`, with a ridge for each coefficient.
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0
    ridges: dict[int, np.ndarray] = field(default_factory=dict, compare=False)

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)


class Point(NamedTuple):
    """Coefficients, the objective there, and its gradient without the L1 part."""

    coef: np.ndarray
    value: float
    gradient: np.ndarray


@dataclass(frozen=True)
class Problem:
    """The weighted mean loss of `design`'s rows, plus a penalty.

    Attributes:
        unit: `[terms, 1]`. The penalty is on `unit * coef`.
        free: `[terms, outputs]`. The other coefficients stay at zero.
        standardized: Whether `unit` follows the columns' deviations.
        null: The model without terms, which problems that differ only in their penalty share.
        count: The number of observations.
        damping: For a loss that is not strictly convex, a row's curvature counts as at least this
            share of its secant. At 1 a step is one of iteratively reweighted least squares, and
            near 0 it is Newton's.
        strengths: Those of the smooth terms' own penalties, once they are chosen.
        least_ridge: A slight ridge that every smooth term's coefficient has besides.
        condition: That of the design's Gram matrix, if it has been measured.
        is_constrained: Whether the coefficients must meet `design.constraints`.
    """

    design: Design
    family: Family
    penalty: Penalty
    unit: np.ndarray
    free: np.ndarray
    standardized: bool
    null: Null
    count: float
    damping: float = 0.0
    strengths: np.ndarray | None = None
    least_ridge: float = 0.0
    condition: float = 1.0
    is_constrained: bool = False

    @classmethod
    def of(cls, design: Design, family: Family, penalty: Penalty, standardized: bool) -> Self:
        """Pose a problem. Without a penalty, the first level and class are the references."""
        unit = design.basis.penalty_unit(standardized)
        free = np.tile(design.mean_square[:, None] > 0, family.outputs)
        if not penalty.alpha:
            free[design.held] = False
            if family.outputs > 1:
                free[:, 0] &= design.has_own_ridge
        damping = 0.0 if family.strictly_convex else 1.0
        null = Null(design, family)
        count = observations(design)
        problem = cls(design, family, penalty, unit, free, standardized, null, count, damping)
        if design.schema.monotone and len(design.constraints):
            return replace(problem, is_constrained=True)
        return problem

    @cached_property
    def l1(self) -> np.ndarray:
        return self.penalty.l1 * self.unit

    @cached_property
    def l2(self) -> np.ndarray:
        """`[terms, 1]`. The objective has `l2 / 2 * coef²`."""
        ridge = self.penalty.l2 * self.unit**2
        if self.strengths is None:
            return ridge
        design = self.design
        own = self.strengths @ design.basis.penalties + self.least_ridge * design.has_own_ridge
        return ridge + own[:, None]

    @property
    def lacks_strengths(self) -> bool:
        """Whether some terms have penalties of their own, whose strengths are not yet known."""
        return self.strengths is None and self.design.basis.has_smooths

    @property
    def is_penalised(self) -> bool:
        return self.penalty.alpha > 0 or self.strengths is not None

    @property
    def is_collinear(self) -> bool:
        """Whether the columns alone would explain a Hessian that is singular to rounding."""
        return self.condition > 1e11

    @property
    def flat_l2(self) -> np.ndarray:
        """`l2` for each coefficient, in the order of `flat`."""
        return np.tile(self.l2[:, 0], self.outputs)

    def penalty_at(self, coef: np.ndarray) -> float:
        """Return the penalties' part of the objective."""
        return float((self.l1 * np.abs(coef) + self.l2 / 2 * coef**2).sum())

    def active(self, coef: np.ndarray) -> np.ndarray:
        """Mask the active set: the free coefficients that the L1 penalty does not hold at zero."""
        return self.free & ((coef != 0) | (self.l1 == 0))

    @property
    def flat_within(self) -> float:
        """The rise in `eta` below which a constrained effect is flat, but for rounding."""
        if self.family.quadratic:  # That spares the passes that find a median.
            return 1e-11 * self.null.loss**0.5
        return 1e-10 * self.null.distance

    def binding(self, coef: np.ndarray) -> np.ndarray:
        """Mask the constraints that hold the coefficients where they are."""
        constraints = self.design.constraints
        could_move = constraints.rows[:, self.free[:, 0]].any(axis=1)
        return could_move & constraints.binding(coef, self.flat_within)

    def unflat(self, vector: np.ndarray) -> np.ndarray:
        """Undo `flat`."""
        return vector.reshape(self.outputs, -1).T

    @property
    def outputs(self) -> int:
        return self.free.shape[1]

    @property
    def rarity(self) -> np.ndarray:
        """Weights on a row's squared terms, whose sum is its leverage if they are uncorrelated."""
        return self.free[:, -1] / np.maximum(self.design.mean_square, 1e-300)

    @property
    def has_normal_equations(self) -> bool:
        """Whether this is least squares, narrow enough to be solved from its Gram matrix."""
        terms = self.design.basis.size
        few_rows = self.penalty.alpha > 0 and terms > max(self.design.rows, 512)
        return self.family.quadratic and terms <= MAX_MATRIX_SIDE and not few_rows

    def start(self) -> np.ndarray:
        """Return the best model that has only an intercept."""
        return self.null.coef.copy()

    def evaluate(self, coef: np.ndarray) -> Point:
        mean_loss = self._from_normal_equations if self.has_normal_equations else self._from_rows
        value, gradient = mean_loss(coef)
        if not np.isfinite(gradient).all():
            return Point(coef, np.inf, np.zeros_like(coef))
        value += self.penalty_at(coef)
        return Point(coef, float(value), (gradient + self.l2 * coef) * self.free)

    def with_alpha(self, alpha: float) -> Self:
        return replace(self, penalty=replace(self.penalty, alpha=float(alpha)))

    def with_family(self, family: Family, near: bool = False) -> Self:
        """Change the family's nuisance.

        Args:
            near: Whether the solver will start next to the optimum, where no new start is needed.
        """
        if near:
            return replace(self, family=family, damping=min(self.damping, 1e-4))
        return replace(self, family=family, null=Null(self.design, family))

    def estimated_at(self, coef: np.ndarray) -> Self:
        """Estimate the family's nuisance from the fit at `coef`."""
        value = self.family.estimate(predicted_rows(self.design, coef))
        return self.with_family(self.family.with_nuisance(value))

    def after_search(self, trials: int) -> Self:
        """Damp less after a full step, and more after a shortened one (Levenberg-Marquardt)."""
        if not self.damping:
            return self
        damping = self.damping * (0.1 if trials == 1 else 6.0 ** (trials - 1))
        return replace(self, damping=min(max(damping, 1e-12), 1.0))

    def on(self, source: Source) -> Self:
        """Pose the same problem on a sample whose weights stand for all the rows."""
        return replace(self, design=replace(self.design, source=source))

    def gains_from_sample(self, rows: int) -> bool:
        """Tell whether a sample of so many rows is worth drawing."""
        return 3 * rows <= self.design.rows and self.design.passes.samples_pay

    def sample(
        self, coef: np.ndarray, rows: int, unusual: bool = False, for_hessian: bool = False
    ) -> Source:
        """Draw an importance sample of about `rows` rows, by their slope. It favours rare classes.

        Args:
            unusual: Favour rows of high leverage too, and so rare terms. It costs two passes.
            for_hessian: Favour a high curvature instead, if the rows will give only a Hessian.
        """
        design = self.design
        by_curvature = for_hessian and self.family.strictly_convex
        derivative = self.family.curvature if by_curvature else self.family.slope

        def shrink(block: Block) -> Block:
            importance = block.weight
            if not self.family.quadratic:
                eta = self.family.eta(design.basis.eta(block, coef))
                size = np.abs(derivative(block.target, eta).T).reshape(self.outputs, -1).sum(axis=0)
                importance = block.weighted(size + size.mean() / 4)
            if unusual:
                distances = design.basis.matrix(block).row_squares(self.rarity)
                importance = importance * np.abs(distances)
            count = len(block) if block.all_count else np.count_nonzero(block.weight)
            kept, boost = draw_by(importance, rows * count / design.rows)
            return block.take(kept).reweighted(boost)

        source = design.source
        if design.basis.reads_in_place and not unusual:
            source = source.cut(sizes.for_drawing(source.rows_per_block, self.outputs))
        return source.collect(shrink, design.cells)

    def eta(self, block: Block, terms: DesignMatrix, coef: np.ndarray) -> np.ndarray:
        """Return the `[rows, outputs]` linear predictors. A row without weight gets 0."""
        return linear_predictors(block, terms, coef)

    def single_eta(self, block: Block, coef: np.ndarray) -> np.ndarray:
        """Return `eta` as a vector, for a model with one output."""
        return self.eta(block, self.design.basis.matrix(block), coef)[:, 0]

    def slopes(self, block: Block, eta: np.ndarray) -> np.ndarray:
        """Return the loss's unweighted derivatives in `[rows, outputs]` linear predictors."""
        return self.family.slope(block.target, self.family.eta(eta)).reshape(eta.shape)

    def curvatures(self, block: Block, terms: DesignMatrix, coef: np.ndarray) -> np.ndarray:
        """Return the loss's weighted second derivatives in the linear predictors."""
        return weighted_curvatures(self.family, self.damping, block, terms, coef)

    def curvature_roots(self, coef: np.ndarray, floor: float = 0) -> Roots:
        """Return what gives the rows' weighted `Family.curvature_root`."""

        def roots(block: Block, terms: DesignMatrix) -> np.ndarray:
            eta = self.family.eta(self.eta(block, terms, coef))
            root = self.family.curvature_root(block.target, eta, floor)
            return root * np.sqrt(block.weight)[:, None, None]

        return roots

    def _from_rows(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            total, gradient = self.design.passes.loss_and_gradient(self.family, coef)
            return total / self.design.weight, gradient / self.design.weight

    def _from_normal_equations(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        equations = self.design.normal_equations
        shifted = coef - self.start()
        return equations.squared_errors(shifted)[0] / 2, equations.gram @ shifted - equations.moment


def observations(design: Design) -> float:
    return design.weight if design.source.counts else design.rows


def flat(coef: np.ndarray) -> np.ndarray:
    """Lay `[terms, outputs]` values out output by output, as the rows of a Hessian are."""
    return coef.T.ravel()
