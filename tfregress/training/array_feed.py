"""Batches that the compiled step gathers from arrays."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfregress.training.batching import Batch, InMemory, gather, holds_nan
from tfregress.training.feeds import MOST_STEPS_PER_CALL, Calls, Feed, Job
from tfregress.training.records import Records

_MOST_POSITIONS = 2**22


class ArrayFeed(Feed):
    """Hands a call all the rows, and the order in which each epoch takes them."""

    steps: int

    def __init__(self, arrays: InMemory) -> None:
        self._arrays, self.steps, self.spec = arrays, arrays.steps, arrays.spec
        self._coming: Iterator[np.ndarray] = itertools.repeat(np.arange(arrays.rows))
        self._at_once = 1
        self._on_device: Batch = None
        self._latest = np.empty((0, arrays.rows), np.int32)

    def sample(self) -> Batch:
        return self.spread(1)[0]

    def spread(self, count: int) -> list[Batch]:
        return list(self._arrays.spread(count))

    def expect(self, epochs: int, at_once: int) -> None:
        self._at_once = at_once
        if self._arrays.orders and self.steps > 1:
            self._coming = itertools.chain.from_iterable(self._arrays.orders(epochs))

    def most_epochs(self, job: Job) -> int:
        return max(min(job.steps // self.steps, self._capacity()), 1)

    def run(self, job: Job, epochs: int = 1) -> Calls:
        if self.steps > 1:
            self._latest = np.array(list(itertools.islice(self._coming, epochs)), np.int32)
        return self._run(job, epochs, self._latest)

    def replay(self, job: Job) -> Callable[[range], None]:
        orders = self._latest

        def again(epochs: range) -> None:
            if epochs:
                list(self._run(job, len(epochs), orders[epochs.start : epochs.stop]))

        return again

    def had_nan(self, step: int) -> bool:
        batch, size = self._arrays.tensors, self._arrays.size
        if self.steps > 1:
            epoch, step = divmod(step, self.steps)
            batch = gather(batch, self._latest[epoch, step * size : (step + 1) * size])
        return bool(holds_nan(batch))

    def skip(self, epochs: int) -> None:
        for _ in itertools.islice(self._coming, epochs):
            pass

    def in_order(self) -> Feed:
        return ArrayFeed(self._arrays)

    def _run(self, job: Job, epochs: int, orders: np.ndarray) -> Calls:
        # Each call has buffers of the same shapes, so that it is compiled once.
        program, capacity = job.program, self._capacity()
        room = min(capacity * self.steps, max(MOST_STEPS_PER_CALL, job.stride or 0))
        padded = None
        if self.steps > 1:
            padded = tf.constant(np.pad(orders, [(0, capacity - epochs), (0, 0)]))
        tensors = self._arrays.tensors
        if program.mode == "xla" or padded is None:  # Copy them to the device in scope, once.
            if self._on_device is None:
                self._on_device = tf.nest.map_structure(tf.identity, tensors)
            tensors = self._on_device
        # XLA is faster in a loop whose length it knows, so there a call is whole epochs if it can.
        is_whole = program.mode == "xla" and program.has_brief_epochs
        is_whole = is_whole and not job.stride and self.steps <= room

        def call(first: int, stop: int) -> Records:
            bounds = (first, stop) if is_whole else (tf.constant(first), tf.constant(stop))
            span, measure = (tf.constant(epochs), *bounds), tf.constant(job.measure)
            arguments = tensors, padded, self._arrays.size, span, room, measure
            return job.timed(lambda: program.over_arrays(*arguments, steps=epochs * (stop - first)))

        first = 0
        while first < self.steps:
            stop = self.steps if is_whole or epochs > 1 else min(first + job.steps, self.steps)
            yield call(first, stop)
            first = stop

    def _capacity(self) -> int:
        """Return how many epochs the buffers hold."""
        in_a_call = MOST_STEPS_PER_CALL // self.steps
        in_a_buffer = math.inf if self.steps == 1 else _MOST_POSITIONS // self._arrays.rows
        return int(max(min(in_a_call, in_a_buffer, self._at_once), 1))
