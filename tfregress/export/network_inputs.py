"""The names, types and shapes of what a network's SavedModel takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.export.live_model import PASS_A_PART, LiveModel
from tfregress.layers.internals import declared_inputs
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Column, Kind

TreePath = tuple[str | int, ...]

_MOST_ROWS = 32
#: The length of a free axis in made-up inputs. It survives several halvings.
_MADE_UP_LENGTH = 32
_AUTOMATIC_NAME = re.compile(r"(input_layer|keras_tensor)(_\d+)?(CLONE)*")


@dataclass(frozen=True)
class Examples:
    """What a model was trained on.

    Attributes:
        spec: The x part of the Dataset's `element_spec`, or `None`.
        batch: The x part of one real batch, or `None`.
        columns: The names of the columns, if x is one matrix.
        target: The target column's name, if it is known.
    """

    spec: Any = None
    batch: Any = None
    columns: tuple[str, ...] = ()
    target: str | None = None


@dataclass
class Input:
    """One tensor that a model takes.

    Attributes:
        path: Its place in the model's nested inputs.
        key: The name that the user gave it, if any.
        shape: With `None` for a free axis.
        rows: An example, in the type of the data.
    """

    path: TreePath
    key: str | None
    dtype: tf.DType
    shape: list[int | None]
    rows: np.ndarray

    def tensor(self, rows: np.ndarray) -> tf.Tensor:
        return tf.cast(tf.constant(rows, tf.string if rows.dtype == object else None), self.dtype)


class Inputs:
    """A model's inputs: as it declares them, and otherwise as its data has them.

    Attributes:
        live: The model, to call.
        parts: Each input, by its name in the SavedModel.
    """

    def __init__(self, model: keras.Model, examples: Examples) -> None:
        if type(model).call is keras.Model.call:
            raise SettingError(
                f"{type(model).__name__} has no call method, so it gives no answer to export. "
                f"{PASS_A_PART}"
            )
        declared, spec, batch = declared_inputs(model), examples.spec, examples.batch
        if batch is None:
            spec = _own_spec(model, declared) if spec is None else spec
            batch = keras.tree.map_structure(_made_up, spec)
        batch = keras.tree.map_structure(_dense, batch)
        self.live = LiveModel(model, batch)

        self._structure = batch if declared is None else declared
        if isinstance(declared, list | tuple) and len(declared) == 1 and tf.is_tensor(batch):
            self._structure = declared[0]
        self._places = keras.tree.flatten_with_path(self._structure)
        parts, unknown_axes = [], []
        for position, (path, own) in enumerate(self._places):
            name = None if declared is None else own.name
            rows = _find(batch, path, name, position)
            if rows is not None:  # An optional input that the data leaves out is not served.
                parts.append(_input(path, None if declared is None else own, rows))
                unknown_axes.append(_unknown_axes(_find(spec, path, name, position), rows))
        labels = [part.key or label(part.path, "features") for part in parts]
        self.parts = dict(zip(identifiers(labels), parts, strict=True))
        self._free_axes(dict(zip(self.parts, unknown_axes, strict=True)))

    @property
    def specs(self) -> dict[str, tf.TensorSpec]:
        return {n: tf.TensorSpec(part.shape, part.dtype, n) for n, part in self.parts.items()}

    @property
    def rows(self) -> dict[str, np.ndarray]:
        return {name: part.rows for name, part in self.parts.items()}

    def tensors(self, rows: Mapping[str, np.ndarray]) -> dict[str, tf.Tensor]:
        return {name: part.tensor(rows[name]) for name, part in self.parts.items()}

    def nested(self, tensors: Mapping[str, tf.Tensor]) -> Any:
        """Arrange the SavedModel's inputs as the model takes them."""
        by_path = {part.path: tensors[name] for name, part in self.parts.items()}
        flat = [by_path.get(path) for path, _ in self._places]
        return keras.tree.pack_sequence_as(self._structure, flat)

    def doubled(self, names: Sequence[str], axis: int) -> dict[str, np.ndarray]:
        """Return the example, with some of its inputs twice as long on an axis."""
        rows = self.rows
        return rows | {name: np.concatenate([rows[name], rows[name]], axis) for name in names}

    def to_json(self, columns: Sequence[str]) -> list[dict[str, Any]]:
        """Describe each input. One that takes columns of a table lists them."""
        described = []
        for name, part in self.parts.items():
            about = {"name": name, "path": part.path, "dtype": part.dtype.name, "shape": part.shape}
            if part.key:
                about["key"] = part.key
            row_shape = part.shape[1:] or [1]
            if len(self.parts) == 1 and row_shape == [len(set(columns))] == [len(columns)]:
                about["columns"] = list(columns)
            elif part.key and row_shape == [1]:
                about["columns"] = [part.key]
            described.append(about)
        return described

    def _free_axes(self, unknown: Mapping[str, Sequence[int]]) -> None:
        """Free the axis of rows, and those that vary in the data, if the model allows it."""
        whole = self.rows
        for part in self.parts.values():
            part.rows = part.rows[:_MOST_ROWS]
        if not self._free(list(self.parts), 0):
            for name, part in self.parts.items():
                part.rows = whole[name]
        for axis in sorted({axis for axes in unknown.values() for axis in axes}):
            names = [name for name in self.parts if axis in unknown[name]]
            # Some inputs, such as tokens and their mask, can change their length only together.
            if not self._free(names, axis) and len(names) > 1:
                for name in names:
                    self._free([name], axis)

    def _free(self, names: Sequence[str], axis: int) -> bool:
        longer = self.nested(self.tensors(self.doubled(names, axis)))
        if self.live.answer(longer) is None:
            return False
        for name in names:
            self.parts[name].shape[axis] = None
        return True


def label(path: TreePath, stem: str) -> str:
    """Name a tensor by its key in a dict, by `stem` if it is alone, or else with a number."""
    return "_".join(key if isinstance(key, str) else f"{stem}_{key + 1}" for key in path) or stem


def identifiers(labels: Sequence[str]) -> list[str]:
    """Spell some names as a SavedModel allows."""
    names = Schema(tuple(Column(label, Kind.NUMBER) for label in labels)).input_names
    return [names[label] for label in labels]


def served_type(dtype: tf.DType) -> tf.DType:
    """NumPy has no bfloat16, and float32 holds all its values."""
    return tf.float32 if dtype == tf.bfloat16 else dtype


def _own_spec(model: keras.Model, declared: Any) -> Any:
    if declared is not None:
        return keras.tree.map_structure(lambda own: tf.TensorSpec(own.shape, own.dtype), declared)
    shapes = (model.get_build_config() or {}).get("input_shape")
    if shapes is None:
        raise SettingError(
            f"{type(model).__name__} cannot be exported, since nothing tells the shape of its "
            "input. Wrap it in a keras.Model that starts with a keras.Input."
        )
    return keras.tree.map_shape_structure(
        lambda shape: tf.TensorSpec(shape, model.input_dtype), shapes
    )


def _made_up(spec: tf.TensorSpec) -> tf.Tensor:
    """Make numbers from 0 to 1, which are valid also as token ids."""
    shape = [_MADE_UP_LENGTH if size is None else size for size in spec.shape]
    shape[0] = spec.shape[0] or 2
    numbers = np.random.default_rng(0).random(shape)
    if spec.dtype == tf.string:
        return tf.strings.as_string(numbers)
    return tf.cast(numbers if spec.dtype.is_floating else numbers.round(), spec.dtype)


def _dense(rows: Any) -> tf.Tensor | None:
    if isinstance(rows, tf.SparseTensor):
        return tf.sparse.to_dense(tf.sparse.reorder(rows))
    if isinstance(rows, tf.RaggedTensor):
        raise SettingError("A model of ragged inputs cannot be exported. Pad them instead.")
    return None if rows is None else tf.convert_to_tensor(rows)


def _find(x: Any, path: TreePath, name: str | None, position: int) -> Any:
    """Find an input in some data as Keras does: by key, by its name, or else by position."""
    leaves = dict(keras.tree.flatten_with_path(x))
    if isinstance(x, Mapping):
        return leaves.get(path, leaves.get((name,)))
    return leaves.get(path, dict(enumerate(leaves.values())).get(position))


def _input(path: TreePath, own: Any, rows: tf.Tensor) -> Input:
    """Describe an input by an example, and by its `keras.Input` if it has one."""
    key = path[0] if len(path) == 1 and isinstance(path[0], str) else None
    dtype, shape = rows.dtype, list(rows.shape)
    if own is not None:
        if not (any(isinstance(step, str) for step in path) or _AUTOMATIC_NAME.fullmatch(own.name)):
            key = own.name
        if dtype != tf.string:
            dtype = tf.as_dtype(own.dtype)
        # Keras adds or drops a last axis of length 1, so the two ranks may differ.
        for axis in range(1, min(len(shape), len(own.shape))):
            if own.shape[axis] is None:
                shape[axis] = None
    example = tf.cast(rows, served_type(rows.dtype)).numpy()
    return Input(path, key, served_type(dtype), shape, example)


def _unknown_axes(spec: Any, rows: tf.Tensor) -> list[int]:
    """List the axes, after the rows, whose length the data's spec leaves open."""
    if spec is None:
        return []
    axes = range(1, rows.shape.rank)
    return [axis for axis in axes if spec.shape.rank is None or spec.shape[axis] is None]
