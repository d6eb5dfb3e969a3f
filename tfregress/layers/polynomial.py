"""The layer that multiplies columns together."""

from typing import Any

import keras
import tensorflow as tf

from tfregress.terms.monomials import Monomials


@keras.saving.register_keras_serializable("tfregress")
class Polynomial(keras.layers.Layer):
    """Gives every product of `min_degree` to `degree` columns: `a, b, a², ab, b²` for degree 2.

    Input shape: `(batch, columns)`. Output shape: `(batch, terms)`.
    """

    def __init__(
        self, degree: int, min_degree: int = 1, dtype: Any = "float64", **kwargs: Any
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        self.degree, self.min_degree = degree, min_degree

    def build(self, input_shape: tuple[int, ...]) -> None:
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
