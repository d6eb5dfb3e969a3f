"""What the solvers, the cross-validation and the statistics ask of a family."""

import abc
from typing import ClassVar

import numpy as np

from tfregress.families.arrays import Array


class Family(abc.ABC):
    """A loss of each row's target and its linear predictor `eta`, with the derivatives in `eta`.

    A target has shape `[rows]`. So has `eta`, unless the family has several outputs: then it is
    `[rows, outputs]`, and a constant added to all outputs changes nothing.

    Attributes:
        link: The name of the function that takes the mean to `eta`.
        quadratic: Whether the loss is `(eta - target)² / 2`, whose curvature is constant.
        has_dispersion: Whether the noise has a scale of its own, to be estimated from the fit.
        lowest_mean: A mean that `eta` reaches only at infinity.
    """

    link: ClassVar[str]
    quadratic: ClassVar[bool] = False
    has_dispersion: ClassVar[bool] = False
    lowest_mean: ClassVar[float] = -np.inf

    @property
    def outputs(self) -> int:
        return 1

    @abc.abstractmethod
    def loss(self, target: Array, eta: Array) -> Array:
        """Return `[rows]` losses, of NumPy arrays or of tensors.

        A loss is half the deviance: the negative log-likelihood, less that of a perfect fit.
        """

    @abc.abstractmethod
    def slope(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the loss's derivative in each `eta`."""

    @abc.abstractmethod
    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the loss's second derivative in each `eta`."""

    @abc.abstractmethod
    def start(self, mean: np.ndarray) -> np.ndarray:
        """Return the best constant `eta`, `[outputs]`, from the mean target or class shares."""

    def coupling(self, eta: np.ndarray) -> np.ndarray:
        """Return `c`, where `-c[:, a] * c[:, b]` is the second derivative in two outputs."""
        return np.zeros_like(eta)

    def curvature_root(self, target: np.ndarray, eta: np.ndarray, floor: float = 0) -> np.ndarray:
        """Return each row's `B`, `[rows, outputs, outputs]`, where `B.T @ B` is its Hessian.

        Args:
            floor: A curvature below this counts as zero.
        """
        curvature = self.curvature(target, eta)
        return np.sqrt(curvature * (curvature >= floor))[:, None, None]

    def dispersion(self, mean_loss: float) -> float:
        """Return the scale of the noise: the mean deviance, or 1 if the mean fixes the variance."""
        return 2 * mean_loss if self.has_dispersion else 1.0

    def eta(self, columns: np.ndarray) -> np.ndarray:
        """Give `[rows, outputs]` linear predictors the shape that the other methods take."""
        return columns if self.outputs > 1 else columns[:, 0]
