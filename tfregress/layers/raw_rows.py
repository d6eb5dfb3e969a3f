"""A user's rows as tensors, for any Keras model that has an `Encoder`.

Keras cannot read dates, or text with gaps, and it rounds arrays to float32.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from tfregress.errors import DataError, SettingError, listing
from tfregress.layers.encoder import Encoder
from tfregress.layers.internals import layers_in
from tfregress.rows.raw_columns import as_frame, by_name, check_shape, iso_text, read_cells
from tfregress.rows.schema import Schema
from tfregress.tables.columns import MISSING_LEVEL, Column, Kind

#: `x`, `y` and the weights. The last two may be `None`.
Rows: TypeAlias = tuple[Any, Any, Any]


def encoder_of(model: keras.Model) -> Encoder | None:
    return next((layer for layer in layers_in(model) if isinstance(layer, Encoder)), None)


def as_tensors(x: Any, schema: Schema) -> Any:
    """Return what an `Encoder` takes: a dict of the schema's inputs, or else one matrix."""
    if not schema.named:
        return _matrix(x, schema)
    columns = by_name(x)
    binding = schema.bind(columns)
    given = list(columns.values())
    return _converted({c.name: given[binding.position(c.name)] for c in schema.inputs}, schema)


def as_inputs(x: Any, model: keras.Model) -> Any:
    """Convert the `x` of a model that has an `Encoder`, and perhaps inputs of its own beside it."""
    encoder = encoder_of(model)
    if encoder is None or not are_arrays(x):
        return x
    schema = encoder.schema
    declared = {tensor.name for tensor in getattr(model, "inputs", None) or ()}
    if declared == set(schema.input_names if schema.named else ["features"]):
        return as_tensors(x, schema)
    if not (isinstance(x, Mapping) or (schema.named and hasattr(x, "columns"))):
        return x
    columns = by_name(x)
    if declared:
        columns = {name: cells for name, cells in columns.items() if name in declared}
    tensors = _converted(columns, schema)
    for name, cells in columns.items():
        if name not in tensors:
            tensors[name] = _own_input(name, cells)
    return tensors


def as_rows(rows: Rows, model: keras.Model) -> Rows:
    """Convert the arrays of a fit, or the inputs in a Dataset. Leave any other data as it is."""
    x, y, weight = rows
    encoder = encoder_of(model)
    if encoder is not None and isinstance(x, tf.data.Dataset):
        return _dataset_for(x, model), y, weight
    if encoder is None or not are_arrays(x):
        return rows
    if y is not None and not keras.tree.is_nested(y) and not tf.is_tensor(y):
        y = _target(np.asarray(y), encoder.schema)
    return as_inputs(x, model), y, weight


def are_arrays(x: Any) -> bool:
    """Tell rows that are all at hand from a source of batches."""
    return isinstance(x, Mapping) or hasattr(x, "shape")


def by_position(class_weight: Any, model: keras.Model) -> Any:
    """Key the weights of classes as `as_rows` gives their labels, where those are text."""
    encoder = encoder_of(model)
    if encoder is None or not isinstance(class_weight, Mapping):
        return class_weight
    labels = encoder.schema.labels
    positions = {label: at for at, label in enumerate(labels) if isinstance(label, str)}
    return {positions.get(label, label): weight for label, weight in class_weight.items()}


def split_off(rows: Rows, share: float) -> tuple[Rows, Rows]:
    """Hold out a share of the last rows, as Keras's `validation_split` does."""
    if not are_arrays(rows[0]):
        raise SettingError("validation_split needs arrays. For batches, pass validation_data.")
    count = len(keras.tree.flatten(rows[0])[0])
    edge = int(count * (1 - share))
    if not 0 < edge < count:
        raise SettingError(f"validation_split={share} leaves no rows on one side, of {count:,}.")

    def part(some: slice) -> Rows:
        def cut(field: Any) -> Any:
            return None if field is None else getattr(field, "iloc", field)[some]

        return keras.tree.map_structure(cut, rows)

    return part(slice(edge)), part(slice(edge, None))


def _dataset_for(batches: tf.data.Dataset, model: keras.Model) -> tf.data.Dataset:
    """Convert each batch's inputs. A Dataset that needs nothing stays one that the loop knows."""

    def convert(x: Any, *others: Any) -> Any:
        return (as_inputs(x, model), *others) if others else as_inputs(x, model)

    converted = batches.map(tf.autograph.experimental.do_not_convert(convert))
    return batches if converted.element_spec == batches.element_spec else converted


def _target(y: np.ndarray, schema: Schema) -> tf.Tensor:
    """Keras takes no text as a target, so such labels become their positions among the classes."""
    if y.dtype.kind in "biuf" or pd.api.types.infer_dtype(y.ravel()) != "string":
        return _constant(y.astype(np.float64))
    positions = pd.Index(schema.labels, object).get_indexer(y.ravel())
    if (positions < 0).any():
        unknown = listing(pd.unique(y.ravel()[positions < 0]))
        raise DataError(f"y has labels that are not among the fitted model's classes: {unknown}.")
    return _constant(positions.reshape(y.shape))


def _matrix(x: Any, schema: Schema) -> Any:
    if isinstance(x, Mapping):
        if len(x) == 1 and "features" in x:
            return _matrix(x["features"], schema)
        columns = as_tensors(x, replace(schema, named=True)).values()
        return tf.stack([tf.reshape(column, [-1]) for column in columns], axis=1)
    if not _is_tensor(x):
        x = _constant(np.asarray(x.toarray() if sparse.issparse(x) else x, np.float64))
    if tuple(x.shape[1:]) != (len(schema.columns),):
        raise DataError(f"x must have shape (rows, {len(schema.columns)}), not {tuple(x.shape)}.")
    return tf.cast(x, tf.float64) if isinstance(x, tf.Tensor) else x


def _converted(columns: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Convert those of the schema's inputs that are among some columns."""
    found = [column for column in schema.inputs if column.name in columns]
    arrays = {c.name: columns[c.name] for c in found if not _is_tensor(columns[c.name])}
    read = read_cells(as_frame(arrays), schema, arrays) if arrays else {}
    tensors = {}
    for column in found:
        name = column.name
        if name not in read:
            tensors[name] = _from_tensor(columns[name], column)
        elif column.kind == Kind.NUMBER:
            tensors[name] = _constant(read[name])
        else:
            text = iso_text(read[name]) if column.kind == Kind.DATE else read[name]
            tensors[name] = _constant(text, tf.string)
    return tensors


def _own_input(name: str, cells: Any) -> Any:
    """Convert a column that the fitted model does not know. What is not a number becomes text."""
    if _is_tensor(cells):
        return cells
    if np.asarray(cells).dtype.kind in "biuf":
        return _constant(np.asarray(cells))
    return _converted({name: cells}, Schema((Column(name, Kind.CATEGORY),)))[name]


def _from_tensor(cells: Any, column: Column) -> Any:
    check_shape(column.name, tuple(cells.shape))
    if isinstance(cells, keras.KerasTensor):
        return cells
    is_text = cells.dtype == tf.string
    if column.kind == Kind.NUMBER and not is_text:
        return tf.cast(cells, tf.float64)
    if column.kind != Kind.NUMBER and is_text:
        return cells
    if column.kind == Kind.CATEGORY:
        return _level_names(cells)
    wanted = "numbers" if column.kind == Kind.NUMBER else "dates as text, such as 2024-03-01"
    raise DataError(f"Column {column.name!r} must hold {wanted}, not {cells.dtype.name} tensors.")


def _level_names(cells: tf.Tensor) -> tf.Tensor:
    """Spell numbers and booleans as `level_name` does, or as a number that the lookup matches."""
    if cells.dtype == tf.bool:
        return tf.where(cells, "True", "False")
    whole = tf.strings.as_string(tf.cast(cells, tf.int64))
    if cells.dtype.is_integer:
        return whole
    digits = 16 if cells.dtype == tf.float64 else 6
    fractions = tf.strings.as_string(cells, precision=digits, scientific=True)
    text = tf.where(cells == tf.round(cells), whole, fractions)
    return tf.where(tf.math.is_nan(cells), MISSING_LEVEL, text)


def _is_tensor(x: Any) -> bool:
    return isinstance(x, keras.KerasTensor) or tf.is_tensor(x)


def _constant(values: np.ndarray, dtype: tf.DType | None = None) -> tf.Tensor:
    with tf.device("CPU:0"):
        return tf.constant(values, dtype)
