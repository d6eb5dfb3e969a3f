"""The SavedModel: raw columns in, answers out, with all the preprocessing inside."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tfregress.export.text_ops import LevelLookup, iso_days
from tfregress.families import Family
from tfregress.layers import checked
from tfregress.model import LinearModel
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind, code_values


def write_saved_model(
    model: LinearModel, schema: Schema, family: Family, folder: Path, floor: float = -np.inf
) -> None:
    lookup = LevelLookup(schema) if schema.levels else None

    def serve(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if not schema.named:
            matrix = _blank_codes(inputs["features"], schema, Kind.NUMBER)
            return _answers(model(matrix), schema, family)
        numbers = []
        texts = []
        for column in schema.columns:
            name = schema.input_names[column.name]
            cells = inputs[name]
            if column.kind == Kind.CATEGORY:
                texts.append(cells)
                continue
            if column.kind == Kind.DATE:
                cells = iso_days(cells, name, schema.missing, schema.day_first.get(column.name))
            numbers.append(_blank_codes(cells, schema, column.kind))
        if numbers:
            matrix = tf.stack(numbers, axis=1)
        else:
            matrix = tf.zeros([tf.size(texts[0]), 0], tf.float64)
        rows = matrix if lookup is None else (matrix, lookup(tf.stack(texts, axis=1)))
        eta = model(rows)
        for column in schema.offset_columns:
            eta += _offset(inputs, column.name, schema)[:, None]
        if floor > -np.inf:
            eta = tf.maximum(eta, tf.constant(floor, eta.dtype))
        return _answers(eta, schema, family)

    # Keras's `ExportArchive` would trace the model three times, and tracing is most of an export.
    traced = tf.function(serve, autograph=False).get_concrete_function(_signature(schema))
    root = tf.train.Checkpoint()
    root.serving_default = traced
    root.lookup = lookup
    root.variables = list(traced.variables)
    root.trainable_variables = list(traced.trainable_variables)
    tf.saved_model.save(root, str(folder), signatures={"serving_default": traced})


def _signature(schema: Schema) -> dict[str, tf.TensorSpec]:
    if not schema.named:
        return {"features": tf.TensorSpec([None, len(schema.columns)], tf.float64, "features")}
    return {
        name: tf.TensorSpec([None], tf.float64 if column.kind == Kind.NUMBER else tf.string, name)
        for column, name in zip(schema.inputs, schema.input_names.values(), strict=True)
    }


def _blank_codes(numbers: tf.Tensor, schema: Schema, kind: Kind) -> tf.Tensor:
    """Turn the user's codes for a missing value into NaN."""
    for code in code_values(schema.missing, kind):
        numbers = tf.where(numbers == code, tf.constant(np.nan, tf.float64), numbers)
    return numbers


def _offset(inputs: dict[str, tf.Tensor], column: str, schema: Schema) -> tf.Tensor:
    """Return an offset, or the log of an exposure. Neither has a value to fill a gap with."""
    name = schema.input_names[column]
    cells = _blank_codes(inputs[name], schema, Kind.NUMBER)
    is_exposure = column == schema.exposure
    offset = tf.math.log(cells) if is_exposure else cells
    valid = tf.math.is_finite(offset)
    wanted = "a number above 0" if is_exposure else "a number"
    problem = f"Input {name} must be {wanted}, but is not in row "
    row = tf.argmin(tf.concat([tf.cast(valid, tf.int32), [1]], axis=0))
    return checked(offset, valid, tf.strings.join([problem, tf.strings.as_string(row), "."]))


def _answers(eta: tf.Tensor, schema: Schema, family: Family) -> dict[str, tf.Tensor]:
    if schema.classes is None:
        return {"prediction": family.mean(eta[:, 0])}
    if schema.outputs == 1:
        second = tf.greater_equal if schema.positive_is_first else tf.greater
        chosen = tf.cast(second(eta[:, 0], tf.constant(schema.boundary, eta.dtype)), tf.int64)
        eta = tf.pad(eta, [[0, 0], [1, 0]])
    else:
        chosen = tf.argmax(eta, axis=1)
    classes = tf.constant(schema.classes)
    return {
        "prediction": tf.gather(classes, chosen),
        "probabilities": tf.nn.softmax(eta),
        # TensorFlow Serving's row form refuses an output that has no batch axis.
        "classes": tf.tile(classes[None], [tf.shape(eta)[0], 1]),
    }
