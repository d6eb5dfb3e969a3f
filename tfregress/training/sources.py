"""The batches of an estimator's rows, which may be in memory, on disk or on several workers."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.rows.block import Block, dense
from tfregress.rows.source import Source
from tfregress.training.batching import Batch, InMemory, orders_from, shuffled, unconverted
from tfregress.training.recognition import Data

# Rows up to this size are copied into tensors once. Larger ones are read so many bytes at a time.
_RESIDENT_BYTES = 2**30
_READ_BYTES = 2**24


class SourceBatches:
    """Batches of the rows that have weight. Each worker adds its share of rows to each batch.

    Args:
        widths: How many numbers and categories a row has, since this worker may have no rows.
        seed: Fixes the shuffles. With `None`, every epoch takes the rows in order.
        has_offset: Whether the rows have offsets. If so, `y` is `[rows, 2]`: target and offset.
    """

    def __init__(
        self,
        source: Source,
        widths: tuple[int, int],
        size: int | None,
        seed: int | None,
        has_offset: bool = False,
    ) -> None:
        self._is_plain = not (source.on_disk or source.is_sparse)
        if size is None and not self._is_plain:
            raise SettingError(
                "Gradient descent on sparse data, or on more rows than fit in memory, "
                "needs a batch size."
            )
        self._source, self._widths, self._seed = source, widths, seed
        self._has_offset = has_offset
        weights = source.gather(lambda block: (block.weight > 0, block.weight.sum()))
        self._own = np.flatnonzero(np.concatenate([[], *(used for used, _ in weights)]))
        own_totals = len(self._own), sum(weight for _, weight in weights)
        rows, weight = source.merged(lambda: own_totals)
        self.rows, self._mean_weight = int(rows), weight / rows
        self.size = min(size or self.rows, self.rows)
        self.steps = math.ceil(self.rows / self.size)
        self._row_bytes = 8 * (sum(widths) + 2)

    def data(self) -> Data:
        """Return what the loop trains on: arrays if they fit, and otherwise a Dataset."""
        fits = self.steps == 1 or self.rows * self._row_bytes <= _RESIDENT_BYTES
        if self._source.is_shared or not (self._is_plain and fits):
            return self.dataset()
        tensors = InMemory.of(self._take(self._own), self.size).tensors
        orders = functools.partial(orders_from, self._seeds(), self.rows)
        return InMemory(tensors, self.size, None if self._seed is None else orders)

    def dataset(self) -> tf.data.Dataset:
        """Return a Dataset that gives the next epoch each time that it is iterated."""
        if self.steps == 1:
            return tf.data.Dataset.from_tensors(self._take(self._own))
        seeds = self._seeds()
        rows = tf.nest.map_structure(
            lambda field: tf.TensorSpec([None, *field.shape[1:]], field.dtype),
            self._take(self._own[:1]),
        )

        @unconverted
        def cut(rows: Batch, edges: tf.Tensor) -> tf.data.Dataset:
            @unconverted
            def between(start: tf.Tensor, stop: tf.Tensor) -> Batch:
                return tf.nest.map_structure(lambda field: field[start:stop], rows)

            return tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:])).map(between)

        reads = tf.data.Dataset.from_generator(
            lambda: self._read_epoch(next(seeds)),
            output_signature=(rows, tf.TensorSpec([None], tf.int64)),
        )
        return (
            reads.prefetch(1)
            .flat_map(cut)
            .apply(tf.data.experimental.assert_cardinality(self.steps))
        )

    def _seeds(self) -> Iterator[int]:
        rank, _ = self._source.turn
        return itertools.count(int(np.random.default_rng([self._seed or 0, rank]).integers(2**62)))

    def _read_epoch(self, seed: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield the rows of many batches at once, and the edges between those batches."""
        order = self._own
        if self._seed is not None:
            order = order[shuffled(len(order), seed).numpy()]
        at_once = _READ_BYTES // (self.size * self._row_bytes) + 1
        for first in range(0, self.steps, at_once):
            steps = np.arange(first, min(first + at_once, self.steps) + 1)
            edges = np.minimum(steps * self.size, self.rows) * len(order) // self.rows
            yield self._take(order[edges[0] : edges[-1]]), edges - edges[0]

    def _take(self, rows: np.ndarray) -> Batch:
        if len(self._own):
            block = self._source.take(rows if len(rows) else self._own[:1]).take(slice(len(rows)))
        else:
            block = Block(
                *(np.zeros((0, width), np.int32) for width in self._widths), *np.zeros((3, 0))
            )
        numbers = dense(block.numbers)
        # Pixels stay bytes until the step that uses them.
        numbers = numbers if numbers.dtype == np.uint8 else numbers.astype(np.float64, copy=False)
        x = (numbers, block.codes) if self._widths[1] else numbers
        y = block.target
        if self._has_offset and block.offset is not None:
            y = np.column_stack([y, block.offset])
        return x, y.astype(np.float64), block.weight / self._mean_weight
