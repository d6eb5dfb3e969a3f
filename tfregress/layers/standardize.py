"""The layer that centres and scales columns."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfregress.errors import DataError
from tfregress.linalg.scaling import Moments, Scaling


@keras.saving.register_keras_serializable("tfregress")
class Standardize(keras.layers.Layer):
    """Maps each column to `(x - center) / scale`, after filling any NaN.

    The statistics come from `adapt` or `assign`. They are saved with the model and are not
    trained. Until they are set, the layer changes nothing.

    Args:
        invert: Map the other way, to `x * scale + center`. After a model that was trained on a
            standardised target, this gives answers in the target's own units.
        dtype: The type of the statistics and of the arithmetic.

    Input and output shape: `(batch, columns)`.
    """

    def __init__(self, dtype: Any = "float64", invert: bool = False, **kwargs: Any) -> None:
        super().__init__(dtype=dtype, **kwargs)
        self.invert = invert
        self.input_spec = keras.InputSpec(ndim=2)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.input_spec = keras.InputSpec(ndim=2, axes={1: input_shape[1]})
        shape = input_shape[-1:]
        self.center = self.add_weight(shape, "zeros", trainable=False, name="center")
        self.scale = self.add_weight(shape, "ones", trainable=False, name="scale")
        self.fill = self.add_weight(shape, "zeros", trainable=False, name="fill")

    def adapt(self, data: ArrayLike, ddof: int = 0) -> Self:
        """Learn the means and deviations of `(rows, columns)` data. A gap gets the mean.

        Args:
            data: The training rows.
            ddof: 0 divides the sum of squares by the rows, and 1 by one less.

        Returns:
            The layer itself.
        """
        rows = np.asarray(data)
        if rows.ndim != 2:
            raise DataError(f"adapt needs an array of shape (rows, columns), not {rows.shape}.")
        moments = Moments.of(rows, np.ones(len(rows)))
        return self.assign(moments.scaling(len(rows) - ddof))

    def assign(self, scaling: Scaling, fill: np.ndarray | None = None) -> Self:
        """Set the statistics, and return the layer.

        Args:
            scaling: Each column's centre and scale.
            fill: What stands in for a NaN in each column. The default is its centre.
        """
        if not self.built:
            self.build((None, len(scaling.scale)))
        self.center.assign(scaling.center)
        self.scale.assign(scaling.scale)
        self.fill.assign(scaling.center if fill is None else fill)
        return self

    @property
    def scaling(self) -> Scaling:
        return Scaling(*(np.asarray(weight, np.float64) for weight in (self.center, self.scale)))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        columns = tf.cast(inputs, self.compute_dtype)
        if self.invert:
            return columns * self.scale + self.center
        if inputs.dtype.is_floating:
            columns = tf.where(tf.math.is_nan(columns), self.fill, columns)
        return (columns - self.center) * tf.math.reciprocal(self.scale)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "invert": self.invert}
