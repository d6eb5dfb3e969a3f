"""Intervals for a new observation, which allow for both the noise and the coefficients' errors."""

import numpy as np
from scipy import special

from tfregress.errors import DataError, SettingError
from tfregress.families import Family
from tfregress.inference.estimates import Estimates, Noise, check_level
from tfregress.inference.spread import features_of
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, Rows
from tfregress.rows.source import Source

# Past this variance of `eta`, the delta method fails under a log link.
_MOST_VARIANCE = 2.0
# Below this, the square of a mean underflows.
_LOWEST_ETA = -300.0


def check_intervals(estimates: Estimates, family: Family, level: float) -> None:
    """Refuse a level, a family or a fit for which there is no interval."""
    check_level("level", level)
    if not family.has_intervals:
        raise SettingError(
            f"The {family.name} family gives no prediction interval, because it has no "
            "distribution of a numeric target. For a 90% interval that assumes none, fit the "
            "families 'quantile:0.05' and 'quantile:0.95'."
        )
    if estimates.noise is None:
        raise SettingError(
            "This model has no prediction intervals. They need an exact fit that has standard "
            "errors, or a penalised one with at most 1,024 coefficients that are not zero and two "
            "rows for each. A run folder of format 1 has none, so fit its model again."
        )


def prediction_interval(
    estimates: Estimates, predictor: Predictor, rows: Block, level: float
) -> np.ndarray:
    """Return `[rows, 2]` ends, from the fit's `Spread` or else from the family's distribution.

    A new target's variance around its prediction is `dispersion * V(mean) + Var(mean)`. By the
    delta method, that is the family's at the dispersion `dispersion + information * Var(eta)`.
    """
    basis, family, noise = predictor.basis, predictor.family, estimates.noise
    check_intervals(estimates, family, level)
    assert noise is not None

    def step(block: Block) -> np.ndarray:
        eta = predictor.block_eta(block)[:, 0]
        variance = noise.covariance.eta_variance(basis, block)
        unlearnt = unlearnt_variance(predictor, noise, block)
        exposure = np.exp(np.asarray(block.log_exposure)) if noise.rates else np.ones(len(block))
        with np.errstate(all="ignore"):
            rate, dispersion = eta - np.log(exposure), noise.dispersion / exposure
            if spread := noise.spread:
                leverage = variance * family.information(family.mean(rate), rate) / dispersion
                features = features_of(predictor, block, rate, exposure, spread.features)
                ends = spread.ends(level, block, features, leverage, unlearnt)
            else:
                ends = _ends(family, level, rate, variance + unlearnt, dispersion, noise.freedom)
            ends = np.maximum(ends * exposure[:, None], predictor.floor)
        if not np.isfinite(ends).all():
            raise DataError("A row is so far from the training rows that its interval overflows.")
        return ends

    blocks = Source.of_block(rows).cut_for(basis.made + len(noise.covariance.root) + 64)
    return np.concatenate([np.empty((0, 2)), *blocks.each(step)])


def _ends(
    family: Family,
    level: float,
    eta: np.ndarray,
    variance: np.ndarray,
    dispersion: np.ndarray,
    freedom: float,
) -> np.ndarray:
    def around(
        eta: np.ndarray, variance: np.ndarray | float, rows: Rows = slice(None)
    ) -> np.ndarray:
        raised = dispersion[rows] + family.information(family.mean(eta), eta) * variance
        return np.asarray(family.interval(level, eta, raised, freedom))

    if family.link == "identity":
        return around(eta, variance)
    # Where the delta method fails, each end is taken around that end of `eta`'s own interval.
    vague = variance > _MOST_VARIANCE
    floor = np.finfo(np.float64).eps
    margin = special.ndtri((1 + level) / 2) * np.sqrt(variance[vague])
    ends = around(np.maximum(eta, _LOWEST_ETA), np.where(vague, 0, variance) + floor)
    for side, end in enumerate([eta[vague] - margin, eta[vague] + margin]):
        ends[vague, side] = around(np.maximum(end, _LOWEST_ETA), floor, vague)[:, side]
    return ends


def unlearnt_variance(predictor: Predictor, noise: Noise, block: Block) -> np.ndarray:
    """A level that training did not have may differ from the average as much as those it had."""
    basis, variance = predictor.basis, np.zeros(len(block))
    if noise.prior is not None:
        variance += basis.unlearnt_variance(block, *noise.prior)
    for category, codes in zip(basis.levels, basis.level_codes(block), strict=True):
        unseen = (codes < 0) | (category.shares[codes] == 0)
        if unseen.any():
            effects = predictor.coef[category.span, 0]
            variance += unseen * (category.shares @ (effects - category.shares @ effects) ** 2)
    return variance
