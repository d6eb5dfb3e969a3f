"""The kinds of standard error, and which of them a fit gets."""

from dataclasses import replace

import numpy as np

from tfregress.errors import DataError
from tfregress.inference.clustered import Clustering, clustered
from tfregress.inference.covariance import Bread, Covariance, Curvature
from tfregress.inference.estimates import Estimates
from tfregress.inference.fitted import Fitted
from tfregress.inference.sandwich import rests_on_lone_rows, robust, steepness, with_prior
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays

_FEW_CLUSTERS = 20
_LONE = (
    "A level that lies within one cluster has no clustered error or p-value, since one cluster "
    "cannot show how clusters differ. Nor has anything that is measured against such a level."
)
_LONE_ROW = (
    "A coefficient that rests on a single row, such as the only row of a level, has no robust "
    "error or p-value. That row is fitted exactly, so it shows nothing of its noise."
)
_NEGATIVE = "Some two-way clustered variances are below zero, so those terms have no error."
_SINGULAR = "the loss has no curvature in some direction at the optimum"


def unpenalised_errors(fit: Fitted, coef: np.ndarray, cov_type: str | None) -> Estimates:
    """Give the errors of a fit without a penalty, whose `coef` is in the data's own units."""
    problem, family, kind = fit.problem, fit.problem.family, kind_of_errors(fit, cov_type)
    curvature: Curvature | None = None
    quasi = cov_type is None and kind == "classic" and _has_fixed_variance(fit)
    scale = fit.mean_weight
    if family.has_dispersion or quasi:
        scale = fit.residuals.pearson / fit.df_residual
    if kind == "classic" and not family.is_likelihood and family.link == "identity":
        curvature, scale = _homoscedastic(fit)
    elif kind == "classic" and not family.canonical:
        curvature = family.information
    if not (bread := Bread.of(problem, fit.result, curvature)):
        return Estimates.without_errors(coef, _SINGULAR)
    estimates = Estimates(coef, freedom=fit.freedom, noise=fit.noise(bread.inverse))
    if kind != "classic":
        return with_sandwich(estimates, fit, bread, cov_type)
    covariance = bread.inverse.scaled(scale / problem.design.weight)
    estimates = (_quasi if quasi else _classic)(estimates, fit, covariance)
    return replace(estimates, std_err=bread.standard_errors(problem, covariance))


def kind_of_errors(fit: Fitted, cov_type: str | None) -> str:
    """Choose the errors. The Hessian is a precision only if the weighted loss is a log-likelihood.

    Relative weights may be precisions, or only say how much a row matters. A sandwich holds either
    way, and HC3 holds even if a few rows have most of the weight. A smooth loss that estimates one
    scale for all rows takes their noise as alike, as least squares does.
    """
    if cov_type or fit.problem.design.schema.cluster is not None:
        return cov_type or "HC1"
    family, weights = fit.problem.family, fit.weights
    if weights.uneven and not family.kink:
        return "HC3"
    modelled = family.is_likelihood or (family.nuisance and not family.kink)
    return "classic" if modelled and weights.class_factors is None else "HC0"


def with_sandwich(
    estimates: Estimates,
    fit: Fitted,
    bread: Bread,
    cov_type: str | None,
    prior: np.ndarray | None = None,
) -> Estimates:
    """Add robust or clustered errors, for the coefficients whose noise the residuals show.

    Args:
        prior: With smooth terms, the argument of `with_prior`.
    """
    problem, coef, kind = fit.problem, fit.result.coef, kind_of_errors(fit, cov_type)
    if problem.design.schema.cluster is None:
        covariance = robust(problem, coef, bread, fit.weights, kind)
        factor = fit.residuals.count / fit.df_residual if kind == "HC1" else 1
        notice = f"The standard errors are robust (sandwich, {kind})."
        estimates = replace(estimates, covariance=covariance.scaled(factor), notices=(notice,))
        lacking: dict[str, np.ndarray] = {}
    else:
        estimates, lacking = _with_clusters(estimates, fit, bread, cov_type)
    lacking[_LONE_ROW] = rests_on_lone_rows(problem, coef, bread)

    covariance = estimates.checked_covariance()
    if prior is not None:
        covariance = with_prior(covariance, bread.inverse, prior)
    std_err, notices = bread.standard_errors(problem, covariance), list(estimates.notices)
    for notice, mask in lacking.items():
        if np.isfinite(std_err[mask]).any():
            std_err[mask] = np.nan
            notices.append(notice)
    return replace(estimates, covariance=covariance, std_err=std_err, notices=tuple(notices))


def _with_clusters(
    estimates: Estimates, fit: Fitted, bread: Bread, cov_type: str | None
) -> tuple[Estimates, dict[str, np.ndarray]]:
    """Add the covariance. Return too the reasons for having no error, each with a mask."""
    problem, clustering = fit.problem, Clustering.of(fit.problem)
    counts = dict(zip(problem.design.schema.cluster_names, clustering.counts, strict=True))
    if (groups := min(clustering.counts)) < 2:
        raise DataError("Clustered errors need at least two clusters, but there is only one.")
    covariance, is_lacking = clustered(problem, fit.result.coef, bread, clustering.lone)
    if cov_type != "HC0":
        # Effects that are nested in the clusters take nothing from the number of clusters.
        freedom = fit.df_residual + (clustering.nested if cov_type is None else 0)
        covariance = covariance.scaled(groups / (groups - 1) * (fit.residuals.count - 1) / freedom)
    ways = ", and ".join(f"by {name!r}, in {count:,} clusters" for name, count in counts.items())
    few = [
        f"Column {name!r} has only {count} clusters. With fewer than {_FEW_CLUSTERS}, "
        "clustered standard errors tend to be too small."
        for name, count in counts.items()
        if count < _FEW_CLUSTERS
    ]
    estimates = replace(
        estimates,
        freedom=groups - 1.0,
        covariance=covariance,
        statistics={"clusters": groups},
        notices=(f"The standard errors are clustered {ways}.",),
        warnings=tuple(few),
    )
    negative = np.zeros(problem.free.size, bool)
    negative[covariance.positions[is_lacking]] = True
    return estimates, {_LONE: clustering.lone, _NEGATIVE: problem.unflat(negative)}


def _has_fixed_variance(fit: Fitted) -> bool:
    """Tell whether the family ties a numeric target's variance to its mean, as Poisson's does."""
    family = fit.problem.family
    estimates_it = family.has_dispersion or family.nuisance
    return family.is_likelihood and not (estimates_it or fit.problem.design.schema.labels)


def _quasi(estimates: Estimates, fit: Fitted, covariance: Covariance) -> Estimates:
    """Adopt a covariance that is scaled by Pearson's dispersion (Wedderburn, 1974)."""
    estimates = replace(estimates, covariance=covariance, freedom=float(fit.df_residual))
    if not fit.is_overdispersed:
        return estimates
    dispersion = fit.residuals.pearson / fit.df_residual / fit.mean_weight
    notice = (
        "The target varies more than its family allows, so the standard errors are scaled by "
        f"Pearson's dispersion, which is {dispersion:.3g}."
    )
    return replace(estimates, notices=(notice,))


def _classic(estimates: Estimates, fit: Fitted, covariance: Covariance) -> Estimates:
    estimates, residuals = replace(estimates, covariance=covariance), fit.residuals
    if fit.weights.uneven and fit.problem.family.quadratic:
        notice = "The standard errors are those of weighted least squares."
        estimates = replace(estimates, notices=(notice,))
    if fit.is_overdispersed:
        dispersion = residuals.pearson / fit.df_residual / fit.mean_weight
        warning = (
            "The target varies more than its family allows. The Pearson dispersion is "
            f"{dispersion:.3g} where it should be 1. With each row "
            f"weighted by its part in the fit it is {residuals.excess:.3g}, so the classic "
            f"standard errors are about {residuals.excess**0.5:.2g} times too small, and the "
            "p-values too low. Leave cov_type unset, or use 'HC1' (--cov-type HC1)."
        )
        return replace(estimates, warnings=(warning,))
    noise = estimates.noise and replace(estimates.noise, covariance=covariance)  # One copy will do.
    return replace(estimates, noise=noise)


def _homoscedastic(fit: Fitted) -> tuple[Curvature, float]:
    """Return a curvature and a scale for noise that is alike on all rows.

    The covariance is then `k² E[slope²] / E[curvature]² (XᵀX)⁻¹`, where `k` is Huber's (1973)
    correction for few rows.
    """
    problem, design, family = fit.problem, fit.problem.design, fit.problem.family

    def step(block: Block) -> Arrays:
        eta = problem.single_eta(block, fit.result.coef)
        curvatures = family.curvature(block.target, eta)
        terms = steepness(family, family.slope(block.target, eta)) ** 2, curvatures, curvatures**2
        return tuple(np.dot(block.weight, term) / design.weight for term in terms)

    squares, mean, second = design.source.fold(step)
    share = fit.used / fit.residuals.count
    correction = 1.0 if family.kink else 1 + share * (second / mean**2 - 1)
    scale = correction**2 * squares / mean * design.weight / fit.df_residual
    return lambda target, eta: np.full(len(eta), mean), scale
