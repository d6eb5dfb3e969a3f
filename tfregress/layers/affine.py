"""The layer that holds the coefficients."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import check_counts


@keras.saving.register_keras_serializable("tfregress")
class Affine(keras.layers.Layer):
    """Computes `inputs @ kernel.T + bias`.

    It is Keras's `Dense` without an activation, in float64. The kernel is `(units, inputs)`, as
    scikit-learn's `coef_` is. With few units, XLA multiplies faster this way round.

    Args:
        units: The number of outputs.
        use_bias: Whether there is a bias.
        kernel_initializer: The kernel's start. `"zeros"` suits a model of one layer, but stacked
            layers that start at zero stay there.
        bias_initializer: The bias's start.
        kernel_regularizer: A penalty on the kernel, such as `ElasticNet`.
        dtype: The type of the weights and of the arithmetic.

    Input shape: `(batch, ..., inputs)`. Output shape: `(batch, ..., units)`.
    """

    def __init__(
        self,
        units: int = 1,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        dtype: Any = "float64",
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        check_counts(units=units)
        self.units = units
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.input_spec = keras.InputSpec(min_ndim=2)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: input_shape[-1]})
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.units, input_shape[-1]),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(
                name="bias", shape=(self.units,), initializer=self.bias_initializer
            )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        product = tf.matmul(tf.cast(inputs, self.compute_dtype), self.kernel, transpose_b=True)
        return product if self.bias is None else product + self.bias

    @property
    def coef(self) -> np.ndarray:
        """The kernel as `[inputs, units]`."""
        return self.kernel.numpy().T

    def assign(self, coef: np.ndarray) -> None:
        """Set the kernel.

        Args:
            coef: An array of shape `[inputs, units]`.
        """
        self.kernel.assign(coef.T)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return *input_shape[:-1], self.units

    def load_own_variables(self, store: Any) -> None:
        """Run folders of format 1 hold a bias of zeros for a layer without one. Pass over it."""
        for position, weight in enumerate(self.weights):
            weight.assign(store[str(position)])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
