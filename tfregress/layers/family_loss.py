"""A family's loss, for Keras."""

from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import DataError, listing
from tfregress.families import Family, family_from_json
from tfregress.layers.term_effect import checked
from tfregress.rows.schema import Schema


@keras.saving.register_keras_serializable("tfregress")
class FamilyLoss(keras.Loss):
    """The weighted mean loss that an exact fit lowers, of the target and the linear predictor.

    For least squares that is half of Keras's `"mse"`. A classifier's target holds its labels or,
    if those are text, their positions among the classes.

    Args:
        family: The fitted family.
        schema: It gives the target's name, and any classes and threshold.
    """

    def __init__(self, family: Family, schema: Schema) -> None:
        super().__init__("family_loss", reduction="mean_with_sample_weight", dtype="float64")
        self.family = family
        self.schema = replace(schema, columns=(), levels={}, exposure=None, offset=None)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        target = y_true if tf.is_tensor(y_true) else tf.constant(np.asarray(y_true))
        eta = tf.convert_to_tensor(y_pred)
        if eta.shape.rank == 1:
            eta = eta[:, None]
        if target.shape[1:] not in ([], [1]) or eta.shape[1:] != [self.family.outputs]:
            raise DataError(
                f"This loss takes one target and {self.family.outputs} output(s) for each row, "
                f"and not the shapes {target.shape} and {eta.shape}."
            )
        target = tf.reshape(target, [-1])
        if self.schema.labels:
            target = self._positions(target)
        return super().__call__(target, eta, sample_weight)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        target = tf.cast(y_true, tf.int32) if self.schema.labels else y_true
        return self.family.loss(target, self.family.eta(y_pred))

    def _positions(self, target: tf.Tensor) -> tf.Tensor:
        labels = self.schema.labels
        if target.dtype == tf.string:
            matches = target[:, None] == tf.constant(list(map(str, labels)))
        else:
            numbers = range(len(labels)) if isinstance(labels[0], str) else labels
            # Keras may have rounded the target to float32.
            dtype = target.dtype if target.dtype.is_floating else tf.float64
            known = tf.constant(list(map(float, numbers)), dtype)
            matches = tf.cast(target, dtype)[:, None] == known
        problem = f"y has a label that is not among the classes, {listing(labels)}."
        positions = tf.cast(tf.argmax(tf.cast(matches, tf.int32), axis=1), tf.float64)
        return checked(positions, tf.reduce_any(matches, axis=1), problem)

    def get_config(self) -> dict[str, Any]:
        return {"family": self.family.to_json(), "schema": self.schema.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        family = family_from_json(config["family"])
        return cls(family, Schema.from_json(config["schema"]))
