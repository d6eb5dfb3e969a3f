"""How well an optimum fits its own rows: its residuals' sums, its noise and its statistics."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tfregress.families.summaries import find_root
from tfregress.inference.covariance import Covariance
from tfregress.inference.estimates import Noise
from tfregress.rows.block import Block, are_ones
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers.null import predicted_block
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution


@dataclass(frozen=True)
class ResidualSums:
    """Weighted sums over the rows.

    Attributes:
        count: The observations: the sum of weights that count rows, or else the rows.
        pearson: The sum of `(target - mean)² / variance`, for a family with a likelihood.
        excess: The squared slopes over their expectation. It is the factor by which the variance
            of a typical coefficient exceeds the classic one at dispersion 1.
    """

    count: float
    deviance: float
    null_deviance: float
    pearson: float = np.nan
    excess: float = 1.0

    @classmethod
    def of(cls, solution: Solution) -> Self:
        """Add them up in one fold, which least squares and classifiers seldom need."""
        problem, coef = solution.problem, solution.coef
        design, family, count = problem.design, problem.family, problem.count
        perfect = family.perfect_loss(design.source)
        loss = solution.loss - perfect
        if problem.is_penalised:
            loss -= problem.penalty_at(coef)
        deviance = max(2 * design.weight * float(loss), 0)
        if problem.has_normal_equations and not solution.absorbed:
            return cls(count, deviance, design.weight * design.normal_equations.square, deviance)
        if design.schema.classes is not None and not design.schema.offset_columns:
            classes = np.arange(len(design.target_mean))
            eta = problem.start()[:1].repeat(len(classes), axis=0)
            losses = family.numpy_loss(classes, family.eta(eta))
            return cls(count, deviance, 2 * design.weight * design.target_mean @ losses)
        null_deviance = 2 * design.weight * (problem.null.loss - perfect)
        if design.schema.classes is not None or family.quadratic or not family.is_likelihood:
            return cls(count, deviance, null_deviance, deviance if family.quadratic else np.nan)

        def step(block: Block) -> Arrays:
            block = block.weighted_rows()
            target, eta = block.target, design.basis.eta(block, coef)[:, 0]
            squares, expected = family.slope(target, eta) ** 2, family.information(target, eta)
            terms = squares / np.maximum(expected, 1e-300), squares, expected
            return tuple(np.dot(block.weight, term) for term in terms)

        total, squares, expected = design.source.fold(step)
        return cls(count, deviance, null_deviance, total, squares / expected)


def fit_statistics(
    problem: Problem,
    coef: np.ndarray,
    weights: Weights,
    residuals: ResidualSums,
    used: float | None,
) -> dict[str, float]:
    """Name the statistics that the fit has, with statsmodels' definitions.

    Args:
        used: The degrees of freedom that the coefficients use, if that is known.
    """
    design, family, count = problem.design, problem.family, residuals.count
    found = {"deviance": residuals.deviance, "null_deviance": residuals.null_deviance}
    if residuals.null_deviance > 0:
        found["r2"] = 1 - residuals.deviance / residuals.null_deviance
    if used is not None:
        constants = int(problem.free[0].sum()) if not problem.penalty.alpha else design.intercept
        freedom = count - used
        found |= {"df_model": used - constants, "df_residual": freedom}
        if freedom > 0 and "r2" in found:
            found["adjusted_r2"] = 1 - (1 - found["r2"]) * (count - constants) / freedom
        if freedom > 0:
            found["pearson_dispersion"] = residuals.pearson / freedom
    if family.is_likelihood:
        dispersion = found.get("pearson_dispersion", np.nan) if family.has_dispersion else 1.0
        found["dispersion"] = dispersion
        logs = _likelihood(problem, coef, weights, residuals, dispersion)
        found["log_likelihood"] = logs
        if used is not None:
            parameters = used + len(family.estimated)
            found["aic"] = 2 * parameters - 2 * logs
            found["bic"] = np.log(count) * parameters - 2 * logs
    found = {"observations": count, **found, **family.estimated}
    finite = {name: float(value) for name, value in found.items() if math.isfinite(value)}
    return {"rows": design.rows, **finite}


def _likelihood(
    problem: Problem, coef: np.ndarray, weights: Weights, residuals: ResidualSums, dispersion: float
) -> float:
    """Least squares takes the variance that maximises it.

    Relative weights divide a dispersion. In a family that has none, they are scaled to average 1.
    """
    design, family, count = problem.design, problem.family, residuals.count
    if design.schema.classes is not None:
        return -residuals.deviance / 2 * count / weights.total
    if not (residuals.deviance if family.quadratic else dispersion) > 0:
        return np.nan
    if family.quadratic:
        return (weights.log_sum - count * (np.log(2 * np.pi * residuals.deviance / count) + 1)) / 2
    if family.log_likelihood(np.ones(1), np.zeros(1), 1.0) is None:
        return np.nan
    scale = 1.0 if family.has_dispersion else count / weights.total

    def step(block: Block) -> Arrays:
        block = block.weighted_rows()
        eta = design.basis.eta(block, coef)[:, 0]
        each = weights.each(block)
        if family.has_dispersion and not are_ones(each):
            logs = np.asarray(family.log_likelihood(block.target, eta, dispersion / each))
            return (np.dot(block.weight / each, logs),)
        logs = np.asarray(family.log_likelihood(block.target, eta, dispersion))
        return (np.dot(block.weight, logs) * scale,)

    return float(design.source.fold(step)[0])


# Overdispersion is reported if variances are this many times too small, at this level of Pearson's
# chi-squared test.
_NOTABLE_EXCESS, _SIGNIFICANCE = 1.25, 1e-3


@dataclass(frozen=True)
class Fitted:
    """A solved problem.

    Attributes:
        used: The degrees of freedom that its coefficients use.
    """

    solution: Solution
    weights: Weights
    residuals: ResidualSums
    used: float

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def df_residual(self) -> float:
        return self.residuals.count - self.used

    @property
    def mean_weight(self) -> float:
        """The average sample weight of an observation, which is 1 if the weights are counts."""
        return self.weights.total / self.weights.count

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a t statistic, or infinity if the scale is known."""
        family = self.problem.family
        if family.has_dispersion or not family.is_likelihood:
            return float(self.df_residual)
        return np.inf

    @property
    def is_overdispersed(self) -> bool:
        """Whether a family with a fixed dispersion understates the variance, beyond chance."""
        residuals = self.residuals
        if self.problem.family.has_dispersion or not residuals.excess > _NOTABLE_EXCESS:
            return False
        per_row = residuals.pearson / self.mean_weight
        return bool(special.chdtrc(self.df_residual, per_row) < _SIGNIFICANCE)

    def noise(self, inverse: Covariance) -> Noise | None:
        """Describe a new observation, which has the average weight if weights are relative."""
        problem, freedom = self.problem, self.df_residual
        if not problem.family.has_intervals:
            return None
        if problem.family.has_dispersion or self.is_overdispersed:
            dispersion = self.residuals.pearson / freedom / self.mean_weight
            dispersion = matching_zeros(problem, self.solution.coef, self.weights, dispersion)
        else:
            dispersion, freedom = 1.0, np.inf
        covariance = inverse.scaled(dispersion * self.mean_weight / problem.design.weight)
        return Noise(float(dispersion), float(freedom), covariance, rates=self.weights.rates)


_SAMPLED_ROWS = 50_000
# Fewer zeros than this, or a smaller share, say less of the dispersion than the residuals do.
_FEWEST_ZEROS, _LEAST_SHARE = 20, 0.05


def matching_zeros(problem: Problem, coef: np.ndarray, weights: Weights, pearson: float) -> float:
    """Return the dispersion at which the family expects as many zeros as the rows have.

    A few huge claims can make Pearson's estimate many times too large. It would then put nearly
    all the probability on zero, and a 99% interval would be 0 to 0.

    Args:
        pearson: The estimate for a row of average weight, which stands if there are few zeros.
    """
    design, family = problem.design, problem.family
    if family.chance_of_zero(np.zeros(1), 1.0) is None or not pearson > 0:
        return pearson
    stride = design.rows // _SAMPLED_ROWS + 1

    def sampled(block: Block) -> Block:
        block = block.weighted_rows()
        return predicted_block(design, coef, block.take(np.arange(0, len(block), stride)))

    rows = design.source.collect(sampled, 16)

    def counted(block: Block) -> np.ndarray:
        return block.weight / weights.each(block)

    zeros, total = rows.fold(lambda b: (np.dot(counted(b), b.target == 0), counted(b).sum()))
    if not max(_FEWEST_ZEROS, _LEAST_SHARE * total) <= zeros < total:
        return pearson

    def surplus(log_dispersion: float) -> float:
        def step(block: Block) -> Arrays:
            precision = weights.each(block) * weights.count / weights.total
            assert block.offset is not None
            chances = family.chance_of_zero(block.offset, np.exp(log_dispersion) / precision)
            return (np.dot(counted(block), np.asarray(chances)),)

        return float(rows.fold(step)[0] - zeros)

    return float(np.exp(find_root(surplus, np.log(pearson), 0.5)))
