"""The penalty on a layer's kernel."""

from dataclasses import asdict, dataclass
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
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0

    def __call__(self, kernel: tf.Tensor) -> tf.Tensor:
        penalty = (1 - self.l1_ratio) / 2 * tf.reduce_sum(tf.square(kernel))
        if self.l1_ratio:
            penalty += self.l1_ratio * tf.reduce_sum(tf.abs(kernel))
        # Keras `fit` can add up losses only in its default type. The gradient is not rounded.
        return tf.cast(self.alpha * penalty, keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return asdict(self)
