"""One fit of the search's sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.families import Family, Poisson
from tfregress.families.logged import log_targets
from tfregress.process.caching import cached_property
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.solvers.penalty import Penalty
from tfregress.solvers.problem import Problem, flat
from tfregress.solvers.smoothed import SmoothResult, solve_smoothed
from tfregress.statistics.search.residuals import WorkingResiduals
from tfregress.tables.schema import Schema
from tfregress.terms.crossing import Crossing
from tfregress.terms.design import Design, learn_design
from tfregress.terms.grammar import Factor


@dataclass(frozen=True)
class Trial:
    """A fit of smooth terms.

    Attributes:
        rows: The sample, with the target in its own units.
        left: The function on the formula's left side, if there is one.
    """

    rows: Block
    count: float
    left: str
    problem: Problem
    result: SmoothResult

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
        return cls(rows, count, left, *solve_smoothed(posed, count, tolerance=1e-4))

    @cached_property
    def eta(self) -> np.ndarray:
        basis, coef = self.problem.design.basis, self.result.coef
        return np.concatenate(self.problem.design.source.gather(lambda b: basis.eta(b, coef)))

    @cached_property
    def residuals(self) -> WorkingResiduals:
        rows = self.problem.design.source.take(slice(None))
        return WorkingResiduals.of(self.problem, self.result, rows, self.eta, self.count)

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
        used = (self.result.edf.sum() + self.residuals.edf) / self.count
        errors = np.abs(target - means) / max(1 - used, 0.01)
        mean, square = (np.average(errors**power, weights=weight) for power in (1, 2))
        return float(mean * np.sqrt(square))

    def edf(self, factor: Factor) -> float:
        return float(self.result.edf[self._spans[str(factor)]].sum())

    def variance(self, factor: Factor) -> float:
        """Return the variance of a term's effect, taking its columns as uncorrelated."""
        span = self._spans[str(factor)]
        return float(
            self.problem.design.mean_square[span] @ np.square(self.result.coef[span]).sum(1)
        )

    def evidence(self, factor: Factor, beyond_line: bool = False) -> float:
        """Return a term's Wald statistic less twice its degrees of freedom, as AIC would.

        Args:
            beyond_line: Leave out a spline's first mode, which is the straight line.
        """
        chosen = np.zeros(self.result.coef.shape, bool)
        chosen[self._spans[str(factor)]][beyond_line:] = True
        if self.result.inverse is None or chosen.sum() > 200:
            return float(self.result.edf[chosen].sum())
        positions, root = self.result.inverse
        own = flat(chosen)[positions]
        coef, root = flat(self.result.coef)[positions[own]], root[own]
        wald = coef @ np.linalg.solve(root @ root.T, coef) / self.result.noise
        return float(wald - 2 * self.result.edf[chosen].sum())

    @cached_property
    def _spans(self) -> dict[str, slice]:
        return self.problem.design.basis.parts
