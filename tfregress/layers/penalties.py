"""The penalty on a layer's kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfregress")
@dataclass(frozen=True)
class ElasticNet(keras.regularizers.Regularizer):
    """`alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) / 2 * |w|²)`: ridge by default, lasso at 1.

    Unlike Keras's own regularizers, it does not round its strength to float32.

    Args:
        alpha: The strength.
        l1_ratio: The lasso's share of it.
        scales: If given, `w` is the kernel times these, with one for each input of an `Affine`.
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0
    scales: Sequence[float] | None = None

    def __call__(self, kernel: tf.Tensor) -> tf.Tensor:
        if self.scales is not None:
            kernel = kernel * tf.constant(self.scales, kernel.dtype)
        penalty = (1 - self.l1_ratio) / 2 * tf.reduce_sum(tf.square(kernel))
        if self.l1_ratio:
            penalty += self.l1_ratio * tf.reduce_sum(tf.abs(kernel))
        # Keras `fit` can add up losses only in its default type. The gradient is not rounded.
        return tf.cast(self.alpha * penalty, keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
