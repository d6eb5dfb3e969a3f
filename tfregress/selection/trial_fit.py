"""One fit of the search's sample, and the scores that its residuals give to candidate terms.

The working residuals are summed by a term's cells. Each cell's effect is taken as random, with the
variance that suits the residuals best. The gain is then in the log of the marginal likelihood, so
it charges for the number of cells, and a gain of more than a few is seldom chance. With each cell's
summed slope `g` and curvature `h`, and the variance `v`, it is
`Σ (v g² / (1 + v h) - log(1 + v h)) / 2`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfregress.families import Family, Poisson
from tfregress.families.logged import log_targets
from tfregress.formula.expansion import Crossing
from tfregress.formula.grammar import Factor
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.solvers.design import Design, learn_design
from tfregress.solvers.identification import check_start
from tfregress.solvers.problem import Penalty, Problem, flat
from tfregress.solvers.smoothing import with_smoothing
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
        found: The sum of the effects that have been absorbed, `[rows, outputs]`.
        edf: Their effective degrees of freedom.
    """

    values: np.ndarray
    events: np.ndarray | None
    found: np.ndarray
    edf: float = 0.0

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
        return cls(values, events, np.zeros(eta.shape))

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
        self.found += effects
        self.edf += np.sum(curvatures / (curvatures + ridge))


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


@dataclass(frozen=True)
class Trial:
    """A fit of smooth terms.

    Attributes:
        rows: The sample, with the target in its own units.
        left: The function on the formula's left side, if there is one.
    """

    rows: Block
    left: str
    solution: Solution

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def count(self) -> float:
        return self.problem.count

    @property
    def smoothing(self) -> Smoothing:
        assert self.solution.smoothing is not None
        return self.solution.smoothing

    @classmethod
    def of(
        cls, rows: Block, count: float, schema: Schema, family: Family, factors: Sequence[Factor]
    ) -> Self:
        terms = Crossing(schema).terms([(factor,) for factor in factors])
        design = learn_design(Source.of_block(rows), schema, terms, intercept=True)
        return cls._solved(rows, count, "", design, family)

    def with_log_link(self) -> Self:
        """Fit the same terms to the target's log or, if it has zeros, as a Poisson mean."""
        design = self.problem.design
        if self.rows.target.min() == 0:
            return self._solved(self.rows, self.count, "poisson", design, Poisson())
        logs = design.with_target(log_targets(design.source))
        return self._solved(self.rows, self.count, "log", logs, self.problem.family)

    @classmethod
    def _solved(cls, rows: Block, count: float, left: str, design: Design, family: Family) -> Self:
        posed = Problem.of(design, family, Penalty(1 / count), standardized=True)
        check_start(posed)
        return cls(rows, left, with_smoothing(replace(posed, count=count), solve, tolerance=1e-4))

    @cached_property
    def eta(self) -> np.ndarray:
        basis, coef = self.problem.design.basis, self.solution.coef
        return np.concatenate(self.problem.design.source.gather(lambda b: basis.eta(b, coef)))

    @cached_property
    def residuals(self) -> WorkingResiduals:
        rows = self.problem.design.source.take(slice(None))
        return WorkingResiduals.of(self.problem, self.smoothing.noise, rows, self.eta)

    @property
    def squared_error(self) -> float:
        """Estimate the error on new rows, in the target's units, by generalised cross-validation.

        It is the product of the mean and the root mean square error, since a few large targets may
        decide the second alone. It allows for the effects that the `residuals` have absorbed.
        """
        eta, target, weight = self.eta + self.residuals.found, self.rows.target, self.rows.weight
        means = np.exp(eta[:, 0]) if self.left else eta[:, 0]
        if self.left == "log":
            means *= np.average(target / means, weights=weight)
        used = (self.smoothing.edf.sum() + self.residuals.edf) / self.count
        errors = np.abs(target - means) / max(1 - used, 0.01)
        mean, square = (np.average(errors**power, weights=weight) for power in (1, 2))
        return float(mean * np.sqrt(square))

    def edf(self, factor: Factor) -> float:
        return float(self.smoothing.edf[self._spans[str(factor)]].sum())

    def variance(self, factor: Factor) -> float:
        """Return the variance of a term's effect, taking its columns as uncorrelated."""
        span = self._spans[str(factor)]
        return float(
            self.problem.design.mean_square[span] @ np.square(self.solution.coef[span]).sum(1)
        )

    def evidence(self, factor: Factor, beyond_line: bool = False) -> float:
        """Return a term's Wald statistic less twice its degrees of freedom, as AIC would.

        Args:
            beyond_line: Leave out a spline's first mode, which is the straight line.
        """
        chosen = np.zeros(self.solution.coef.shape, bool)
        chosen[self._spans[str(factor)]][1 if beyond_line else 0 :] = True
        if self.smoothing.inverse is None or chosen.sum() > 200:
            return float(self.smoothing.edf[chosen].sum())
        positions, root = self.smoothing.inverse
        own = flat(chosen)[positions]
        coef, root = flat(self.solution.coef)[positions[own]], root[own]
        wald = coef @ np.linalg.solve(root @ root.T, coef) / self.smoothing.noise
        return float(wald - 2 * self.smoothing.edf[chosen].sum())

    @cached_property
    def _spans(self) -> dict[str, slice]:
        parts = self.problem.design.basis.parts
        return {str(Factor.bare(name)): span for name, span in parts.items()} | parts
