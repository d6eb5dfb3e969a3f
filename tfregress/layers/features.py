"""The layer that makes a table's raw columns fit for a `Dense` layer."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfregress.layers.encoder import Encoder
from tfregress.layers.raw_rows import as_tensors
from tfregress.layers.standardize import Standardize

#: A wild number counts as if it were this many deviations from the mean.
_FARTHEST = 5.0


@keras.saving.register_keras_serializable("tfregress")
class Features(keras.layers.Layer):
    """Gives standardised numbers and dates, indicators of gaps, and one indicator for each level.

    A gap gets the mean, and an unknown level has no indicator. Exposures and offsets are left out.

    Args:
        encoder: It reads the raw columns.
        gaps: The positions of the numeric columns that have an indicator of being missing.

    Input: that of the encoder. Output shape: `(batch, features)`, in Keras's default type.
    """

    def __init__(self, encoder: Encoder, gaps: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.encoder = encoder
        self.gaps = list(gaps)
        self.scale = Standardize(name="scale_columns")
        self.scale.build((None, len(encoder.schema.number_names)))
        self.built = True

    @classmethod
    def adapted(cls, encoder: Encoder, x: Any) -> Self:
        """Learn from some rows the means, the deviations, and which columns have gaps.

        Args:
            encoder: It reads the raw columns.
            x: Those columns.
        """
        numbers = encoder(as_tensors(x, encoder.schema))["numbers"].numpy()
        layer = cls(encoder, np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist())
        layer.scale.adapt(numbers)
        return layer

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        return super().__call__(as_tensors(inputs, self.encoder.schema), **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        encoded = self.encoder(inputs)
        numbers = encoded["numbers"]
        parts = [
            tf.clip_by_value(self.scale(numbers), -_FARTHEST, _FARTHEST),
            tf.math.is_nan(tf.gather(numbers, np.array(self.gaps, np.int32), axis=1)),
        ]
        for position, levels in enumerate(self.encoder.schema.levels.values()):
            parts.append(tf.one_hot(encoded["codes"][:, position], len(levels)))
        return tf.concat([tf.cast(part, self.compute_dtype) for part in parts], axis=1)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        schema = self.encoder.schema
        width = len(schema.number_names) + len(self.gaps) + sum(map(len, schema.levels.values()))
        return keras.KerasTensor((None, width), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "encoder": self.encoder.get_config(), "gaps": self.gaps}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(Encoder.from_config(config["encoder"]), config["gaps"], name=config["name"])
