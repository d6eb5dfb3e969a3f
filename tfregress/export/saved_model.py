"""The SavedModel: raw columns in, answers out, with all the preprocessing inside."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfregress.export.dates import iso_days
from tfregress.model import LinearModel
from tfregress.tables.columns import Kind
from tfregress.tables.schema import Schema


def write_saved_model(model: LinearModel, schema: Schema, folder: Path) -> None:
    lookups = {name: _lookup(levels) for name, levels in schema.levels.items()}

    def serve(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if not schema.named:
            return _answers(model(inputs["features"]), schema)
        numbers, codes = [], []
        for column in schema.columns:
            cells = inputs[name := schema.input_names[column.name]]
            if column.kind == Kind.CATEGORY:
                codes.append(lookups[column.name].lookup(cells))
            else:
                numbers.append(iso_days(cells, name) if column.kind == Kind.DATE else cells)
        if numbers:
            matrix = tf.stack(numbers, axis=1)
        else:
            matrix = tf.zeros([tf.size(codes[0]), 0], tf.float64)
        return _answers(model((matrix, tf.stack(codes, axis=1)) if codes else matrix), schema)

    archive = keras.export.ExportArchive()
    for part in (model, *lookups.values()):
        archive.track(part)
    function = tf.function(serve, input_signature=[_signature(schema)], autograph=False)
    archive.add_endpoint("serving_default", function)
    archive.write_out(str(folder), verbose=False)


def _signature(schema: Schema) -> dict[str, tf.TensorSpec]:
    if not schema.named:
        return {"features": tf.TensorSpec([None, len(schema.columns)], tf.float64, "features")}
    return {
        name: tf.TensorSpec([None], tf.float64 if column.kind == Kind.NUMBER else tf.string, name)
        for column, name in zip(schema.columns, schema.input_names.values(), strict=True)
    }


def _lookup(levels: tuple[str, ...]) -> tf.lookup.StaticHashTable:
    """Unlike `StringLookup`, a plain table reserves no text, so any text can be a level."""
    pairs = tf.lookup.KeyValueTensorInitializer(list(levels), np.arange(len(levels)))
    return tf.lookup.StaticHashTable(pairs, default_value=-1)


def _answers(logits: tf.Tensor, schema: Schema) -> dict[str, tf.Tensor]:
    if schema.classes is None:
        return {"prediction": logits[:, 0]}
    if schema.outputs == 1:
        logits = tf.pad(logits, [[0, 0], [1, 0]])
    classes = tf.constant(schema.classes)
    return {
        "prediction": tf.gather(classes, tf.argmax(logits, axis=1)),
        "probabilities": tf.nn.softmax(logits),
        # TensorFlow Serving's row form refuses an output that has no batch axis.
        "classes": tf.tile(classes[None], [tf.shape(logits)[0], 1]),
    }
