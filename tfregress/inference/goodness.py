"""How well a model fits its own rows: deviance, likelihood, dispersion and what follows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.rows.block import Block, are_ones
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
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
