"""Rows held as tensors, and the orders in which epochs take them."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.errors import DataError

#: `x`, `(x, y)` or `(x, y, weight)`. Each is a tensor, or a dict or tuple of them.
Batch: TypeAlias = Any

_ORDERED_AT_ONCE = 2**15

#: Skips AutoGraph, which is slow, for a function that has no `if` or `for` on a tensor.
unconverted = tf.autograph.experimental.do_not_convert


@dataclass(frozen=True)
class InMemory:
    """All the rows as tensors, and how they are cut into batches.

    Attributes:
        orders: Gives the next so many epochs' orders of the rows, as `[epochs, rows]` blocks.
            Without it, the rows stay in order.
        order: The Dataset of one order from which those come, if there is one.
        columns, target: The names that `x` and `y` had, if they came from a table.
    """

    tensors: Batch
    size: int
    orders: Callable[[int], Iterator[np.ndarray]] | None = None
    order: tf.data.Dataset | None = None
    columns: tuple[str, ...] = ()
    target: str | None = None

    @classmethod
    def of(cls, fields: Batch, size: int | None) -> Self:
        tensors = _as_tensors(fields)
        lengths = {tensor.shape[0] if tensor.shape else 0 for tensor in tf.nest.flatten(tensors)}
        if len(lengths) > 1 or 0 in lengths:
            found = " and ".join(f"{length:,}" for length in sorted(lengths))
            raise DataError(
                f"x, y and weight need one row for each example, but have {found}. "
                "Several inputs go in a tuple or a dict, since a list is taken as one array."
            )
        (rows,) = lengths
        return cls(tensors, min(int(size or rows), rows))

    def named_after(self, x: Any, y: Any) -> Self:
        """Keep the names of a DataFrame's columns, and that of a Series or a lone target."""
        targets = [y.name] if isinstance(y, pd.Series) else list(getattr(y, "columns", ()))
        target = targets[0] if len(targets) == 1 and isinstance(targets[0], str) else None
        columns = tuple(getattr(x, "columns", ()))
        has_names = all(isinstance(name, str) for name in columns)
        return replace(self, columns=columns if has_names else (), target=target)

    @property
    def rows(self) -> int:
        return tf.nest.flatten(self.tensors)[0].shape[0]

    @property
    def steps(self) -> int:
        """The batches in an epoch."""
        return math.ceil(self.rows / self.size)

    @property
    def spec(self) -> Batch:
        rows = None if self.rows % self.size else self.size
        return tf.nest.map_structure(
            lambda t: tf.TensorSpec([rows, *t.shape[1:]], t.dtype), self.tensors
        )

    def in_long_batches(self) -> Self:
        """Return the rows in order, in batches that are quicker to score."""
        rows = min(1024, 2**23 * self.rows // nbytes(self.tensors), self.rows)
        return replace(self, size=max(self.size, rows), orders=None)

    def spread(self, count: int) -> Iterator[Batch]:
        """Yield up to `count` batches, from the first rows to the last."""
        for start in np.unique(np.linspace(0, self.rows - self.size, count, dtype=int)):
            yield gather(self.tensors, tf.range(start, start + self.size))

    def dataset(self, orders: tf.data.Dataset) -> tf.data.Dataset:
        """Return an epoch of batches for each order of the rows."""

        @unconverted
        def cut(order: tf.Tensor) -> tf.data.Dataset:
            positions = tf.RaggedTensor.from_row_starts(order, tf.range(0, self.rows, self.size))
            return tf.data.Dataset.from_tensor_slices(positions)

        return orders.flat_map(cut).map(unconverted(lambda at: gather(self.tensors, at)))


def shuffled(rows: int | tf.Tensor, seed: int | tf.Tensor) -> tf.Tensor:
    """Return the numbers below `rows` in the order that a seed fixes, on any device."""
    with tf.device("CPU:0"):
        key = tf.stack([tf.cast(seed, tf.int64), 0])
        return tf.random.experimental.stateless_shuffle(tf.range(rows), key, "philox")


def gather(tensors: Batch, positions: tf.Tensor) -> Batch:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, positions), tensors)


def unpacked(optional: tf.experimental.Optional) -> Batch:
    """Return an iterator's batch. Keras puts an empty `Optional` for an input of `None`."""
    return tf.nest.map_structure(
        lambda field: None if isinstance(field, tf.experimental.Optional) else field,
        optional.get_value(),
    )


def rows_in(batch: Batch) -> tf.Tensor:
    first = next(field for field in tf.nest.flatten(batch) if field is not None)
    return tf.cast(tf.shape(first)[0], tf.int32)


def holds_nan(batch: Batch) -> tf.Tensor:
    """Tell whether a batch holds NaN or an infinity."""
    fields = tf.nest.flatten(batch, expand_composites=True)
    numbers = [field for field in fields if tf.is_tensor(field) and field.dtype.is_floating]
    totals = [tf.reduce_sum(n if n.dtype.size > 2 else tf.cast(n, tf.float32)) for n in numbers]
    return tf.logical_not(tf.reduce_all([True, *map(tf.math.is_finite, totals)]))


def nbytes(batch: Batch) -> int:
    fields = tf.nest.flatten(batch, expand_composites=True)
    return sum(f.shape.num_elements() * f.dtype.size for f in fields if tf.is_tensor(f)) or 1


def repeated(dataset: tf.data.Dataset, times: int) -> tf.data.Dataset:
    """Iterate a Dataset afresh so many times. `repeat` starts one more, and so skips a shuffle."""
    if times == 1:
        return dataset
    return tf.data.Dataset.range(times).flat_map(unconverted(lambda _: dataset))


def orders_of(order: tf.data.Dataset, rows: int, epochs: int) -> Iterator[np.ndarray]:
    """Iterate a Dataset of one order for each epoch, while the steps run on the orders before."""
    blocks = repeated(order, epochs).batch(_ORDERED_AT_ONCE // rows + 1)
    ahead = blocks.prefetch(min(2**23 // rows + 1, 16))
    return ahead.with_options(lean_options()).as_numpy_iterator()


def orders_from(seeds: Iterator[int], rows: int, epochs: int) -> Iterator[np.ndarray]:
    """Give the order for each of some seeds. Unlike a Dataset's, these ignore the global seed."""
    at_once = _ORDERED_AT_ONCE // rows + 1
    for block in range(0, epochs, at_once):
        some = np.fromiter(itertools.islice(seeds, min(at_once, epochs - block)), np.int64)
        with tf.device("CPU:0"):
            orders = _shuffle_each(rows, some)
        yield orders.numpy()


@tf.function(
    input_signature=[tf.TensorSpec([], tf.int32), tf.TensorSpec([None], tf.int64)], autograph=False
)
def _shuffle_each(rows: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
    return tf.map_fn(lambda seed: shuffled(rows, seed), seeds, fn_output_signature=tf.int32)


def lean_options(tuned: bool = False) -> tf.data.Options:
    """Turn off `tf.data`'s tuning and rewriting, which cost more than a light pipeline gains."""
    options = tf.data.Options()
    options.autotune.enabled = tuned
    options.experimental_optimization.apply_default_optimizations = tuned
    return options


def _as_tensors(value: Any) -> Any:
    """As in `tf.data`, a dict or a tuple is several arrays, and a list is one."""
    if isinstance(value, dict):
        return {name: _as_tensors(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_as_tensors, value))
    try:
        with tf.device("CPU:0"):
            return tf.convert_to_tensor(value if tf.is_tensor(value) else np.asarray(value))
    except (TypeError, ValueError) as error:
        advice = "Pass columns of different types as a dict."
        if getattr(value, "ndim", None) == 1:
            advice = (
                "Fill any gaps in text, and write dates as text. For a model from "
                "to_keras(raw=True), its columns(X) does both."
            )
        raise DataError(
            f"A {type(value).__name__} cannot be made one tensor: {error} {advice}"
        ) from error
