"""Residuals that are standard normal if the model is right, whatever its family."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tfregress.families import Family
from tfregress.families.logged import Logged

# A chance is kept this far from 0 and 1, which is about seven standard deviations.
_LEAST_CHANCE = 1e-12


class Residuals(NamedTuple):
    """Each row's residual, in its own units and on the scale of a standard normal.

    Attributes:
        kind: `"plain"`, `"log"`, `"quantile"` or `"deviance"`.
    """

    kind: str
    values: np.ndarray
    standardised: np.ndarray


def residuals(
    family: Family,
    target: np.ndarray,
    eta: np.ndarray,
    weight: np.ndarray,
    dispersion: Any = None,
) -> Residuals:
    """Return the residuals that suit a family.

    Counts and amounts get randomised quantile residuals (Dunn and Smyth, 1996): `Φ⁻¹(u)`, with `u`
    drawn evenly between `P(Y < target)` and `P(Y <= target)`.

    Args:
        dispersion: One for all rows, or one for each. By default it is 1, or Pearson's estimate if
            the family has a dispersion.
    """
    if isinstance(family, Logged):
        return _scaled("log", np.log(target) - eta, weight)
    if family.link == "identity":
        return _scaled("plain", target - family.mean(eta), weight)
    if dispersion is None and family.has_dispersion:
        pearson = family.slope(target, eta) ** 2 / family.information(target, eta)
        dispersion = float(np.average(pearson, weights=weight))
    dispersion = dispersion if np.any(dispersion) else 1.0
    if (chances := family.cumulative(target, eta, dispersion)) is None:
        losses = family.numpy_loss(target, eta)
        perfect = np.fmin(family.numpy_loss(target, family.start(target + _LEAST_CHANCE)), losses)
        roots = np.sign(target - family.mean(eta)) * np.sqrt(2 * (losses - perfect))
        return _scaled("deviance", roots, weight)
    below, at_most = chances
    drawn = below + (at_most - below) * np.random.default_rng(0).random(len(target))
    normal = special.ndtri(np.clip(drawn, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    return Residuals("quantile", normal, normal)


def _scaled(kind: str, values: np.ndarray, weight: np.ndarray) -> Residuals:
    centred = values - np.average(values, weights=weight)
    deviation = np.sqrt(np.average(centred**2, weights=weight))
    return Residuals(kind, values, centred / (deviation or 1))
