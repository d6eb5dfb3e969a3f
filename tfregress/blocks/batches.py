"""Shuffled batches for gradient descent, delivered by `tf.data` many at a time."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfregress.blocks.block import Block, dense
from tfregress.blocks.source import Source
from tfregress.errors import SettingError

_STACK_BYTES = 2**24
# Rows up to this size are copied to the device once, and each step gathers its own from there.
_RESIDENT_BYTES = 2**30


def local_devices() -> int:
    """Count the devices of this worker that share each batch, under the strategy in scope."""
    if not tf.distribute.has_strategy():
        return 1
    return len(tf.distribute.get_strategy().extended.worker_devices)


class Batch(NamedTuple):
    """Rows as tensors. The loss of a step's batch is `weight` dotted with the rows' losses."""

    numbers: tf.Tensor
    codes: tf.Tensor
    target: tf.Tensor
    weight: tf.Tensor


class Stack(NamedTuple):
    """The batches of many steps, as positions in some rows.

    Attributes:
        positions: `[steps, rows]`. A short batch is padded with -1, so that one shape serves all.
            There are none if every step takes all the rows.
        sizes: `[steps]`, the rows in each batch over all workers.
    """

    rows: Any
    positions: Any
    sizes: tf.Tensor

    def batch(self, step: tf.Tensor) -> Batch:
        if self.positions is None:
            return self.rows._replace(weight=self.rows.weight / self.sizes[0])
        positions = self.positions[step]
        batch = Batch(*(tf.gather(field, tf.maximum(positions, 0)) for field in self.rows))
        present = tf.cast(positions >= 0, batch.weight.dtype)
        return batch._replace(weight=batch.weight * present / self.sizes[step])


class Batches:
    """Which rows each step sees. That depends on the seed and the step alone.

    Each worker gives its own rows, in proportion, to every batch.

    Args:
        widths: How many numbers and codes a row has, since this worker may have no rows.
        seed: Fixes the shuffles. With `None`, every epoch takes the rows in order.
    """

    def __init__(
        self,
        source: Source,
        widths: tuple[int, int],
        batch_size: int | None,
        seed: int | None,
        dtype: str,
    ) -> None:
        if batch_size is None and (source.on_disk or source.is_sparse):
            raise SettingError(
                "Gradient descent on sparse data, or on more rows than fit in memory, "
                "needs a batch size."
            )
        self._source, self._widths, self._seed, self._dtype = source, widths, seed, dtype
        team, devices = source.runtime.team, local_devices()
        weights = source.gather(lambda block: (block.weight > 0, block.weight.sum()))
        self._own = np.flatnonzero(np.concatenate([[], *(used for used, _ in weights)]))
        own_totals = len(self._own), sum(weight for _, weight in weights)
        rows, weight = np.sum(team.share(lambda: own_totals), axis=0)
        self.rows, self._mean_weight = int(rows), weight / rows
        self.size = min(batch_size or self.rows, self.rows)
        self.per_epoch = math.ceil(self.rows / self.size)
        own_share = math.ceil(self.size * len(self._own) / self.rows)
        self._width = max(math.ceil(own_share / devices), 1) * devices
        self._order = functools.lru_cache(maxsize=1)(self._shuffle)

        row_bytes = 8 * (sum(widths) + 2)
        fits = not (source.on_disk or source.is_sparse) and rows * row_bytes <= _RESIDENT_BYTES
        self._resident = fits and team.size == 1
        #: How many batches make a stack of a useful size. Every worker gets the same answer.
        self.most_stacked = _STACK_BYTES // (self.size * (32 if self._resident else row_bytes)) + 1

    def sizes(self, steps: np.ndarray) -> np.ndarray:
        """Count the rows of each step's batch. The last of an epoch may be short."""
        return np.minimum(self.size, self.rows - steps % self.per_epoch * self.size)

    def positions(self, span: range) -> np.ndarray:
        """Return `[steps, rows]` positions among this worker's rows, with -1 for padding."""
        epochs, places = np.divmod(np.arange(span.start, span.stop), self.per_epoch)
        start, stop = (
            np.minimum(edge * self.size, self.rows) * len(self._own) // self.rows
            for edge in (places, places + 1)
        )
        ranks = start[:, None] + np.arange(self._width)
        ranks[ranks >= stop[:, None]] = -1
        by_epoch = np.split(ranks, np.flatnonzero(np.diff(epochs)) + 1)
        return np.vstack([self._order(e)[part] for e, part in enumerate(by_epoch, epochs[0])])

    def dataset(self, starts: Sequence[int], depth: int) -> tf.data.Dataset:
        """Give a stack of `depth` batches from each starting step, to be passed to `complete`."""
        options = tf.data.Options()
        options.autotune.enabled = False  # Its thread sleeps for seconds, and the end waits for it.
        if self.per_epoch == 1:
            whole = Stack(None, None, np.array([self.rows], self._dtype))
            return tf.data.Dataset.from_tensors(whole).repeat(len(starts)).with_options(options)
        first = self._stack(range(starts[0], starts[0] + depth))

        def stacks() -> Iterator[Stack]:
            yield first
            yield from (self._stack(range(start, start + depth)) for start in starts[1:])

        signature = tf.data.experimental.get_structure(tf.data.Dataset.from_tensors(first))
        generated = tf.data.Dataset.from_generator(stacks, output_signature=signature)
        return generated.prefetch(1).with_options(options)

    def complete(self, stack: Stack) -> Stack:
        """Add the resident rows. They bypass `tf.data`, which would hold them on the host."""
        return stack if stack.rows is not None else stack._replace(rows=self._resident_rows)

    @functools.cached_property
    def _resident_rows(self) -> Batch:
        rows = self.positions(range(1))[0] if self.per_epoch == 1 else slice(None)
        with tf.init_scope():
            return Batch(*map(tf.constant, self._take(rows)))

    def _shuffle(self, epoch: int) -> np.ndarray:
        """Order this worker's rows for an epoch, and end with the -1 that padding looks up."""
        order = np.append(self._own, -1)
        if self._seed is not None and self.per_epoch > 1:
            rank = self._source.runtime.team.rank
            np.random.default_rng([self._seed, epoch, rank]).shuffle(order[:-1])
        return order

    def _stack(self, span: range) -> Stack:
        positions, sizes = self.positions(span), self.sizes(np.asarray(span)).astype(self._dtype)
        if self._resident:
            return Stack(None, positions.astype(np.int32), sizes)
        in_order = np.arange(positions.size, dtype=np.int32).reshape(positions.shape)
        return Stack(self._take(positions.ravel()), in_order, sizes)

    def _take(self, rows: slice | np.ndarray) -> Batch:
        """Gather rows, with weight zero at position -1."""
        if isinstance(rows, slice):
            block = self._source.take(rows)
        elif len(self._own):
            block = self._source.take(np.where(rows < 0, self._own[0], rows)).reweighted(rows >= 0)
        else:
            numbers, codes = (np.zeros((len(rows), width), np.int32) for width in self._widths)
            block = Block(numbers, codes, np.zeros(len(rows)), np.zeros(len(rows)))
        numbers = dense(block.numbers)
        # Pixels stay bytes until the step that uses them.
        numbers = numbers if numbers.dtype == np.uint8 else numbers.astype(self._dtype, copy=False)
        weight = (block.weight / self._mean_weight).astype(self._dtype)
        return Batch(numbers, block.codes, block.target.astype(self._dtype), weight)
