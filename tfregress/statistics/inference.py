"""From an optimum to its standard errors, its statistics and what its intervals need."""

from dataclasses import replace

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
from tfregress.statistics.covariance import Bread, Covariance, Curvature, inverse_root
from tfregress.statistics.estimates import BIASED, INEXACT, Estimates, Noise
from tfregress.statistics.goodness import Residuals, fit_statistics
from tfregress.statistics.intervals import has_intervals
from tfregress.statistics.sandwich import clustered, count_clusters, robust, steepness
from tfregress.statistics.zeros import matching_zeros

_FEW_CLUSTERS = 20
# A penalised fit with more coefficients than this is not made to wait for their Hessian.
_MOST_PENALISED = 1024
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
    if problem.penalty.alpha:
        estimates, used = _penalised(problem, result, weights, residuals, coef)
    else:
        used = int(problem.free.sum())
        if reason := _why_no_errors(problem, result, residuals.count - used):
            estimates = Estimates.without_errors(coef, reason)
        else:
            estimates = _with_errors(problem, result, weights, residuals, coef, cov_type)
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
        return "the rows do not outnumber the coefficients"
    return "" if problem.free.any() else "no coefficient was estimated"


def _with_errors(
    problem: Problem,
    result: FitResult,
    weights: Weights,
    residuals: Residuals,
    coef: np.ndarray,
    cov_type: str | None,
) -> Estimates:
    family, count, likelihood = problem.family, residuals.count, problem.family.is_likelihood
    left = count - problem.free.sum()
    column = problem.design.schema.cluster
    kind = cov_type or ("HC1" if column is not None else _default_kind(problem, weights))
    curvature: Curvature | None = None
    scale = residuals.pearson / left if family.has_dispersion else 1.0
    if kind == "classic" and not likelihood and family.link == "identity":
        curvature, scale = _pooled(problem, result.coef, count)
    elif kind == "classic" and not family.canonical:
        curvature = family.information
    if not (bread := Bread.of(problem, result, curvature)):
        return Estimates.without_errors(coef, _SINGULAR)

    noise = _noise(problem, result, weights, residuals, bread.inverse, left)
    freedom = float(left) if family.has_dispersion or not likelihood else np.inf
    statistics: dict[str, float] = {}
    notices, warnings = [], []
    if column is not None:
        statistics["clusters"] = groups = count_clusters(problem)
        if groups < 2:
            raise DataError("Clustered errors need at least two clusters, but there is only one.")
        covariance, freedom = clustered(problem, result.coef, bread), groups - 1.0
        if kind != "HC0":
            covariance = covariance.scaled(groups / (groups - 1) * (count - 1) / left)
        notices.append(f"The standard errors are clustered by {column!r}, in {groups:,} clusters.")
        if groups < _FEW_CLUSTERS:
            warnings.append(
                f"Column {column!r} has only {groups} clusters. With fewer than {_FEW_CLUSTERS}, "
                "clustered standard errors tend to be too small."
            )
    elif kind != "classic":
        covariance = robust(problem, result.coef, bread, weights, kind)
        covariance = covariance.scaled(count / left) if kind == "HC1" else covariance
        notices.append(f"The standard errors are robust (sandwich, {kind}).")
    else:
        covariance = bread.inverse.scaled(scale / problem.design.weight)
        if not weights.counts and family.quadratic:
            notices.append("The standard errors are those of weighted least squares.")
        if _is_overdispersed(problem, residuals, left):
            warnings.append(
                f"The target varies more than its family allows: the Pearson dispersion is "
                f"{residuals.pearson / left:.3g} where it should be 1, so the classic standard "
                f"errors are about {residuals.excess**0.5:.2g} times too small, and the p-values "
                "too low. Use cov_type='HC1' (--cov-type HC1), or for counts the family "
                "'negative-binomial'."
            )
        elif noise:
            noise = replace(noise, covariance=covariance)  # One copy will do for both.
    return Estimates(
        coef,
        bread.standard_errors(problem, covariance),
        freedom,
        covariance=covariance,
        noise=noise,
        statistics=statistics,
        notices=tuple(notices),
        warnings=tuple(warnings),
    )


def _default_kind(problem: Problem, weights: Weights) -> str:
    """The Hessian is a precision only if the weighted loss is a log-likelihood.

    Relative weights are precisions only for a family that estimates its dispersion. A smooth loss
    that estimates one scale for all rows takes their noise as alike, as least squares does.
    """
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
