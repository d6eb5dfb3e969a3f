"""The layer that computes any term from the term's own TensorFlow operations."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfregress.layers.affine import Affine
from tfregress.terms.saving import describe, restore
from tfregress.terms.term import Term


@keras.saving.register_keras_serializable("tfregress")
class TermEffect(Affine):
    """Fills any NaN, and multiplies a term's scaled `tensor_values` by a kernel.

    Args:
        term: A learnt term. It is saved with the layer.
        fill: What stands in for a missing number in each of the term's numeric columns.
        kwargs: Those of `Affine`.

    Input: the term's numbers or its level numbers, each `(batch, columns)`, or the pair of them.
    Output shape: `(batch, units)`.
    """

    def __init__(self, term: Term, fill: np.ndarray, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.term = term
        self._fill = np.asarray(fill, np.float64)
        self.build(None)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            super().build((0, self.term.size))
        self.input_spec = None

    def call(self, inputs: Any) -> tf.Tensor:
        effect = self._within(*self._columns(inputs))
        return effect + self.beyond(inputs) if self.term.goes_on else effect

    def beyond(self, inputs: Any) -> tf.Tensor:
        """Return the part of the output that a term which `goes_on` adds past its training rows.

        It was chosen after the fit, and further training does not change it.

        Args:
            inputs: Those of the layer.
        """
        return self.term.tensor_beyond(*self._columns(inputs))

    def _columns(self, inputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
        term = self.term
        given = tf.nest.flatten(inputs)
        nothing = given[0][:, :0]
        numbers = tf.cast(given[0] if len(term.numbers) else nothing, tf.float64)
        codes = tf.cast(given[-1] if len(term.categories) else nothing, tf.int32)
        if not term.sees_gaps:
            numbers = tf.where(tf.math.is_nan(numbers), self._fill, numbers)
        for valid, problem in term.tensor_checks(numbers):
            numbers = checked(numbers, valid, problem)
        return numbers, codes

    def _within(self, numbers: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        term = self.term
        values = term.tensor_values(numbers, codes)
        scaling = term.scaling_or_identity
        if not isinstance(values, tuple):
            return super().call((values - scaling.center) / scaling.scale)
        positions, cells = values
        slopes = tf.transpose(self.kernel / scaling.scale)
        chosen = tf.gather(term.tensor_slopes(slopes), positions)
        effect = tf.reduce_sum(chosen * cells[:, :, None], axis=1)
        effect -= tf.matmul(scaling.center[None], slopes)
        return effect if self.bias is None else effect + self.bias

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return None, self.units

    def get_config(self) -> dict[str, Any]:
        description, arrays = describe(self.term)
        listed = {name: [array.tolist(), array.dtype.name] for name, array in arrays.items()}
        saved = {"term": description, "arrays": listed, "fill": self._fill.tolist()}
        return {**super().get_config(), **saved}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        arrays = {name: np.array(*listed) for name, listed in config.pop("arrays").items()}
        return cls(restore(config.pop("term"), arrays), **config)


def checked(values: tf.Tensor, valid: tf.Tensor, message: str | tf.Tensor) -> tf.Tensor:
    """Return `values` unchanged, after a check that stays in the graph and so in a SavedModel.

    Args:
        values: Any tensor.
        valid: Booleans. Unless all are true, the computation fails.
        message: What that failure says.
    """
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(valid), [message])]):
        return tf.identity(values)
