"""A run folder of any Keras model, opened. It imports TensorFlow only to predict."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tfregress.errors import DataError, RunFolderError, listing
from tfregress.runs.manifest import checked_manifest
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
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with checked_manifest(folder) as self.record:
            self.layout = json.loads((folder / "network.json").read_bytes())
            self.history = pd.read_csv(folder / "history.csv")

    def predict(self, x: Any) -> Any:
        """Return the model's outputs as arrays. The SavedModel computes them, without your code.

        Args:
            x: What the model takes: an array, a tuple of arrays, or a dict or DataFrame by name.
        """
        inputs, outputs = self.layout["inputs"], self.layout["outputs"]
        given = {part["name"]: _checked(_pick(x, part["path"]), part) for part in inputs}
        if len(lengths := set(map(len, given.values()))) > 1:
            raise DataError(f"The inputs have different numbers of rows: {listing(lengths)}.")
        answers = [
            self._serve(**{name: rows[at : at + _ROWS_AT_ONCE] for name, rows in given.items()})
            for at in range(0, max(*lengths, 1), _ROWS_AT_ONCE)
        ]
        arrays = [np.concatenate([answer[part["name"]] for answer in answers]) for part in outputs]
        keys = [part["path"][0] if len(part["path"]) == 1 else part["name"] for part in outputs]
        if not outputs[0]["path"]:
            return arrays[0]
        return arrays if isinstance(keys[0], int) else dict(zip(keys, arrays, strict=True))

    def to_keras(self, custom_objects: Mapping[str, Any] | None = None) -> "keras.Model":
        """Return the Keras model in `model.keras`, to train on.

        Args:
            custom_objects: The classes of your own layers by name, unless they are registered.
        """
        import keras

        if not (file := self.folder / "model.keras").exists():
            raise RunFolderError(f"{self.folder} has no model.keras: Keras could not save it.")
        return keras.saving.load_model(file, custom_objects, compile=False)

    @functools.cached_property
    def _serve(self) -> Any:
        import tensorflow as tf

        with without_wildcards(self.folder) as folder:
            self._loaded = tf.saved_model.load(str(folder))  # The signature needs it kept alive.
        return self._loaded.signatures["serving_default"]


def _pick(x: Any, path: list[str | int]) -> Any:
    try:
        return functools.reduce(lambda part, key: part[key], path, x)
    except (IndexError, KeyError, TypeError) as error:
        place = "".join(f"[{key!r}]" for key in path)
        raise DataError(f"The model needs x{place}, which is missing.") from error


def _checked(values: Any, part: dict[str, Any]) -> np.ndarray:
    """Convert an input to the signature's type, unless that would change a whole number."""
    given, name, shape = np.asarray(values), part["name"], part["shape"]
    if given.ndim == 1 and shape[1:] == [1]:
        given = given[:, None]
    if given.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, given.shape, strict=True)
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
