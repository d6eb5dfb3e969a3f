"""`tfregress.batches`."""

import functools
from dataclasses import replace
from typing import Any

import tfregress.process.backend  # noqa: F401

import tensorflow as tf

from tfregress.errors import DataError, check_counts
from tfregress.process.forks import refuse_after_fork
from tfregress.training.batching import InMemory, orders_of, shuffled, unconverted
from tfregress.training.recognition import remember


def batches(
    x: Any,
    y: Any = None,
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
        y: The targets, likewise. Without them, a batch is `x` alone.
        size: The rows in a batch. The last batch may be short. `None` gives one batch of all rows.
        seed: Fixes the shuffles, as it does for `Dataset.shuffle`.
        weight: A weight for each row. The batches are then `(x, y, weight)`.
        shuffle: `False` keeps the rows in order.
    """
    refuse_after_fork("make a Dataset")
    check_counts(size=1 if size is None else size)
    if y is None and weight is not None:
        raise DataError("weight needs y: a batch is x, (x, y) or (x, y, weight).")
    fields = tuple(field for field in (x, y, weight) if field is not None)
    if y is None and not isinstance(x, tuple):
        fields = x
    arrays = InMemory.of(fields, size).named_after(x, y)
    return dataset_of(with_shuffles(arrays, seed) if shuffle else arrays)


def with_shuffles(arrays: InMemory, seed: int | None) -> InMemory:
    """Give the arrays a new order for each epoch."""
    if arrays.steps == 1:
        return arrays
    seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
    order = seeds.map(unconverted(lambda seed: shuffled(arrays.rows, seed)))
    return replace(arrays, order=order, orders=functools.partial(orders_of, order, arrays.rows))


def dataset_of(arrays: InMemory) -> tf.data.Dataset:
    """Return a Dataset of the arrays' batches, which the loop will recognise."""
    order = arrays.order
    if order is None:
        order = tf.data.Dataset.from_tensors(tf.range(arrays.rows))
    dataset = arrays.dataset(order).apply(tf.data.experimental.assert_cardinality(arrays.steps))
    remember(dataset, arrays)
    return dataset
