"""Softmax regression."""

from dataclasses import dataclass

import numpy as np

from tfregress.families.arrays import Array, functions_for
from tfregress.families.distribution import Distribution


@dataclass(frozen=True)
class Multinomial(Distribution):
    """Classes numbered from 0, with probabilities `p = softmax(eta)`.

    The loss is the log loss, its slope `p - one_hot(target)` and its Hessian `diag(p) - p pᵀ`.
    The work is done with the classes on the first axis, where NumPy and XLA reduce fastest.

    Args:
        classes: How many classes there are.
    """

    classes: int

    name = "multinomial"
    link = "multinomial logit"

    @property
    def outputs(self) -> int:
        return self.classes

    def loss(self, target: Array, eta: Array) -> Array:
        functions = functions_for(eta)
        shifted = _shifted(eta)
        total = functions.sum(functions.exp(shifted))
        return functions.log(total) - functions.pick(shifted, target)

    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.loss_and_slope(target, eta)[1]

    def loss_and_slope(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = _shifted(eta)
        own = target.astype(np.intp) * len(eta) + np.arange(len(eta))
        own_logit = shifted.take(own)
        slopes = np.exp(shifted, out=shifted)
        slopes.ravel()[own] = 0
        others = slopes.sum(axis=0)
        slopes.ravel()[own] = -others  # Unlike p - 1, this keeps its digits.
        total = others + np.exp(own_logit)
        slopes *= 1 / total
        return np.log(total) - own_logit, slopes.T

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        chances = _softmax(eta)
        return (chances * _complements(chances)).T

    def start(self, mean: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(mean, 1e-300))
        return logs - logs[0]

    def log_likelihood(self, target: np.ndarray, eta: np.ndarray, dispersion: Array) -> np.ndarray:
        return -self.loss(target, eta)

    def coupling(self, eta: np.ndarray) -> np.ndarray:
        return _softmax(eta).T

    def curvature_root(self, target: np.ndarray, eta: np.ndarray, floor: float = 0) -> np.ndarray:
        """`B[k, j] = sqrt(p[k]) * ((k == j) - p[j])`, without the classes below `floor`."""
        chances = _softmax(eta)
        diagonal = np.arange(self.classes)
        chances[chances < floor] = 0
        chances /= chances.sum(axis=0)
        root = np.repeat(-chances.T[:, None], self.classes, axis=1)
        root[:, diagonal, diagonal] = _complements(chances).T
        return root * np.sqrt(chances.T)[:, :, None]


def _shifted(eta: Array) -> Array:
    """Return `[classes, rows]` logits, of which each row's largest is 0."""
    functions = functions_for(eta)
    by_class = functions.transpose(eta)
    return by_class - functions.max(by_class)


def _softmax(eta: np.ndarray) -> np.ndarray:
    shifted = _shifted(eta)
    chances = np.exp(shifted, out=shifted)
    chances *= 1 / chances.sum(axis=0)
    return chances


def _complements(chances: np.ndarray) -> np.ndarray:
    """Return `1 - p`. For a class that is nearly certain, that is the sum of the others."""
    certain = chances > 0.9
    return np.where(certain, np.sum(chances * ~certain, axis=0), 1 - chances)
