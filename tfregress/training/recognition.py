"""Finding the arrays behind a Dataset, so that the compiled step can gather its own batches."""

import contextlib
import functools
import weakref
from dataclasses import replace
from typing import Any, TypeAlias

import tensorflow as tf

from tfregress.training.array_feed import ArrayFeed
from tfregress.training.batching import InMemory, orders_of
from tfregress.training.dataset_feed import DatasetFeed
from tfregress.training.feeds import Feed

Data: TypeAlias = tf.data.Dataset | InMemory

# These stages change no batch.
_IDLE_STAGES = ("_PrefetchDataset", "_OptionsDataset")

_known: weakref.WeakKeyDictionary[tf.data.Dataset, InMemory | None] = weakref.WeakKeyDictionary()


def remember(dataset: tf.data.Dataset, arrays: InMemory) -> None:
    _known[dataset] = arrays


def feed_of(data: Data, steps: int | None = None, adapter: Any = None) -> Feed:
    arrays = arrays_of(data)
    if arrays is None or steps not in (None, arrays.steps):
        return DatasetFeed(data, steps, adapter)
    return ArrayFeed(arrays)


def arrays_of(data: Data) -> InMemory | None:
    """Return the arrays behind `batches`, or behind `from_tensor_slices().shuffle().batch()`."""
    if isinstance(data, InMemory):
        return data
    if data not in _known:
        _known[data] = None
        # TensorFlow has no public way to read a Dataset's stages. If these names change, the
        # Dataset is iterated like any other.
        with contextlib.suppress(AttributeError):
            _known[data] = _read_stages(data)
    return _known[data]


def _read_stages(dataset: tf.data.Dataset) -> InMemory | None:
    """Find a Dataset's arrays, and apply its shuffle to row numbers instead of rows."""
    if _kind(dataset) in _IDLE_STAGES:
        return arrays_of(dataset._input_dataset)
    if _kind(dataset) != "_BatchDataset":
        return None
    source = shuffle = dataset._input_dataset
    if _kind(shuffle) == "_ShuffleDataset":
        source = shuffle._input_dataset
    specs = tf.nest.flatten(source.element_spec)
    if _kind(source) != "_TensorSliceDataset" or any(type(s) is not tf.TensorSpec for s in specs):
        return None
    rows, size = len(source), int(dataset._batch_size)
    if not rows or (dataset._drop_remainder and rows % size):
        return None
    tensors = tf.nest.pack_sequence_as(source.element_spec, source._tensors)
    arrays = InMemory(tensors, min(size, rows))
    if shuffle is source:
        return arrays
    numbers = tf.raw_ops.ShuffleDatasetV3(
        input_dataset=tf.data.experimental.to_variant(tf.data.Dataset.range(rows)),
        buffer_size=shuffle._buffer_size,
        seed=shuffle._seed,
        seed2=shuffle._seed2,
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        reshuffle_each_iteration=shuffle._reshuffle_each_iteration is not False,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    order = tf.data.experimental.from_variant(numbers, tf.TensorSpec([], tf.int64)).batch(rows)
    return replace(arrays, orders=functools.partial(orders_of, order, rows))


def _kind(dataset: tf.data.Dataset) -> str:
    return type(dataset).__name__
