"""The SavedModel: raw columns in, answers out, with all the preprocessing inside."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tfregress.families import Family
from tfregress.layers.encoder import Encoder, linear_predictor
from tfregress.model import LinearModel
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind


def write_saved_model(
    model: LinearModel, schema: Schema, family: Family, folder: Path, floor: float = -np.inf
) -> None:
    encoder = Encoder(schema)

    def serve(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if schema.named:
            columns = {column: inputs[name] for column, name in schema.input_names.items()}
        else:
            columns = inputs["features"]
        return answers(linear_predictor(model, encoder(columns), floor), schema, family)

    # Keras's `ExportArchive` would trace the model three times, and tracing is most of an export.
    traced = tf.function(serve, autograph=False).get_concrete_function(_signature(schema))
    root = tf.train.Checkpoint()
    root.serving_default = traced
    root.lookup = encoder.lookup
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


def answers(eta: tf.Tensor, schema: Schema, family: Family) -> dict[str, tf.Tensor]:
    """Turn `[rows, outputs]` linear predictors into a SavedModel's outputs."""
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
