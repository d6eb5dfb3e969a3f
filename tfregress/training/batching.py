"""Arrays as a Dataset of shuffled batches."""

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import tfregress.process.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from tfregress.errors import DataError, check_counts
from tfregress.process.forks import refuse_after_fork

#: `(x, y)` or `(x, y, weight)`. `x` and `y` are tensors, or dicts or tuples of them.
Batch: TypeAlias = tuple[Any, ...]

_sources: weakref.WeakKeyDictionary[tf.data.Dataset, "InMemory"] = weakref.WeakKeyDictionary()


def batches(
    x: Any,
    y: Any,
    size: int | None = None,
    seed: int | None = 0,
    *,
    weight: Any = None,
    shuffle: bool = True,
) -> tf.data.Dataset:
    """Return a Dataset of `(x, y)` batches, in a new order each time that it is iterated.

    It serves wherever a Dataset does. `tfregress.train` recognises it, and gathers each batch
    inside the compiled step.

    Args:
        x: An array with a row for each example, or a dict or tuple of such arrays.
        y: The targets, likewise.
        size: The rows in a batch. The last batch may be short. `None` gives one batch of all rows.
        seed: Fixes the shuffles, as it does for `Dataset.shuffle`.
        weight: A weight for each row. The batches are then `(x, y, weight)`.
        shuffle: `False` keeps the rows in order.
    """
    refuse_after_fork("make a Dataset")
    check_counts(size=1 if size is None else size)
    arrays = InMemory.of((x, y) if weight is None else (x, y, weight), size)
    seeds = tf.data.Dataset.range(1)
    if shuffle and arrays.steps > 1:
        seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
        arrays = replace(arrays, seeds=functools.partial(_draw, seeds))
    dataset = arrays.dataset(seeds).apply(tf.data.experimental.assert_cardinality(arrays.steps))
    _sources[dataset] = arrays
    return dataset


def arrays_of(data: "tf.data.Dataset | InMemory") -> "InMemory | None":
    """Return the arrays behind some data, unless it is a Dataset that `batches` did not make."""
    return data if isinstance(data, InMemory) else _sources.get(data)


@dataclass(frozen=True)
class InMemory:
    """All the rows as tensors, and how they are cut into batches.

    Attributes:
        seeds: Gives the seeds of the next so many epochs' shuffles. Without it, rows stay in order.
    """

    tensors: Batch
    size: int
    seeds: Callable[[int], Iterator[int]] | None = None

    @classmethod
    def of(cls, fields: Batch, size: int | None) -> Self:
        tensors = tuple(map(_as_tensors, fields))
        lengths = {tensor.shape[0] if tensor.shape else 0 for tensor in tf.nest.flatten(tensors)}
        if len(lengths) > 1 or 0 in lengths:
            found = " and ".join(f"{length:,}" for length in sorted(lengths))
            raise DataError(f"x, y and weight need one row for each example, but have {found}.")
        (rows,) = lengths
        return cls(tensors, min(int(size or rows), rows))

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
        return replace(self, size=max(self.size, rows), seeds=None)

    def spread(self, count: int) -> Iterator[Batch]:
        """Yield up to `count` batches, from the first rows to the last."""
        for start in np.unique(np.linspace(0, self.rows - self.size, count, dtype=int)):
            yield gather(self.tensors, tf.range(start, start + self.size))

    def dataset(self, seeds: tf.data.Dataset) -> tf.data.Dataset:
        """Return an epoch of batches for each seed."""

        @tf.autograph.experimental.do_not_convert
        def positions(seed: tf.Tensor) -> tf.data.Dataset:
            order = shuffled(self.rows, seed) if self.seeds else tf.range(self.rows)
            cuts = tf.range(0, self.rows, self.size)
            return tf.data.Dataset.from_tensor_slices(tf.RaggedTensor.from_row_starts(order, cuts))

        rows = tf.autograph.experimental.do_not_convert(lambda at: gather(self.tensors, at))
        return seeds.flat_map(positions).map(rows)


def shuffled(rows: int | tf.Tensor, seed: int | tf.Tensor) -> tf.Tensor:
    """Return the numbers below `rows` in the order that a seed fixes, on any device."""
    with tf.device("CPU:0"):
        key = tf.stack([tf.cast(seed, tf.int64), 0])
        return tf.random.experimental.stateless_shuffle(tf.range(rows), key, "philox")


def gather(tensors: Batch, positions: tf.Tensor) -> Batch:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, positions), tensors)


def rows_in(batch: Batch) -> tf.Tensor:
    return tf.cast(tf.shape(tf.nest.flatten(batch)[0])[0], tf.int32)


def nbytes(batch: Batch) -> int:
    fields = tf.nest.flatten(batch, expand_composites=True)
    return sum(field.shape.num_elements() * field.dtype.size for field in fields) or 1


def repeated(dataset: tf.data.Dataset, times: int) -> tf.data.Dataset:
    """Iterate a Dataset afresh so many times. `repeat` starts one more, and so skips a shuffle."""
    if times == 1:
        return dataset
    again = tf.autograph.experimental.do_not_convert(lambda _: dataset)
    return tf.data.Dataset.range(times).flat_map(again)


def _draw(seeds: tf.data.Dataset, epochs: int) -> Iterator[int]:
    return itertools.chain.from_iterable(repeated(seeds, epochs).batch(1024).as_numpy_iterator())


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
        raise DataError(
            f"A {type(value).__name__} cannot be made one tensor: {error} "
            "Pass columns of different types as a dict."
        ) from error
