"""From an optimum to its standard errors, its statistics and what its intervals need.

A penalty is read as a prior, and the inverse Hessian as a posterior covariance. That allows for the
bias of smoothing, on average over the rows (Wahba, 1983; Nychka, 1988).
"""

from dataclasses import replace

import numpy as np

from tfregress.inference.covariance import Covariance
from tfregress.inference.curvature import curvature_at, inverse_root
from tfregress.inference.estimates import BIASED, FEW_ROWS, INEXACT, Estimates, Noise
from tfregress.inference.goodness import Fitted, ResidualSums, fit_statistics
from tfregress.inference.standard_errors import kind_of_errors, unpenalised_errors, with_sandwich
from tfregress.rows.weights import Weights
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import can_absorb
from tfregress.solvers.factor import cholesky
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.monotone import held_directions
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Smoothing, Solution
from tfregress.terms.basis import Basis

# A penalised fit with more coefficients than this is not made to wait for their Hessian.
_MOST_PENALISED = 1024
# The most coefficients and multiplications for a Hessian that gives only the bands of a figure.
_MOST_DRAWN, _MOST_WORK = 512, 1e8


def infer(solution: Solution, posed: Problem, weights: Weights, cov_type: str | None) -> Estimates:
    """Work out all that the rows are needed for, so that the estimates need not keep them.

    Args:
        posed: The problem before the terms that are not identified were held at zero.
        cov_type: `"classic"`, or `"HC0"` to `"HC3"`. By default the fit chooses.
    """
    problem, smoothing = solution.problem, solution.smoothing
    coef = solution.in_own_units()
    fit = Fitted(solution, weights, ResidualSums.of(solution), _freedom_used(solution))
    used: float | None = fit.used
    if smoothing:
        estimates = _smooth_errors(fit, smoothing, coef, cov_type)
    elif problem.penalty.alpha:
        noise, used = _penalised_noise(fit)
        estimates = Estimates.without_errors(coef, BIASED)
        estimates = replace(estimates, noise=noise, posterior=_classifier_posterior(fit))
    elif reason := _why_no_errors(fit):
        estimates = Estimates.without_errors(coef, reason)
    else:
        estimates = unpenalised_errors(fit, coef, cov_type)
    statistics = fit_statistics(problem, solution.coef, weights, fit.residuals, used)
    dependent = (posed.free & ~problem.free).any(axis=1)
    return replace(estimates, statistics=statistics | estimates.statistics, dependent=dependent)


def _freedom_used(solution: Solution) -> float:
    """Count the coefficients' degrees of freedom. Each constraint that binds takes one."""
    problem = solution.problem
    if solution.smoothing:
        return solution.smoothing.edf.sum()
    if not problem.is_constrained:
        return problem.free.sum()
    return problem.free.sum() - problem.binding(solution.coef).sum()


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


def _smooth_errors(
    fit: Fitted, smoothing: Smoothing, coef: np.ndarray, cov_type: str | None
) -> Estimates:
    """Give the errors of a fit with smooth terms, whose `coef` is in the data's own units."""
    problem, basis = fit.problem, fit.problem.design.basis
    edf = _by_smooth_term(basis, smoothing.edf)
    reason = _why_no_smooth_errors(fit, smoothing)
    curvature = curvature_at(fit.solution)
    if curvature is None or fit.df_residual <= 0:
        return replace(Estimates.without_errors(coef, reason or FEW_ROWS), edf=edf)
    posterior = curvature.inverse.scaled(smoothing.noise)
    noise = fit.noise(curvature.inverse)
    if noise:
        noise = replace(noise, prior=_prior_variances(problem, smoothing, posterior))
    if reason:
        estimates = Estimates.without_errors(coef, reason)
        return replace(estimates, noise=noise, edf=edf, posterior=posterior)
    tested = _by_smooth_term(basis, _reference_df(problem, curvature.inverse))
    estimates = Estimates(coef, freedom=fit.freedom, noise=noise, edf=edf, reference_df=tested)
    if kind_of_errors(fit, cov_type) == "classic":
        std_err = curvature.standard_errors(posterior)
        return replace(estimates, std_err=std_err, covariance=posterior, posterior=posterior)
    estimates = with_sandwich(estimates, fit, curvature, cov_type)
    return replace(estimates, posterior=estimates.covariance)


def _by_smooth_term(basis: Basis, values: np.ndarray) -> dict[str, float]:
    return {
        label: float(values[span].sum())
        for label, span in basis.parts.items()
        if basis.is_smooth[span].any()
    }


def _reference_df(problem: Problem, inverse: Covariance) -> np.ndarray:
    """Return the diagonal of `2F - F²`, where that of `F` is the edf (Wood, 2013).

    A test on the edf alone rejects too often, since the same rows chose the penalties' strengths.
    """
    root = inverse.root * np.sqrt(problem.flat_l2[inverse.positions, None])
    shrinkage = root @ root.T
    df = np.zeros(problem.free.size)
    df[inverse.positions] = 1 - np.einsum("ij,ij->i", shrinkage, shrinkage)
    return problem.unflat(df)


def _why_no_smooth_errors(fit: Fitted, smoothing: Smoothing) -> str:
    problem = fit.problem
    if problem.penalty.alpha:
        return BIASED
    if smoothing.inverse is None or len(smoothing.inverse[0]) < problem.free.sum():
        return f"with smooth terms they are worked out for at most {MAX_MATRIX_SIDE:,} coefficients"
    return INEXACT if fit.solution.stop.failed else ""


def _prior_variances(problem: Problem, smoothing: Smoothing, posterior: Covariance) -> np.ndarray:
    """Return `Noise.prior`. A penalty that has no coefficient to learn from gives no variance."""
    penalties = problem.design.basis.penalties
    learnt = (penalties @ problem.free[:, 0]) @ penalties > 0
    prior = smoothing.noise / np.where(learnt, problem.l2[:, 0], np.inf)
    omitted = prior * (1 - smoothing.edf[:, 0])
    omitted[posterior.positions] = 0
    return np.array([prior, omitted])


def _penalised_noise(fit: Fitted) -> tuple[Noise | None, float | None]:
    """Return what intervals need, and the effective degrees of freedom, if they can be had.

    The lasso's posterior is that of the coefficients that are not zero.
    """
    problem = fit.problem
    active = problem.active(fit.solution.coef)
    most = min(_MOST_PENALISED, fit.residuals.count / 2)
    if not (problem.family.has_intervals and 0 < active.sum() <= most) or fit.solution.stop.failed:
        return None, None
    inverse = _inverse_hessian(fit, active)
    if inverse is None:
        return None, None
    used = float(active.sum() - problem.l2[active] @ np.square(inverse.root).sum(axis=1))
    if problem.is_constrained:
        held = held_directions(problem, fit.solution.coef, inverse.positions, inverse.root)
        used -= float(held.shape[1] - problem.l2[active] @ np.square(held).sum(axis=1))
    return replace(fit, used=used).noise(inverse), used


def _classifier_posterior(fit: Fitted) -> Covariance | None:
    """Return the Laplace approximation for a ridge classifier on a table, if that is quick."""
    problem, schema = fit.problem, fit.problem.design.schema
    if not (schema.named and schema.labels) or problem.penalty.l1 or fit.solution.stop.failed:
        return None
    work = problem.design.rows * (problem.design.cells * problem.outputs) ** 2
    if work > _MOST_WORK or not 0 < problem.free.sum() <= _MOST_DRAWN:
        return None
    inverse = _inverse_hessian(fit, problem.free)
    return inverse.scaled(1 / fit.residuals.count) if inverse else None


def _inverse_hessian(fit: Fitted, active: np.ndarray) -> Covariance | None:
    hessian = full_hessian(fit.problem, fit.solution.coef, active)
    # The lasso may keep dependent terms, and a softmax's intercepts can all move together.
    np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-10))
    factor, condition = cholesky(hessian)
    if np.isinf(condition):
        return None
    return Covariance(np.flatnonzero(active.T), inverse_root(factor))
