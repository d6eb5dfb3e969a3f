"""From an optimum to its standard errors, its statistics and what its intervals need."""

from dataclasses import replace

from tfregress.inference.estimates import BIASED, FEW_ROWS, INEXACT, Estimates
from tfregress.inference.fitted import Fitted
from tfregress.inference.goodness import ResidualSums, fit_statistics
from tfregress.inference.posterior import classifier_posterior, penalised_noise, smooth_errors
from tfregress.inference.standard_errors import unpenalised_errors
from tfregress.rows.weights import Weights
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import can_absorb
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution


def infer(solution: Solution, posed: Problem, weights: Weights, cov_type: str | None) -> Estimates:
    """Work out all that the rows are needed for, so that the estimates need not keep them.

    Args:
        posed: The problem before the terms that are not identified were held at zero.
        cov_type: `"classic"`, or `"HC0"` to `"HC3"`. By default the fit chooses.
    """
    problem, smoothing = solution.problem, solution.smoothing
    coef = solution.in_own_units()
    freedoms = smoothing.edf if smoothing else problem.free
    fit = Fitted(solution, weights, ResidualSums.of(solution), freedoms.sum())
    used: float | None = fit.used
    if smoothing:
        estimates = smooth_errors(fit, smoothing, coef, cov_type)
    elif problem.penalty.alpha:
        noise, used = penalised_noise(fit)
        estimates = Estimates.without_errors(coef, BIASED)
        estimates = replace(estimates, noise=noise, posterior=classifier_posterior(fit))
    elif reason := _why_no_errors(fit):
        estimates = Estimates.without_errors(coef, reason)
    else:
        estimates = unpenalised_errors(fit, coef, cov_type)
    statistics = fit_statistics(problem, solution.coef, weights, fit.residuals, used)
    dependent = (posed.free & ~problem.free).any(axis=1)
    return replace(estimates, statistics=statistics | estimates.statistics, dependent=dependent)


def _why_no_errors(fit: Fitted) -> str:
    problem = fit.problem
    if max(fit.used, len(problem.free)) > MAX_MATRIX_SIDE and not can_absorb(problem):
        limit = f"they are worked out for at most {MAX_MATRIX_SIDE:,} coefficients"
        if problem.outputs > 1:
            return limit
        return f"{limit} besides the levels of the largest category"
    if fit.solution.stop.failed:
        return INEXACT
    if fit.df_residual <= 0:
        return FEW_ROWS
    return "" if fit.used else "no coefficient was estimated"
