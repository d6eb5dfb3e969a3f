"""A run folder of any Keras model, opened. It imports TensorFlow only to predict."""

import functools
import json
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tfregress.errors import DataError, RowError, RunFolderError, TFRegressWarning, gist, listing
from tfregress.process.forks import cached_property
from tfregress.runs.manifest import checked_manifest
from tfregress.runs.network_table import Arrays, NetworkTable
from tfregress.runs.versions import without_wildcards

if TYPE_CHECKING:
    import keras

_ROWS_AT_ONCE = 1024


class Network:
    """What `tfregress.load` gives for a folder that `tfregress.train`'s run exported.

    Attributes:
        history: The run's history, thinned to about 1,000 rows.
        record: The contents of `run.json`.
        layout: The contents of `network.json`: the layers, inputs and outputs.
        table: How the network reads a table, if it has named columns.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with checked_manifest(folder) as self.record:
            self.layout = json.loads((folder / "network.json").read_bytes())
            self.history = pd.DataFrame()
            with suppress(pd.errors.EmptyDataError):
                self.history = pd.read_csv(folder / "history.csv")
            self.table = NetworkTable(self.layout) if "table" in self.layout else None

    def predict(self, x: Any) -> Any:
        """Return the model's outputs as arrays. The SavedModel computes them, without your code.

        Args:
            x: What the model takes: an array, a tuple of arrays, or a dict or DataFrame by name.
        """
        outputs = self.layout["outputs"]
        answers = self.outputs(x)
        response = self.table.response if self.table else None
        if response and response.labels and isinstance(response.labels[0], str):
            for name in ("prediction", "classes"):  # TensorFlow gives bytes.
                answers[name] = np.char.decode(answers[name].astype(bytes)).astype(object)
        arrays = list(answers.values())
        keys = [part["path"][0] if len(part["path"]) == 1 else part["name"] for part in outputs]
        if not outputs[0]["path"]:
            return arrays[0]
        return arrays if isinstance(keys[0], int) else dict(zip(keys, arrays, strict=True))

    def outputs(self, x: Any) -> Arrays:
        """Return the SavedModel's outputs by name, given what `predict` takes."""
        table = self.table
        if table:
            x = table.framed(x)
        if table and table.schema.named and isinstance(x, pd.DataFrame):
            try:
                return table.answers(table.cells(x), self.run)
            except RowError as error:
                raise error.at(f"Row {x.index[error.row]}") from None
        inputs = self.layout["inputs"]
        return self.run({part["name"]: _checked(_pick(x, part), part) for part in inputs})

    def run(self, given: Arrays) -> Arrays:
        """Return the SavedModel's outputs by name, computed in batches.

        Args:
            given: Its inputs by name, in exactly its types and shapes.
        """
        import tensorflow as tf

        lengths = set(map(len, given.values()))
        if len(lengths) > 1:
            raise DataError(f"The inputs have different numbers of rows: {listing(lengths)}.")
        rows = lengths.pop()
        fixed = self.layout["inputs"][0]["shape"][0]
        if fixed and (rows % fixed or not rows):
            raise DataError(f"The network takes whole batches of {fixed} rows, and not {rows}.")
        step = fixed or _ROWS_AT_ONCE
        answers = []
        for at in range(0, max(rows, 1), step):
            try:
                answers.append(self._serve(**{n: given[n][at : at + step] for n in given}))
            except tf.errors.InvalidArgumentError as error:
                raise DataError(f"The network rejects its input: {gist(error)}") from error
        names = [part["name"] for part in self.layout["outputs"]]
        return {name: np.concatenate([answer[name] for answer in answers]) for name in names}

    def to_keras(self, custom_objects: Mapping[str, Any] | None = None) -> "keras.Model":
        """Return the Keras model in `model.keras`, with its optimizer's state, to train on.

        Args:
            custom_objects: Your own layers, losses and metrics by name, unless they are registered.
                Without a loss or a metric, the model comes with only its optimizer, and a warning.
        """
        import keras

        file = self.folder / "model.keras"
        if not file.exists():
            raise RunFolderError(f"{self.folder} has no model.keras: Keras could not save it.")
        with suppress(TypeError, ValueError):
            return keras.saving.load_model(file, custom_objects)
        model = keras.saving.load_model(file, custom_objects, compile=False)
        with suppress(KeyError, TypeError, ValueError), zipfile.ZipFile(file) as archive:
            config = json.loads(archive.read("config.json"))["compile_config"]["optimizer"]
            model.compile(keras.optimizers.deserialize(config, custom_objects))
            model.optimizer.build(model.trainable_variables)
            model.load_weights(file)
        warnings.warn(
            "Keras cannot restore all that the model was compiled with. Pass your own loss, "
            "metrics or schedule in custom_objects, or compile the model again.",
            TFRegressWarning,
            stacklevel=2,
        )
        return model

    @cached_property
    def _serve(self) -> Any:
        import tensorflow as tf

        with without_wildcards(self.folder) as folder:
            self._loaded = tf.saved_model.load(str(folder))  # The signature needs it kept alive.
        return self._loaded.signatures["serving_default"]


def _pick(x: Any, part: dict[str, Any]) -> Any:
    """Find an input by the name that the user gave it, or else by its place."""
    has_key = "key" in part and isinstance(x, Mapping)
    path = [part["key"]] if has_key else part["path"]
    try:
        return functools.reduce(lambda inner, key: inner[key], path, x)
    except (IndexError, KeyError, TypeError) as error:
        place = "".join(f"[{key!r}]" for key in path)
        raise DataError(f"The model needs x{place}, which is missing.") from error


def _checked(values: Any, part: dict[str, Any]) -> np.ndarray:
    """Convert an input to the signature's type, unless that would change a whole number."""
    given = np.asarray(values)
    name = part["name"]
    shape = part["shape"]
    # As in Keras, a last axis of length 1 may be there or not.
    if given.ndim == len(shape) - 1 > 0 and shape[-1] == 1:
        given = given[..., None]
    elif given.ndim == len(shape) + 1 and given.shape[-1] == 1:
        given = given[..., 0]
    if given.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape[1:], given.shape[1:], strict=True)
    ):
        raise DataError(f"Input {name!r} must have shape {tuple(shape)}, not {given.shape}.")
    if part["dtype"] == "string":
        return given.astype(object)
    try:
        with np.errstate(invalid="ignore"):
            converted = given.astype(part["dtype"])
    except (TypeError, ValueError) as error:
        raise DataError(f"Input {name!r} must hold numbers: {error}") from error
    if converted.dtype.kind != "f" and not np.array_equal(converted, given):
        raise DataError(f"Input {name!r} holds numbers that its type, {part['dtype']}, cannot.")
    return converted
