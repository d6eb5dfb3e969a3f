"""From an optimum to its standard errors, its statistics and what its intervals need."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from tfregress.errors import DataError
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import can_absorb
from tfregress.solvers.factor import cholesky
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.history import FitResult
from tfregress.solvers.least_squares import in_own_units
from tfregress.solvers.problem import Problem
from tfregress.solvers.smoothed import SmoothResult
from tfregress.statistics.covariance import Bread, Covariance, Curvature, inverse_root
from tfregress.statistics.estimates import BIASED, INEXACT, Estimates, Noise
from tfregress.statistics.goodness import Residuals, fit_statistics
from tfregress.statistics.intervals import has_intervals
from tfregress.statistics.sandwich import clustered, count_clusters, robust, steepness, with_prior
from tfregress.statistics.zeros import matching_zeros

_FEW_CLUSTERS = 20
# A penalised fit with more coefficients than this is not made to wait for their Hessian.
_MOST_PENALISED = 1024
_FEW_ROWS = "the rows do not outnumber the coefficients"
_SINGULAR = "the loss has no curvature in some direction at the optimum"


def infer(
    problem: Problem,
    result: FitResult,
    weights: Weights,
    cov_type: str | None = None,
    posed: Problem | None = None,
) -> Estimates:
    """Work out all that the rows are needed for, so that the estimates need not keep them.

    Args:
        cov_type: `"classic"`, or `"HC0"` to `"HC3"`. By default the fit chooses.
        posed: The problem before the terms that are not identified were held at zero.
    """
    coef = in_own_units(result, problem.design.basis)
    residuals = Residuals.of(problem, result, weights)
    used: float | None
    if isinstance(result, SmoothResult):
        estimates, used = _smoothed(problem, result, weights, residuals, coef, cov_type)
    elif problem.penalty.alpha:
        estimates, used = _penalised(problem, result, weights, residuals, coef)
    else:
        used = int(problem.free.sum())
        if reason := _why_no_errors(problem, result, residuals.count - used):
            estimates = Estimates.without_errors(coef, reason)
        else:
            estimates = _unpenalised(problem, result, weights, residuals, coef, cov_type)
    statistics = fit_statistics(problem, result.coef, weights, residuals, used)
    dependent = (posed.free & ~problem.free).any(axis=1) if posed else None
    return replace(estimates, statistics=statistics | estimates.statistics, dependent=dependent)


def _why_no_errors(problem: Problem, result: FitResult, freedom: float) -> str:
    if max(problem.free.sum(), len(problem.free)) > MAX_MATRIX_SIDE and not can_absorb(problem):
        besides = " besides the levels of the largest category" * (problem.outputs == 1)
        return f"they are worked out for at most {MAX_MATRIX_SIDE:,} coefficients{besides}"
    if result.stop.failed:
        return INEXACT
    if freedom <= 0:
        return _FEW_ROWS
    return "" if problem.free.any() else "no coefficient was estimated"


def _unpenalised(
    problem: Problem,
    result: FitResult,
    weights: Weights,
    residuals: Residuals,
    coef: np.ndarray,
    cov_type: str | None,
) -> Estimates:
    family, left = problem.family, residuals.count - problem.free.sum()
    kind = _kind(problem, weights, cov_type)
    curvature: Curvature | None = None
    scale = residuals.pearson / left if family.has_dispersion else 1.0
    if kind == "classic" and not family.is_likelihood and family.link == "identity":
        curvature, scale = _pooled(problem, result.coef, residuals.count)
    elif kind == "classic" and not family.canonical:
        curvature = family.information
    if not (bread := Bread.of(problem, result, curvature)):
        return Estimates.without_errors(coef, _SINGULAR)
    noise = _noise(problem, result, weights, residuals, bread.inverse, left)
    estimates = Estimates(coef, freedom=_freedom(problem, left), noise=noise)
    if kind == "classic":
        covariance = bread.inverse.scaled(scale / problem.design.weight)
        estimates = _classic(estimates, problem, weights, residuals, covariance, left)
    else:
        estimates = _sandwich(
            estimates, problem, result, weights, bread, kind, residuals.count, left
        )
    return _with_standard_errors(estimates, problem, bread)


def _smoothed(
    problem: Problem,
    result: SmoothResult,
    weights: Weights,
    residuals: Residuals,
    coef: np.ndarray,
    cov_type: str | None,
) -> tuple[Estimates, float]:
    """Return estimates and the effective degrees of freedom.

    The errors are the posterior's, which allow for the bias of smoothing (Nychka, 1988).
    """
    basis, used = problem.design.basis, float(result.edf.sum())
    edf = {
        label: float(result.edf[span].sum())
        for label, span in basis.parts.items()
        if basis.is_smooth[span].any()
    }
    left, reason = residuals.count - used, _why_no_posterior_errors(problem, result)
    if result.inverse is None or left <= 0:
        return replace(Estimates.without_errors(coef, reason or _FEW_ROWS), edf=edf), used
    bread = Bread(Covariance(*result.inverse))
    posterior = bread.inverse.scaled(result.noise)
    noise = _noise(problem, result, weights, residuals, bread.inverse, left)
    known: dict[str, Any] = {"noise": noise, "edf": edf, "posterior": posterior}
    if reason:
        return replace(Estimates.without_errors(coef, reason), **known), used
    estimates = Estimates(coef, freedom=_freedom(problem, left), **known)
    if cov_type in (None, "classic") and problem.design.schema.cluster is None:
        estimates = replace(estimates, covariance=posterior)
    else:
        kind = _kind(problem, weights, cov_type)
        estimates = _sandwich(
            estimates, problem, result, weights, bread, kind, residuals.count, left
        )
        prior = np.tile(problem.l2[:, 0], problem.outputs) * result.noise
        covariance = with_prior(estimates.checked_covariance(), bread.inverse, prior)
        estimates = replace(estimates, covariance=covariance, posterior=covariance)
    return _with_standard_errors(estimates, problem, bread), used


def _why_no_posterior_errors(problem: Problem, result: SmoothResult) -> str:
    if problem.penalty.alpha:
        return BIASED
    if result.inverse is None or len(result.inverse[0]) < problem.free.sum():
        return f"with smooth terms they are worked out for at most {MAX_MATRIX_SIDE:,} coefficients"
    return INEXACT if result.stop.failed else ""


def _freedom(problem: Problem, left: float) -> float:
    """Return the degrees of freedom of a t statistic, or infinity if the scale is known."""
    return (
        float(left) if problem.family.has_dispersion or not problem.family.is_likelihood else np.inf
    )


def _with_standard_errors(estimates: Estimates, problem: Problem, bread: Bread) -> Estimates:
    return replace(
        estimates, std_err=bread.standard_errors(problem, estimates.checked_covariance())
    )


def _classic(
    estimates: Estimates,
    problem: Problem,
    weights: Weights,
    residuals: Residuals,
    covariance: Covariance,
    left: float,
) -> Estimates:
    estimates = replace(estimates, covariance=covariance)
    if not weights.counts and problem.family.quadratic:
        notice = "The standard errors are those of weighted least squares."
        estimates = replace(estimates, notices=(notice,))
    if _is_overdispersed(problem, residuals, left):
        warning = (
            f"The target varies more than its family allows: the Pearson dispersion is "
            f"{residuals.pearson / left:.3g} where it should be 1, so the classic standard "
            f"errors are about {residuals.excess**0.5:.2g} times too small, and the p-values "
            "too low. Use cov_type='HC1' (--cov-type HC1), or for counts the family "
            "'negative-binomial'."
        )
        return replace(estimates, warnings=(warning,))
    noise = estimates.noise and replace(estimates.noise, covariance=covariance)  # One copy will do.
    return replace(estimates, noise=noise)


def _sandwich(
    estimates: Estimates,
    problem: Problem,
    result: FitResult,
    weights: Weights,
    bread: Bread,
    kind: str,
    count: float,
    left: float,
) -> Estimates:
    if (column := problem.design.schema.cluster) is None:
        covariance = robust(problem, result.coef, bread, weights, kind)
        return replace(
            estimates,
            covariance=covariance.scaled(count / left) if kind == "HC1" else covariance,
            notices=(f"The standard errors are robust (sandwich, {kind}).",),
        )
    if (groups := count_clusters(problem)) < 2:
        raise DataError("Clustered errors need at least two clusters, but there is only one.")
    covariance = clustered(problem, result.coef, bread)
    if kind != "HC0":
        covariance = covariance.scaled(groups / (groups - 1) * (count - 1) / left)
    few = (
        f"Column {column!r} has only {groups} clusters. With fewer than {_FEW_CLUSTERS}, "
        "clustered standard errors tend to be too small."
    )
    return replace(
        estimates,
        freedom=groups - 1.0,
        covariance=covariance,
        statistics={"clusters": groups},
        notices=(f"The standard errors are clustered by {column!r}, in {groups:,} clusters.",),
        warnings=(few,) * (groups < _FEW_CLUSTERS),
    )


def _kind(problem: Problem, weights: Weights, cov_type: str | None) -> str:
    """Choose the errors. The Hessian is a precision only if the weighted loss is a log-likelihood.

    Relative weights are precisions only for a family that estimates its dispersion. A smooth loss
    that estimates one scale for all rows takes their noise as alike, as least squares does.
    """
    if cov_type or problem.design.schema.cluster is not None:
        return cov_type or "HC1"
    family = problem.family
    precisions = weights.class_factors is None and (weights.counts or family.has_dispersion)
    modelled = family.is_likelihood or (family.nuisance and not family.kink)
    return "classic" if precisions and modelled else "HC0"


def _pooled(problem: Problem, coef: np.ndarray, count: float) -> tuple[Curvature, float]:
    """Return a curvature and a scale for noise that is alike on all rows.

    The covariance is then `k² E[slope²] / E[curvature]² (XᵀX)⁻¹`, where `k` is Huber's (1973)
    correction for few rows.
    """
    design, family, used = problem.design, problem.family, problem.free.sum()

    def step(block: Block) -> Arrays:
        eta = problem.eta(block, design.basis.matrix(block), coef)[:, 0]
        bends = family.curvature(block.target, eta)
        terms = steepness(family, family.slope(block.target, eta)) ** 2, bends, bends**2
        return tuple(np.dot(block.weight, term) / design.weight for term in terms)

    squares, mean, second = design.source.fold(step)
    correction = 1.0 if family.kink else 1 + used / count * (second / mean**2 - 1)
    scale = correction**2 * squares / mean * design.weight / (count - used)
    return lambda target, eta: np.full(len(eta), mean), scale


def _is_overdispersed(problem: Problem, residuals: Residuals, freedom: float) -> bool:
    """Tell whether the excess both matters to the errors and is beyond chance."""
    if problem.family.has_dispersion or not residuals.excess > 1.25:
        return False
    per_row = residuals.pearson * residuals.count / problem.design.weight
    return bool(special.chdtrc(freedom, per_row) < 1e-3)


def _noise(
    problem: Problem,
    result: FitResult,
    weights: Weights,
    residuals: Residuals,
    inverse: Covariance,
    freedom: float,
) -> Noise | None:
    """Describe a new observation, which has the average weight if weights are relative."""
    if not has_intervals(problem.family):
        return None
    if problem.family.has_dispersion or _is_overdispersed(problem, residuals, freedom):
        dispersion = residuals.pearson / freedom * residuals.count / problem.design.weight
        dispersion = matching_zeros(problem, result.coef, weights, dispersion)
    else:
        dispersion, freedom = 1.0, np.inf
    return Noise(float(dispersion), float(freedom), inverse.scaled(dispersion / residuals.count))


def _penalised(
    problem: Problem, result: FitResult, weights: Weights, residuals: Residuals, coef: np.ndarray
) -> tuple[Estimates, float | None]:
    """Return estimates, and the effective degrees of freedom if the family has intervals.

    The penalty is read as a prior, so the inverse of the penalised Hessian is the posterior
    covariance (Wahba, 1983). The lasso's is that of the coefficients that are not zero.
    """
    estimates = Estimates.without_errors(coef, BIASED)
    active = problem.free & ((result.coef != 0) | (problem.l1 == 0))
    most = min(_MOST_PENALISED, residuals.count / 2)
    if not (has_intervals(problem.family) and 0 < active.sum() <= most) or result.stop.failed:
        return estimates, None
    hessian = full_hessian(problem, result.coef, active)
    hessian[np.diag_indices_from(hessian)] *= 1 + 1e-10  # The lasso may keep dependent terms.
    factor, condition = cholesky(hessian)
    if np.isinf(condition):
        return estimates, None
    inverse = Covariance(np.flatnonzero(active), inverse_root(factor))
    used = float(active.sum() - problem.l2[active] @ np.square(inverse.root).sum(axis=1))
    noise = _noise(problem, result, weights, residuals, inverse, residuals.count - used)
    return replace(estimates, noise=noise), used
