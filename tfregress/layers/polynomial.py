"""The layer that multiplies columns together."""

from typing import Any

import keras
import tensorflow as tf

from tfregress.errors import check_counts
from tfregress.terms.poly import Monomials


@keras.saving.register_keras_serializable("tfregress")
class Polynomial(keras.layers.Layer):
    """Gives every product of `min_degree` to `degree` columns: `a, b, a², ab, b²` for degree 2.

    Args:
        degree: The highest power, at most 50.
        min_degree: The lowest power. `Polynomial(2, min_degree=2)` of one column is its square.
        dtype: The type of the arithmetic.

    Input shape: `(batch, columns)`. Output shape: `(batch, terms)`.
    """

    def __init__(
        self, degree: int, min_degree: int = 1, dtype: Any = "float64", **kwargs: Any
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        check_counts(degree=degree, min_degree=min_degree)
        self.degree = degree
        self.min_degree = min_degree
        self.input_spec = keras.InputSpec(ndim=2)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.input_spec = keras.InputSpec(ndim=2, axes={1: input_shape[1]})
        self.monomials = Monomials(input_shape[-1], self.degree, self.min_degree)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        padded = tf.pad(tf.cast(inputs, self.compute_dtype), [[0, 0], [0, 1]], constant_values=1)
        terms, *factors = (tf.gather(padded, factor, axis=1) for factor in self.monomials.factors)
        for factor in factors:
            terms *= factor
        return terms

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], Monomials(input_shape[-1], self.degree, self.min_degree).count

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "degree": self.degree, "min_degree": self.min_degree}
