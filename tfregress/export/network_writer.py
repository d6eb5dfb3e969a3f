"""Writing the run folder of any Keras model."""

import functools
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import pandas as pd
import tensorflow as tf

from tfregress.errors import SettingError, TFRegressError, TFRegressWarning
from tfregress.export.live_model import reason
from tfregress.export.network_check import check_export
from tfregress.export.network_inputs import Examples, Inputs, identifiers, label, served_type
from tfregress.export.saved_model import answers
from tfregress.export.writer import export_version, library_versions
from tfregress.layers.family_loss import FamilyLoss
from tfregress.layers.internals import layers_in
from tfregress.layers.raw_rows import as_inputs, encoder_of
from tfregress.runs.manifest import FORMAT, write_json, write_manifest
from tfregress.solvers.history import write_history
from tfregress.tables.columns import MAX_LEVELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Examples", "export_network"]


def export_network(
    model: keras.Model,
    examples: Examples,
    history: pd.DataFrame,
    record: dict[str, Any],
    parent: Path,
    figures: Mapping[str, "Figure"],
) -> Path:
    """Write a Keras model's next version under `parent`, and return its folder.

    Raises:
        SettingError: If the model has no `call`, or cannot take the examples.
        RunFolderError: If the SavedModel, once reloaded, does not answer as the model does.
    """
    write = functools.partial(_write, model, examples, history, record | library_versions())
    new_folders = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    try:
        return export_version(parent, write, figures)
    except TFRegressError:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise


def _write(
    model: keras.Model,
    examples: Examples,
    history: pd.DataFrame,
    record: dict[str, Any],
    folder: Path,
) -> None:
    encoder = encoder_of(model)
    if encoder is not None:
        columns = examples.columns if encoder.schema.named else tuple(encoder.schema.names)
        examples = replace(examples, batch=as_inputs(examples.batch, model), columns=columns)
    inputs = Inputs(model, examples)

    def named(output: Any) -> dict[str, tf.Tensor]:
        return _named(_answer(model, output))

    @tf.function(input_signature=[inputs.specs], autograph=False)
    def serve(given: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return named(model(inputs.nested(given), training=False))

    output = _answer(model, inputs.live(inputs.nested(inputs.tensors(inputs.rows))))
    try:
        traced = serve.get_concrete_function()
    except Exception as error:  # A user's layers may raise anything.
        shapes = ", ".join(str(spec.shape) for spec in inputs.specs.values())
        raise SettingError(
            f"{type(model).__name__} cannot be exported for inputs of shape {shapes}. For the "
            f"length of a free axis, use keras.ops.shape(x) and not x.shape. {reason(error)}"
        ) from error
    layout = {
        "inputs": inputs.to_json(examples.columns),
        "outputs": _describe_outputs(output, traced.structured_outputs),
    }
    archive = keras.export.ExportArchive()
    # Keras would trace a subclass once more, with numbers in the place of any raw text.
    for part in [model] if encoder is None else model.layers:
        if part.built:
            archive.track(part)
    # With a signature it is traced again in saving, which makes mirrored variables plain.
    archive.add_endpoint("serving_default", serve, [inputs.specs])
    archive.write_out(str(folder), verbose=False)
    check_export(folder, inputs, named, traced.graph)
    _save_for_training(model, folder)

    layers = [
        {"name": layer.name, "type": type(layer).__name__, "weights": layer.count_params()}
        for layer in model.layers
        if layer.built and not isinstance(layer, keras.layers.InputLayer)
    ]
    about = {"type": type(model).__name__, "weights": model.count_params(), "layers": layers}
    if all("columns" in part and part["shape"][0] is None for part in layout["inputs"]):
        levels = _levels(model)
        about["table"] = {
            "target": examples.target,
            "levels": sorted(levels),
            "looked_up": _looked_up(layout["inputs"], inputs, levels),
            "looks_for_gaps": _looks_for_gaps(traced.graph),
            **_from_exact_fit(model),
        }
    write_json(folder / "network.json", about | layout)
    write_history(history, folder)
    write_manifest(folder, {"format": FORMAT, **record})


def _answer(model: keras.Model, output: Any) -> Any:
    """A family's loss shows that the output is a linear predictor, so answer as a fit does."""
    loss = getattr(model, "loss", None)
    if not isinstance(loss, FamilyLoss):
        return output
    eta = tf.reshape(tf.cast(output, tf.float64), [-1, loss.family.outputs])
    found = answers(eta, loss.schema, loss.family)
    return found if loss.schema.labels else found["prediction"]


def _from_exact_fit(model: keras.Model) -> dict[str, Any]:
    """Describe the columns and the loss that a model has from `to_keras(raw=True)`."""
    about: dict[str, Any] = {}
    encoder = encoder_of(model)
    if encoder is not None:
        about |= {"schema": encoder.schema.to_json(), "spelling": encoder.spelling}
    if isinstance(getattr(model, "loss", None), FamilyLoss):
        about["loss"] = model.loss.get_config()
    return about


def _leaves(output: Any) -> dict[str, tuple[Any, Any]]:
    """Give each output's path and tensor, by its name in the SavedModel."""
    found = [
        (path, leaf) for path, leaf in keras.tree.flatten_with_path(output) if leaf is not None
    ]
    names = identifiers([label(path, "prediction") for path, _ in found])
    return dict(zip(names, found, strict=True))


def _named(output: Any) -> dict[str, tf.Tensor]:
    leaves = _leaves(output)
    return {name: tf.cast(leaf, served_type(leaf.dtype)) for name, (_, leaf) in leaves.items()}


def _describe_outputs(output: Any, traced: Mapping[str, tf.Tensor]) -> list[dict[str, Any]]:
    described = []
    for name, (path, example) in _leaves(output).items():
        if not isinstance(example, tf.Tensor):
            raise SettingError(f"Output {name!r} cannot be exported: it is not a dense tensor.")
        shape = traced[name].shape
        sizes = [None] * example.shape.rank if shape.rank is None else shape.as_list()
        about = {"name": name, "path": path, "dtype": traced[name].dtype.name}
        about["shape"] = [None, *sizes[1:]]
        # Keras's losses look behind a sigmoid or a softmax, even if they are told of logits.
        if hasattr(example, "_keras_logits"):
            about["probabilities"] = True
        described.append(about)
    return described


def _levels(model: keras.Model) -> set[str]:
    """List the texts that the model looks up, by which a reader settles a cell's spelling."""
    levels: set[str] = set()
    for layer in layers_in(model):
        if isinstance(layer, keras.layers.StringLookup) and layer.vocabulary_size() <= MAX_LEVELS:
            levels.update(map(str, layer.get_vocabulary(include_special_tokens=False)))
    return levels


def _looked_up(described: list[dict[str, Any]], inputs: Inputs, levels: set[str]) -> list[str]:
    """List the columns that hold mostly such texts, and not free text or hashed ids."""
    known, names = {level.encode() for level in levels}, []
    for part in described:
        rows = inputs.rows[part["name"]]
        for name, cells in zip(part["columns"], rows.reshape(len(rows), -1).T, strict=True):
            if 2 * sum(cell in known for cell in cells) > len(cells):
                names.append(name)
    return names


def _looks_for_gaps(graph: tf.Graph) -> bool:
    """Tell whether a model tests for NaN. A finite answer is no proof: a ReLU may make it 0."""
    whole = graph.as_graph_def()
    nodes = [*whole.node, *(node for part in whole.library.function for node in part.node_def)]
    return any(node.op in ("IsNan", "IsFinite") for node in nodes)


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
