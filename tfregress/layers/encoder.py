"""The layer that reads a table's raw columns."""

import json
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfregress.layers.term_effect import checked
from tfregress.layers.text_ops import LevelLookup, iso_days
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind, code_values


@keras.saving.register_keras_serializable("tfregress")
class Encoder(keras.layers.Layer):
    """Turns raw columns into what the terms take, by the rules of the file reader.

    Args:
        schema: The columns, with their levels and their codes for a missing value.
        spelling: How the training file wrote its numbers and dates. An export passes it on.

    Input: a dict by column name, of float64 numbers or of text for categories and dates. Each
    column is `(batch,)` or `(batch, 1)`. A schema without names takes one matrix instead.

    Output: a dict. `numbers` is `(batch, columns)`, with dates in days and NaN for a gap. If there
    are categories, `codes` has each level's position, or -1 for an unknown one. If there is an
    exposure or an offset, `offset` is what they add to the linear predictor, `(batch, 1)`.
    """

    def __init__(
        self, schema: Schema, spelling: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**{"name": "raw_columns", "dtype": "float64", **kwargs})
        self.schema = schema
        self.spelling = dict(spelling or {})
        self.lookup = LevelLookup(schema) if schema.levels else None
        self.supports_jit = False  # XLA has no text, and would drop the checks.
        self.built = True

    def call(self, inputs: Any) -> dict[str, tf.Tensor]:
        schema = self.schema
        if not schema.named:
            return {"numbers": self._blank_codes(inputs, Kind.NUMBER)}
        numbers = []
        texts = []
        for column in schema.columns:
            cells = _flat(inputs[column.name])
            if column.kind == Kind.CATEGORY:
                texts.append(cells)
                continue
            if column.kind == Kind.DATE:
                name = schema.input_names[column.name]
                cells = iso_days(cells, name, schema.missing, schema.day_first.get(column.name))
            numbers.append(self._blank_codes(cells, column.kind))
        if numbers:
            encoded = {"numbers": tf.stack(numbers, axis=1)}
        else:
            encoded = {"numbers": tf.zeros([tf.size(texts[0]), 0], tf.float64)}
        if self.lookup is not None:
            encoded["codes"] = self.lookup(tf.stack(texts, axis=1))
        if schema.offset_columns:
            offsets = [self._offset(inputs, column.name) for column in schema.offset_columns]
            encoded["offset"] = tf.add_n(offsets)[:, None]
        return encoded

    def _blank_codes(self, numbers: tf.Tensor, kind: Kind) -> tf.Tensor:
        """Turn the user's codes for a missing value into NaN."""
        for code in code_values(self.schema.missing, kind):
            numbers = tf.where(numbers == code, tf.constant(np.nan, tf.float64), numbers)
        return numbers

    def _offset(self, inputs: Mapping[str, tf.Tensor], column: str) -> tf.Tensor:
        """Return an offset, or the log of an exposure. Neither has a value to fill a gap with."""
        cells = self._blank_codes(_flat(inputs[column]), Kind.NUMBER)
        is_exposure = column == self.schema.exposure
        offset = tf.math.log(cells) if is_exposure else cells
        valid = tf.math.is_finite(offset)
        wanted = "a number above 0" if is_exposure else "a number"
        problem = f"Input {self.schema.input_names[column]} must be {wanted}, but is not in row "
        row = tf.argmin(tf.concat([tf.cast(valid, tf.int32), [1]], axis=0))
        return checked(offset, valid, tf.strings.join([problem, tf.strings.as_string(row), "."]))

    def compute_output_spec(self, inputs: Any) -> dict[str, keras.KerasTensor]:
        schema = self.schema
        spec = {"numbers": keras.KerasTensor((None, len(schema.number_names)), "float64")}
        if schema.levels:
            spec["codes"] = keras.KerasTensor((None, len(schema.levels)), "int64")
        if schema.offset_columns:
            spec["offset"] = keras.KerasTensor((None, 1), "float64")
        return spec

    def get_config(self) -> dict[str, Any]:
        # As text, so that Keras takes no column's name for a key of its own.
        saved = json.dumps({"schema": self.schema.to_json(), "spelling": self.spelling})
        return {"name": self.name, "table": saved}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        saved = json.loads(config["table"])
        return cls(Schema.from_json(saved["schema"]), saved["spelling"], name=config["name"])


def linear_predictor(
    terms: keras.Model, encoded: Mapping[str, tf.Tensor], floor: float = -np.inf
) -> tf.Tensor:
    """Apply a `LinearModel` to an `Encoder`'s output. Any offset comes next, and the floor last."""
    rows = (encoded["numbers"], encoded["codes"]) if "codes" in encoded else encoded["numbers"]
    eta = terms(rows)
    if "offset" in encoded:
        eta += encoded["offset"]
    return tf.maximum(eta, tf.constant(floor, eta.dtype)) if floor > -np.inf else eta


def _flat(column: tf.Tensor) -> tf.Tensor:
    return column if column.shape.rank == 1 else tf.squeeze(column, axis=1)
