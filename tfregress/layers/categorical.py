"""The layer that gives each level of a category an effect."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import check_counts


@keras.saving.register_keras_serializable("tfregress")
class Categorical(keras.layers.Layer):
    """Adds up the effects of each row's levels: one-hot columns times a kernel, without the zeros.

    Inputs are the levels' positions, as `StringLookup` gives them less one. A position outside a
    column's levels is one that training did not have, and gets the column's average effect.

    Args:
        shares: For each column, how common each level is. These weigh the average.
        units: The number of outputs.
        kernel_regularizer: A penalty on the effects, such as `ElasticNet`.
        kernel_initializer: The effects' start.
        dtype: The type of the weights and of the arithmetic.
        use_bias: Whether a bias is added.

    Input shape: `(batch, columns)` integers. Output shape: `(batch, units)`.
    """

    def __init__(
        self,
        shares: Sequence[Sequence[float] | np.ndarray],
        units: int = 1,
        kernel_regularizer: Any = None,
        kernel_initializer: Any = "glorot_uniform",
        dtype: Any = "float64",
        use_bias: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        check_counts(units=units)
        self.units = units
        self.use_bias = use_bias
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.input_spec = keras.InputSpec(ndim=2, axes={1: len(shares)})
        self._sizes = np.array([len(column) for column in shares])
        self._shares = np.concatenate([np.divide(column, np.sum(column)) for column in shares])

    @property
    def shares(self) -> tuple[np.ndarray, ...]:
        return tuple(np.split(self._shares, np.cumsum(self._sizes)[:-1]))

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(len(self._shares), self.units),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        columns = np.arange(len(self._sizes))
        levels = len(self._shares)
        weighted = self.kernel * self._shares[:, None].astype(self.compute_dtype)
        averages = tf.math.unsorted_segment_sum(weighted, columns.repeat(self._sizes), len(columns))
        codes = tf.cast(inputs, tf.int64)
        unseen = (codes < 0) | (codes >= self._sizes)
        rows = tf.where(unseen, levels + columns, codes + np.cumsum(self._sizes) - self._sizes)
        effects = tf.reduce_sum(tf.gather(tf.concat([self.kernel, averages], 0), rows), axis=1)
        return effects if self.bias is None else effects + self.bias

    @property
    def coef(self) -> np.ndarray:
        return self.kernel.numpy()

    def assign(self, coef: np.ndarray) -> None:
        """Set the kernel.

        Args:
            coef: An array of shape `[levels, units]`, with the levels of all columns in order.
        """
        self.kernel.assign(coef)

    @property
    def training_constants(self) -> list[int]:
        """What a traced training step depends on. Only unseen levels use the shares."""
        return self._sizes.tolist()

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "shares": [column.tolist() for column in self.shares],
            "units": self.units,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
