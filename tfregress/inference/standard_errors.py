"""The kinds of standard error, and which of them a fit gets."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from tfregress.errors import DataError, Notice
from tfregress.inference.clustered import Clustering, clustered
from tfregress.inference.covariance import Covariance
from tfregress.inference.curvature import Curvature, curvature_at
from tfregress.inference.estimates import Estimates
from tfregress.inference.goodness import Fitted
from tfregress.inference.robust import rests_on_lone_rows, robust, steepness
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
    is_classic = kind_of_errors(fit, cov_type) == "classic"
    is_quasi = is_classic and cov_type is None and _has_fixed_variance(fit)
    if is_classic:
        curvature, scale = _classic_curvature(fit, is_quasi)
    else:
        curvature = curvature_at(fit.solution)
    if curvature is None:
        return Estimates.without_errors(coef, _SINGULAR)
    estimates = Estimates(coef, freedom=fit.freedom, noise=fit.noise(curvature.inverse))
    if not is_classic:
        return with_sandwich(estimates, fit, curvature, cov_type)
    covariance = curvature.inverse.scaled(scale / fit.problem.design.weight)
    std_err = curvature.standard_errors(covariance)
    estimates = replace(estimates, covariance=covariance, std_err=std_err)
    return _as_quasi(estimates, fit) if is_quasi else _as_classic(estimates, fit)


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
    estimates: Estimates, fit: Fitted, curvature: Curvature, cov_type: str | None
) -> Estimates:
    """Add robust or clustered errors, for the coefficients whose noise the residuals show."""
    lacking: dict[str, np.ndarray] = {}
    if fit.problem.design.schema.cluster is None:
        estimates = _with_robust(estimates, fit, curvature, cov_type)
    else:
        estimates, lacking = _with_clusters(estimates, fit, curvature, cov_type)
    lacking[_LONE_ROW] = rests_on_lone_rows(curvature)

    covariance = estimates.checked_covariance()
    if fit.solution.smoothing:
        prior = fit.problem.flat_l2 * fit.solution.smoothing.noise
        covariance = _with_prior(covariance, curvature, prior)
    std_err = curvature.standard_errors(covariance)
    notices = list(estimates.notices)
    for notice, mask in lacking.items():
        if np.isfinite(std_err[mask]).any():
            std_err[mask] = np.nan
            notices.append(Notice(notice))
    return replace(estimates, covariance=covariance, std_err=std_err, notices=tuple(notices))


def _with_robust(
    estimates: Estimates, fit: Fitted, curvature: Curvature, cov_type: str | None
) -> Estimates:
    kind = kind_of_errors(fit, cov_type)
    if kind == "HC3" and cov_type is None and not fit.problem.design.schema.labels:
        squares, mean, _ = _slope_moments(fit)
        pooled = squares / mean * fit.residuals.count / fit.df_residual
        covariance = robust(curvature, fit.weights, kind, pooled)
        estimates = replace(estimates, freedom=float(fit.df_residual))
        kind += " with a pooled part"
    else:
        covariance = robust(curvature, fit.weights, kind)
    if kind == "HC1":
        covariance = covariance.scaled(fit.residuals.count / fit.df_residual)
    notice = f"The standard errors are robust (sandwich, {kind})."
    return replace(estimates, covariance=covariance, notices=(Notice(notice),))


def _with_prior(sandwich: Covariance, curvature: Curvature, prior: np.ndarray) -> Covariance:
    """Add `H⁻¹ diag(prior) H⁻¹`, by which a posterior exceeds the spread of its estimates."""
    inverse = curvature.inverse
    spread = inverse.root.T * np.sqrt(prior[inverse.positions])
    own = linalg.solve_triangular(inverse.root, sandwich.root)
    return curvature.around(own @ own.T + spread @ spread.T)


def _with_clusters(
    estimates: Estimates, fit: Fitted, curvature: Curvature, cov_type: str | None
) -> tuple[Estimates, dict[str, np.ndarray]]:
    """Add the covariance. Return too the reasons for having no error, each with a mask."""
    problem, clustering = fit.problem, Clustering.of(fit.problem)
    counts = dict(zip(problem.design.schema.cluster_names, clustering.counts, strict=True))
    groups = min(clustering.counts)
    if groups < 2:
        raise DataError("Clustered errors need at least two clusters, but there is only one.")
    covariance, is_lacking = clustered(curvature, clustering.lone)
    if cov_type != "HC0":
        # Effects that are nested in the clusters take nothing from the number of clusters.
        freedom = fit.df_residual + (clustering.nested if cov_type is None else 0)
        covariance = covariance.scaled(groups / (groups - 1) * (fit.residuals.count - 1) / freedom)
    ways = ", and ".join(f"by {{}}, in {count:,} clusters" for count in counts.values())
    notice = Notice.naming(
        f"The standard errors are clustered {ways}.", *([name] for name in counts)
    )
    few = [
        Notice.naming(
            f"Column {{}} has only {count} clusters. With fewer than {_FEW_CLUSTERS}, "
            "clustered standard errors tend to be too small.",
            [name],
            is_warning=True,
        )
        for name, count in counts.items()
        if count < _FEW_CLUSTERS
    ]
    estimates = replace(
        estimates,
        freedom=groups - 1.0,
        covariance=covariance,
        statistics={"clusters": groups},
        notices=(notice,),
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


def _as_quasi(estimates: Estimates, fit: Fitted) -> Estimates:
    """Describe errors that are scaled by Pearson's dispersion (Wedderburn, 1974)."""
    estimates = replace(estimates, freedom=float(fit.df_residual))
    if not fit.is_overdispersed:
        return estimates
    dispersion = fit.residuals.pearson / fit.df_residual / fit.mean_weight
    notice = (
        "The target varies more than its family allows, so the standard errors are scaled by "
        f"Pearson's dispersion, which is {dispersion:.3g}."
    )
    return replace(estimates, notices=(Notice(notice),))


def _as_classic(estimates: Estimates, fit: Fitted) -> Estimates:
    residuals = fit.residuals
    if fit.weights.uneven and fit.problem.family.quadratic:
        notice = "The standard errors are those of weighted least squares."
        estimates = replace(estimates, notices=(Notice(notice),))
    if fit.is_overdispersed:
        dispersion = residuals.pearson / fit.df_residual / fit.mean_weight
        warning = (
            "The target varies more than its family allows. The Pearson dispersion is "
            f"{dispersion:.3g} where it should be 1. With each row "
            f"weighted by its part in the fit it is {residuals.excess:.3g}, so the classic "
            f"standard errors are about {residuals.excess**0.5:.2g} times too small, and the "
            "p-values too low. Leave cov_type unset, or use 'HC1' (--cov-type HC1)."
        )
        return replace(estimates, warnings=(Notice(warning, is_warning=True),))
    if estimates.noise is None:
        return estimates
    noise = replace(estimates.noise, covariance=estimates.checked_covariance())  # One copy will do.
    return replace(estimates, noise=noise)


def _classic_curvature(fit: Fitted, is_quasi: bool) -> tuple[Curvature | None, float]:
    """Return the curvature of classic errors, and the scale by which its inverse is multiplied.

    A loss that is no likelihood takes the noise as alike on all rows. The covariance is then
    `k² E[slope²] / E[curvature]² (XᵀX)⁻¹`, where `k` is Huber's (1973) correction for few rows.
    """
    family = fit.problem.family
    if not family.is_likelihood and family.link == "identity":
        squares, mean, second = _slope_moments(fit)
        share = fit.used / fit.residuals.count
        correction = 1.0 if family.kink else 1 + share * (second / mean**2 - 1)
        scale = correction**2 * squares / mean * fit.problem.design.weight / fit.df_residual
        return curvature_at(fit.solution, constant=mean), scale
    curvature = curvature_at(fit.solution, expected=not family.canonical)
    if family.has_dispersion or is_quasi:
        return curvature, fit.residuals.pearson / fit.df_residual
    return curvature, fit.mean_weight


def _slope_moments(fit: Fitted) -> Arrays:
    """Return the weighted means of the squared slope, of the curvature, and of its square."""
    problem, design, family = fit.problem, fit.problem.design, fit.problem.family

    def step(block: Block) -> Arrays:
        eta = problem.single_eta(block, fit.solution.coef)
        curvatures = family.curvature(block.target, eta)
        terms = steepness(family, family.slope(block.target, eta)) ** 2, curvatures, curvatures**2
        return tuple(np.dot(block.weight, term) / design.weight for term in terms)

    return design.source.fold(step)
