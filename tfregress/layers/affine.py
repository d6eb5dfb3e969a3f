"""The layer that holds the coefficients."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfregress")
class Affine(keras.layers.Layer):
    """Computes `inputs @ kernel.T + bias`, starting from zero.

    The kernel is `(units, inputs)`, as scikit-learn's `coef_` is. With few units, XLA
    multiplies faster this way round than with the kernel of `Dense`.

    Input shape: `(batch, inputs)`. Output shape: `(batch, units)`.
    """

    def __init__(
        self,
        units: int = 1,
        use_bias: bool = True,
        kernel_initializer: Any = "zeros",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        dtype: Any = "float64",
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        self.units, self.use_bias = units, use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.units, input_shape[-1]),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        self.bias = self.add_weight(
            name="bias",
            shape=(self.units,),
            initializer=self.bias_initializer if self.use_bias else "zeros",
            trainable=self.use_bias,
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        terms = tf.cast(inputs, self.compute_dtype)
        return tf.matmul(terms, self.kernel, transpose_b=True) + self.bias

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
