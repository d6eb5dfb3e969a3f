"""Fits of the search's sample, and the scores that their residuals give to candidate terms.

The working residuals are summed by a term's cells. Each cell's effect is taken as random, with the
variance that suits the residuals best. The gain is then in the log of the marginal likelihood, so
it charges for the number of cells, and a gain of more than a few is seldom chance. With each cell's
summed slope `g` and curvature `h`, and the variance `v`, it is
`Σ (v g² / (1 + v h) - log(1 + v h)) / 2`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tfregress.families import Family, Poisson
from tfregress.families.logged import log_targets
from tfregress.formula.expansion import Crossing
from tfregress.formula.grammar import Factor, Name
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.solvers.cone import constrained_step
from tfregress.solvers.design import Design, learn_design
from tfregress.solvers.extrapolation import for_new_rows
from tfregress.solvers.factor import positive_factor
from tfregress.solvers.identification import check_start
from tfregress.solvers.problem import Penalty, Problem
from tfregress.solvers.smoothing import WorkingModel, with_smoothing
from tfregress.solvers.solution import Smoothing, Solution
from tfregress.solvers.solve import solve

# The variances that are tried, in units of the variance of the mean of all rows.
_VARIANCES = 5.0 ** np.arange(8)


@dataclass
class WorkingResiduals:
    """Each row's slope and curvature, in units of log-likelihood.

    Attributes:
        values: `[rows, 2 * outputs]`, the slope and then the curvature of each output in turn.
        events: Masks the rows whose target is above 0, if a log link can never predict 0.
    """

    values: np.ndarray
    events: np.ndarray | None

    @classmethod
    def of(cls, problem: Problem, noise: float, rows: Block, eta: np.ndarray) -> Self:
        family = problem.family
        if family.is_likelihood:
            curvatures = family.information(rows.target, family.eta(eta)).reshape(eta.shape)
        else:
            mean = np.maximum(family.curvature(rows.target, eta[:, 0]), 0).mean()
            curvatures = np.full(eta.shape, mean)
        scale = (rows.weight / problem.design.weight / noise)[:, None]
        slopes = problem.slopes(rows, eta)
        dispersion = noise * problem.count
        # Half of each row's variance is its own squared slope, so that an outlier gains little.
        curvatures = (curvatures + slopes**2 / dispersion) / 2
        values = np.stack([slopes * scale, curvatures * scale], axis=2).reshape(len(rows), -1)
        events = None
        if np.isfinite(family.lowest_mean) and not problem.design.schema.labels:
            events = rows.target > family.lowest_mean
        return cls(values, events)

    def sums(self, cells: np.ndarray) -> np.ndarray:
        """Return `[cells, 2 * outputs]` sums, given each row's cell."""
        return np.column_stack([np.bincount(cells, column) for column in self.values.T])

    def gain(self, cells: np.ndarray) -> float:
        return float(gains(self.sums(cells)[None])[0].max())

    def separates(self, cells: np.ndarray) -> bool:
        """Tell whether one of two cells has no events, so that its plain effect has no optimum."""
        return self.events is not None and cells.max() == 1 and np.ptp(cells[self.events]) == 0

    def absorb(self, cells: np.ndarray) -> None:
        """Take the cells' shrunken effects out of the slopes, so that no other term finds them."""
        sums = self.sums(cells)
        slopes, curvatures = sums[:, ::2], sums[:, 1::2]
        ridge = curvatures.sum(axis=0).mean() / _VARIANCES[gains(sums[None])[0].argmax()]
        effects = (-slopes / (curvatures + ridge))[cells]
        self.values[:, ::2] += self.values[:, 1::2] * effects


def gains(sums: np.ndarray, charged: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the `[tables, variances]` gains of `[tables, cells, 2 * outputs]` sums.

    Args:
        charged: The share of each table's cells that it is charged for.
    """
    total = sums[0, :, 1::2].sum(axis=0).mean()
    squares = (sums[..., ::2] ** 2 / total).reshape(len(sums), -1).astype(np.float32)
    curvatures = (sums[..., 1::2] / total).reshape(len(sums), -1).astype(np.float32)
    each = []
    for variance in _VARIANCES.tolist():
        spread = 1 + variance * curvatures
        each.append((variance * np.sum(squares / spread, 1) - charged * np.log(spread).sum(1)) / 2)
    return np.column_stack(each)


class Candidate(NamedTuple):
    """A formula: the function on its left side, if there is one, and its terms."""

    left: str
    factors: tuple[Factor, ...]

    def text(self, target: str) -> str:
        return f"{Factor(self.left, (Name(target),))} ~ {' + '.join(map(str, self.factors))}"


@dataclass
class Sample:
    """Some `rows` that stand for `count` observations, and the candidates fitted to them so far.

    Attributes:
        for_new_groups: Whether the rows' groups are the user's own, and so not mere clusters.
    """

    rows: Block
    count: float
    schema: Schema
    family: Family
    for_new_groups: bool = False
    _trials: dict[Candidate, "Trial"] = field(default_factory=dict, init=False)

    def take(self, positions: np.ndarray) -> "Sample":
        count = self.count * len(positions) / len(self.rows)
        return replace(self, rows=self.rows.take(positions), count=count)

    def fit(self, candidate: Candidate) -> "Trial":
        if candidate not in self._trials:
            family = Poisson() if candidate.left == "poisson" else self.family
            # A slight ridge gives every candidate an optimum. Least squares needs next to none.
            ridge = Penalty((1e-6 if family.quadratic else 1) / self.count)
            posed = Problem.of(self._design(candidate), family, ridge, standardized=True)
            check_start(posed)
            solution = with_smoothing(replace(posed, count=self.count), solve, tolerance=1e-4)
            self._trials[candidate] = Trial(candidate, solution)
        return self._trials[candidate]

    def _design(self, candidate: Candidate) -> Design:
        """Learn the terms, unless a fit of the target itself has learnt the same."""
        source = Source.of_block(self.rows)
        if candidate.left == "log":
            source = log_targets(source)
        known = self._trials.get(candidate._replace(left=""))
        if known is None:
            terms = Crossing(self.schema).terms([(factor,) for factor in candidate.factors])
            return learn_design(source, self.schema, terms, intercept=True)
        design = known.problem.design
        return design.with_target(log_targets(design.source)) if candidate.left == "log" else design


@dataclass(frozen=True)
class Trial:
    """The fit of a candidate, with the penalties that REML chose."""

    candidate: Candidate
    solution: Solution

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def smoothing(self) -> Smoothing:
        assert self.solution.smoothing is not None
        return self.solution.smoothing

    @cached_property
    def rows(self) -> Block:
        """The rows as the loss takes them."""
        return self.problem.design.source.take(slice(None))

    @cached_property
    def eta(self) -> np.ndarray:
        basis, coef = self.problem.design.basis, self.solution.coef
        return np.concatenate(self.problem.design.source.gather(lambda b: basis.eta(b, coef)))

    @cached_property
    def smearing(self) -> float:
        """What the log of a mean exceeds `eta` by, which is 0 unless the target's log is fitted."""
        if self.candidate.left != "log":
            return 0.0
        ratios = np.exp(self.rows.target - self.eta[:, 0])
        return float(np.log(np.average(ratios, weights=self.rows.weight)))

    def residuals(self) -> WorkingResiduals:
        return WorkingResiduals.of(self.problem, self.smoothing.noise, self.rows, self.eta)

    def predict(self, rows: Block) -> np.ndarray:
        """Return the `eta` of other rows."""
        basis, coef = replace(self.problem.design.basis, complete=False), self.solution.coef
        link = "log" if self.candidate.left else self.problem.family.link
        basis = for_new_rows(self.solution, basis, coef, link)
        return basis.eta(rows, coef)

    def out_of_fold(self, folds: Sequence[np.ndarray]) -> np.ndarray:
        """Return the `eta` of each fold's rows in turn, as if the fit had left that fold out.

        The refit is one Newton step from the optimum, with the same penalties, so it needs only
        the sums over each fold. For least squares it is exact.
        """
        is_held = np.zeros(len(self.rows), bool)
        is_held[np.concatenate(folds)] = True
        sides = [rows for rows in (*folds, np.flatnonzero(~is_held)) if len(rows)]
        models = [self._model_of(rows) for rows in sides]
        etas = []
        for rows, own in zip(folds, models, strict=False):
            coef = self._refit(own, [model for model in models if model is not own])
            etas.append(self.problem.design.basis.eta(self.rows.take(rows), coef))
        return np.concatenate(etas)

    def _refit(self, own: WorkingModel, others: Sequence[WorkingModel]) -> np.ndarray:
        problem, ridge = self.problem, self.problem.flat_l2
        blocks = [
            (positions, np.sum([model.blocks[at][1] for model in others], axis=0))
            for at, (positions, _) in enumerate(own.blocks)
        ]
        diagonal = np.sum([model.diagonal for model in others], axis=0)
        model = replace(own, diagonal=diagonal, blocks=blocks)
        if not problem.is_constrained:
            # At the optimum, the gradients of all rows and of the penalty add up to zero.
            model = replace(model, gradient=-ridge * own.coef - own.gradient)
            return problem.unflat(model.rough_optimum(ridge, own.coef).coef)

        # The other folds decide anew which constraints bind.
        model = replace(model, gradient=np.sum([one.gradient for one in others], axis=0))
        coef = model.optimum(ridge).coef
        ((positions, hessian),) = blocks
        factor = positive_factor(hessian + np.diag(ridge[positions]))
        rows = problem.design.constraints.rows[:, positions]
        coef[positions] += constrained_step(factor, np.zeros(len(factor)), rows, coef[positions])[0]
        return problem.unflat(coef)

    def _model_of(self, positions: np.ndarray) -> WorkingModel:
        """Return some rows' part in the quadratic model of the mean loss."""
        source, coef = Source.of_block(self.rows.take(positions)), self.solution.coef
        design = replace(self.problem.design, source=source, known_sums=(), keeps_matrix=True)
        problem = replace(self.problem, design=design)
        return WorkingModel.at(problem, problem.evaluate(coef))

    def edf(self, factor: Factor) -> float:
        return float(self.smoothing.edf[self._spans[str(factor)]].sum())

    def variance(self, factor: Factor) -> float:
        """Return the variance of a term's effect, taking its columns as uncorrelated."""
        span = self._spans[str(factor)]
        return float(
            self.problem.design.mean_square[span] @ np.square(self.solution.coef[span]).sum(1)
        )

    @cached_property
    def _spans(self) -> dict[str, slice]:
        parts = self.problem.design.basis.parts
        return {str(Factor.bare(name)): span for name, span in parts.items()} | parts
