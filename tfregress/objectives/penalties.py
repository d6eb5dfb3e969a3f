"""Penalties on the coefficients."""

from dataclasses import asdict, dataclass
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfregress")
@dataclass(frozen=True)
class ElasticNet(keras.regularizers.Regularizer):
    """`alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) / 2 * |w|²)`: ridge by default, lasso at 1.

    Unlike Keras's own regularizers, it does not round its strength to float32.
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)

    def __call__(self, kernel: tf.Tensor) -> tf.Tensor:
        """Keras `fit` can add up losses only in its default type. The gradient is not rounded."""
        return tf.cast(self.of(kernel), keras.config.floatx())

    def of(self, kernel: tf.Tensor) -> tf.Tensor:
        """Return the penalty in the kernel's own precision."""
        penalty = self.l2 / 2 * tf.reduce_sum(tf.square(kernel))
        return penalty + self.l1 * tf.reduce_sum(tf.abs(kernel)) if self.l1 else penalty

    def get_config(self) -> dict[str, Any]:
        return asdict(self)
