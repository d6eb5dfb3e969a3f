"""The layer that gives each level of a category an effect."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable("tfregress")
class Categorical(keras.layers.Layer):
    """Adds up the effects of each row's levels: one-hot columns times a kernel, without the zeros.

    Inputs are the levels' positions, as `StringLookup` gives them less one. A negative position
    is a level that training did not have, and gets its column's average effect.

    Args:
        shares: For each column, how common each level is. These weigh the average.

    Input shape: `(batch, columns)` integers. Output shape: `(batch, units)`.
    """

    def __init__(
        self,
        shares: Sequence[Sequence[float] | np.ndarray],
        units: int = 1,
        kernel_regularizer: Any = None,
        dtype: Any = "float64",
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        self.units = units
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self._sizes = np.array([len(column) for column in shares])
        self._shares = np.concatenate([np.divide(column, np.sum(column)) for column in shares])

    @property
    def shares(self) -> tuple[np.ndarray, ...]:
        return tuple(np.split(self._shares, np.cumsum(self._sizes)[:-1]))

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(len(self._shares), self.units),
            initializer="zeros",
            regularizer=self.kernel_regularizer,
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        columns, levels = np.arange(len(self._sizes)), len(self._shares)
        weighted = self.kernel * self._shares[:, None].astype(self.compute_dtype)
        averages = tf.math.unsorted_segment_sum(weighted, columns.repeat(self._sizes), len(columns))
        codes = tf.cast(inputs, tf.int64)
        rows = tf.where(codes < 0, levels + columns, codes + np.cumsum(self._sizes) - self._sizes)
        return tf.reduce_sum(tf.gather(tf.concat([self.kernel, averages], 0), rows), axis=1)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "shares": [column.tolist() for column in self.shares],
            "units": self.units,
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
