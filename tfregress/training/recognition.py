"""Finding the arrays behind a Dataset, so that the compiled step can gather its own batches."""

import contextlib
import functools
import weakref
from dataclasses import replace
from typing import Any, TypeAlias

import tensorflow as tf

from tfregress.layers import internals
from tfregress.training.array_feed import ArrayFeed
from tfregress.training.batching import InMemory, orders_of
from tfregress.training.dataset_feed import DatasetFeed
from tfregress.training.feeds import Feed

Data: TypeAlias = tf.data.Dataset | InMemory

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
        # TensorFlow has no public way to read a Dataset's stages. If its own names change, the
        # Dataset is iterated like any other.
        with contextlib.suppress(AttributeError):
            _known[data] = _read_stages(data)
    return _known[data]


def _read_stages(dataset: tf.data.Dataset) -> InMemory | None:
    """Find a Dataset's arrays, and apply its shuffle to row numbers instead of rows."""
    earlier = internals.before_idle_stage(dataset)
    if earlier is not None:
        return arrays_of(earlier)
    sliced = internals.sliced_arrays(dataset)
    if sliced is None:
        return None
    arrays = InMemory(sliced.tensors, min(sliced.batch_size, sliced.rows))
    if sliced.order is None:
        return arrays
    orders = functools.partial(orders_of, sliced.order.batch(sliced.rows), sliced.rows)
    return replace(arrays, orders=orders)
