"""Logistic regression."""

from dataclasses import dataclass

import numpy as np

from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import Distribution


@dataclass(frozen=True)
class Binomial(Distribution):
    """Classes 0 and 1, where class 1 has probability `p = 1 / (1 + exp(-eta))`.

    The loss is the log loss, its slope `p - target` and its curvature `p * (1 - p)`. None is
    computed from `1 - p`, which has no digits left when `p` is near 1.
    """

    name = "binomial"
    link = "logit"

    def loss(self, target: Array, eta: Array) -> Array:
        functions = functions_for(eta)
        against = 1 - 2 * functions.cast(target, eta.dtype)
        return functions.softplus(against * eta)

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        against = 1.0 - 2 * target
        with np.errstate(over="ignore"):
            return against / (1 + np.exp(-against * eta))

    def loss_and_slope(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both follow from the odds against the row's own class."""
        against = 1.0 - 2.0 * target
        log_odds = against * eta
        odds = np.exp(log_odds.clip(-np.inf, 700))
        losses = np.maximum(np.log1p(odds), log_odds, out=log_odds)
        against *= odds
        odds += 1
        return losses, np.divide(against, odds, out=against)

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.diff(np.log(np.maximum(mean, 1e-300)))

    def log_likelihood(self, target: np.ndarray, eta: np.ndarray, dispersion: Array) -> np.ndarray:
        return -self.loss(target, eta)
