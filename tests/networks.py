"""Exporting Keras models without training them."""

import keras
import pandas as pd
import tensorflow as tf

from tfregress.export.network_writer import Examples, export_network

HISTORY = pd.DataFrame({"step": [5], "epoch": [1], "loss": [0.5]})


def export(model, x, parent, columns=(), target=None, spec=None, history=HISTORY, **settings):
    """Export a model as if it had been trained on `x`, or as a part of one if that is `None`."""
    batch = keras.tree.map_structure(lambda a: None if a is None else tf.constant(a), x)
    record = {
        "settings": {"epochs": 1, **settings},
        "stop": "ran all epochs",
        "metrics": {},
        "seconds": {"train": 0.1},
    }
    examples = Examples(spec, batch, tuple(columns), target)
    return export_network(model, examples, history, record, parent, {})


def dense(width, units=1, activation=None):
    keras.utils.set_random_seed(0)
    hidden = keras.layers.Dense(4, "relu")
    return keras.Sequential([keras.Input((width,)), hidden, keras.layers.Dense(units, activation)])


def shop():
    """A network of a number, an id, a flag and a text, with some rows for it."""
    keras.utils.set_random_seed(0)
    kinds = {"unit price": "float32", "user": "int32", "member": "bool", "region": "string"}
    price, user, member, region = inputs = [
        keras.Input((1,), dtype=dtype, name=name) for name, dtype in kinds.items()
    ]
    parts = [
        price,
        keras.layers.Flatten()(keras.layers.Embedding(5, 2)(user)),
        keras.ops.cast(member, "float32"),
        keras.ops.cast(
            keras.layers.StringLookup(vocabulary=["EU", "NA", " Asia"], output_mode="one_hot")(
                region
            ),
            "float32",
        ),
    ]
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Concatenate()(parts)))
    rows = pd.DataFrame(
        {
            "unit price": [1.5, 2.25, -3.0, 4.0],
            "user": [0, 4, 2, 1],
            "member": [True, False, True, False],
            "region": ["EU", "NA", " Asia", "Mars"],
        }
    )
    return model, rows


def by_name(rows):
    return {name: tf.constant(cells.tolist())[:, None] for name, cells in rows.items()}
