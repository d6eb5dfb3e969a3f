"""Writing the run folder of any Keras model."""

import functools
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import pandas as pd
import tensorflow as tf

from tfregress.errors import TFRegressWarning
from tfregress.export.writer import export_version, library_versions
from tfregress.runs.manifest import write_json, write_manifest
from tfregress.solvers.history import write_history
from tfregress.tables.columns import Column, Kind
from tfregress.tables.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def export_network(
    model: keras.Model,
    x: Any,
    history: pd.DataFrame,
    record: dict[str, Any],
    parent: Path,
    figures: Mapping[str, "Figure"],
) -> Path:
    """Write a Keras model's next version under `parent`, and return its folder.

    Args:
        x: What the SavedModel takes: the data's `tf.TensorSpec`, or a dict or tuple of them.
    """
    write = functools.partial(_write, model, x, history, record | library_versions())
    return export_version(parent, write, figures)


def _write(
    model: keras.Model, x: Any, history: pd.DataFrame, record: dict[str, Any], folder: Path
) -> None:
    inputs = _describe(_with_the_models_types(model, x), "features")
    specs = {
        part["name"]: tf.TensorSpec(part["shape"], part["dtype"], part["name"]) for part in inputs
    }
    outputs: list[dict[str, Any]] = []

    def serve(given: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        output = model(
            keras.tree.pack_sequence_as(x, [given[name] for name in specs]), training=False
        )
        outputs[:] = _describe(output, "prediction")
        return {
            part["name"]: tensor
            for part, tensor in zip(outputs, keras.tree.flatten(output), strict=True)
        }

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default", tf.function(serve, input_signature=[specs], autograph=False)
    )
    archive.write_out(str(folder), verbose=False)
    _save_for_training(model, folder)

    layers = [
        {"name": layer.name, "type": type(layer).__name__, "weights": layer.count_params()}
        for layer in model.layers
        if layer.built and not isinstance(layer, keras.layers.InputLayer)
    ]
    about = {"type": type(model).__name__, "weights": model.count_params(), "layers": layers}
    write_json(folder / "network.json", about | {"inputs": inputs, "outputs": outputs})
    write_history(history, folder)
    write_manifest(folder, {"format": 2, **record})


def _with_the_models_types(model: keras.Model, x: Any) -> Any:
    """A model that declares a float input takes fractions, even if its data had none."""
    declared = keras.tree.flatten(
        getattr(model, "_inputs_struct", None) or getattr(model, "inputs", [])
    )
    specs = keras.tree.flatten(x)
    if len(declared) != len(specs):
        return x
    typed = [
        tf.TensorSpec(spec.shape, own.dtype if spec.dtype.is_numeric else spec.dtype)
        for spec, own in zip(specs, declared, strict=True)
    ]
    return keras.tree.pack_sequence_as(x, typed)


def _describe(tensors: Any, stem: str) -> list[dict[str, Any]]:
    """Name each tensor: by its key in a dict, by `stem` if it is alone, or else with a number."""
    found = keras.tree.flatten_with_path(tensors)
    labels = [
        "_".join(key if isinstance(key, str) else f"{stem}_{key + 1}" for key in path) or stem
        for path, _ in found
    ]
    names = Schema(tuple(Column(label, Kind.NUMBER) for label in labels)).input_names
    return [
        {
            "name": names[label],
            "path": list(path),
            "dtype": tensor.dtype.name,
            "shape": [None, *tensor.shape.as_list()[1:]],
        }
        for label, (path, tensor) in zip(labels, found, strict=True)
    ]


def _save_for_training(model: keras.Model, folder: Path) -> None:
    try:
        model.save(folder / "model.keras")
    except (NotImplementedError, TypeError) as error:
        (folder / "model.keras").unlink(missing_ok=True)
        model.save_weights(folder / "model.weights.h5")
        reason = " ".join(str(error).split())[:200]
        warnings.warn(
            "The SavedModel is whole, but Keras cannot write model.keras, so model.weights.h5 "
            f"holds the weights instead. Give your own layers a get_config method. {reason}",
            TFRegressWarning,
            stacklevel=2,
        )
