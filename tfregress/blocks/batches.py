"""Shuffled batches for gradient descent, delivered by `tf.data` many at a time."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfregress.blocks.block import dense
from tfregress.blocks.source import Source
from tfregress.errors import SettingError

_BLOCK_BYTES = 16 * 2**20


def local_devices() -> int:
    """Count the devices of this worker that share each batch, under the strategy in scope."""
    if not tf.distribute.has_strategy():
        return 1
    return len(tf.distribute.get_strategy().extended.worker_devices)


class Stack(NamedTuple):
    """Batches stacked on a first axis. Each field is `[batches, rows, ...]`.

    Short batches are padded with rows of weight zero, so that one compiled shape serves all.
    The weights are scaled so that a batch's loss is their dot product with the rows' losses.
    """

    numbers: tf.Tensor
    codes: tf.Tensor
    target: tf.Tensor
    weight: tf.Tensor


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
        sample = source.parts[0](slice(0)).numbers if source.parts else np.empty(0)
        if batch_size is None and (source.on_disk or source.is_sparse):
            raise SettingError(
                "Gradient descent on sparse data, or on more rows than fit in memory, "
                "needs a batch size."
            )
        self._source, self._widths, self._seed, self._dtype = source, widths, seed, dtype
        # Pixels stay bytes until the step that uses them.
        self._keeps_bytes = sample.dtype == np.uint8 and source.runtime.team.size == 1
        weights = source.gather(lambda block: (block.weight > 0, block.weight.sum()))
        self._own = np.flatnonzero(np.concatenate([[], *(used for used, _ in weights)]))
        own_totals = len(self._own), sum(weight for _, weight in weights)
        rows, weight = np.sum(source.runtime.team.share(lambda: own_totals), axis=0)
        self.rows, self._mean_weight = int(rows), weight / rows
        self.size = min(batch_size or self.rows, self.rows)
        self.per_epoch = math.ceil(self.rows / self.size)
        devices = local_devices()
        own_share = math.ceil(self.size * len(self._own) / self.rows)
        self._width = max(math.ceil(own_share / devices), 1) * devices
        self._order = functools.lru_cache(maxsize=1)(self._shuffle)

    @property
    def most_stacked(self) -> int:
        """How many batches make a stack of a useful size. Every worker gets the same answer."""
        row_bytes = sum(self._widths) * (1 if self._keeps_bytes else 8) + 24
        return max(_BLOCK_BYTES // (self.size * row_bytes), 1)

    def sizes(self, steps: np.ndarray) -> np.ndarray:
        """Count the rows of each step's batch. The last of an epoch may be short."""
        return np.minimum(self.size, self.rows - steps % self.per_epoch * self.size)

    def dataset(self, spans: Sequence[range], depth: int) -> tf.data.Dataset:
        """Give a stack of `depth` batches for each span of steps, or of one for a full batch."""
        if self.per_epoch == 1:
            return tf.data.Dataset.from_tensors(self._stack(range(1), 1)).repeat(len(spans))
        first = self._stack(spans[0], depth)

        def stacks() -> Iterator[Stack]:
            yield first
            yield from (self._stack(span, depth) for span in spans[1:])

        signature = Stack(*(tf.TensorSpec(field.shape, field.dtype) for field in first))
        return tf.data.Dataset.from_generator(stacks, output_signature=signature).prefetch(1)

    def positions(self, span: range) -> np.ndarray:
        """Return `[steps, rows]` positions among this worker's rows, with -1 for padding."""
        epochs, places = np.divmod(np.asarray(span), self.per_epoch)
        start, stop = (
            np.minimum(edge * self.size, self.rows) * len(self._own) // self.rows
            for edge in (places, places + 1)
        )
        ranks = start[:, None] + np.arange(self._width)
        orders = np.stack([self._order(epoch) for epoch in range(epochs[0], epochs[-1] + 1)])
        return orders[(epochs - epochs[0])[:, None], np.where(ranks < stop[:, None], ranks, -1)]

    def _shuffle(self, epoch: int) -> np.ndarray:
        """Order this worker's rows for an epoch, and end with the -1 that padding looks up."""
        order = np.append(self._own, -1)
        if self._seed is not None and self.per_epoch > 1:
            rank = self._source.runtime.team.rank
            np.random.default_rng([self._seed, epoch, rank]).shuffle(order[:-1])
        return order

    def _stack(self, span: range, depth: int) -> Stack:
        steps = np.arange(span.start, span.start + depth)
        positions = self.positions(range(span.start, span.start + depth)).ravel()
        if len(self._own):
            block = self._source.take(np.where(positions < 0, self._own[0], positions))
            numbers, codes, target, weight = (
                dense(block.numbers),
                block.codes,
                block.target,
                block.weight,
            )
        else:
            numbers, codes = (np.zeros((len(positions), n), np.int32) for n in self._widths)
            target = weight = np.zeros(len(positions))
        weight = weight * (positions >= 0) / self.sizes(steps).repeat(self._width)
        fields = (
            numbers if self._keeps_bytes else numbers.astype(self._dtype, copy=False),
            codes,
            target.astype(self._dtype),
            (weight / self._mean_weight).astype(self._dtype),
        )
        return Stack(*(field.reshape(depth, self._width, *field.shape[1:]) for field in fields))
