"""Batches that the compiled step gathers from arrays."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfregress.training.batching import Batch, InMemory, gather, holds_nan
from tfregress.training.feeds import MOST_STEPS_PER_CALL, Calls, Feed, Job
from tfregress.training.programs import Program
from tfregress.training.step_logs import Records

_MOST_POSITIONS = 2**22
_STEPS_IN_A_LONG_EPOCH = 200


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
        return max(min(job.steps // self.steps, self._capacity(job.program)), 1)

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
        program, capacity = job.program, self._capacity(job.program)
        room = min(capacity * self.steps, max(MOST_STEPS_PER_CALL, job.stride or 0))
        # Compiling a short last batch takes as long as the rest. In a long epoch it does not pay.
        size, full = self._arrays.size, self._arrays.rows // self._arrays.size
        looped = full if self._has_long_epochs(program) else self.steps
        padded = None
        if self.steps > 1:
            padded = tf.constant(
                np.pad(orders[:, : looped * size], [(0, capacity - epochs), (0, 0)])
            )
        tensors = self._arrays.tensors
        if program.mode == "xla" or padded is None:  # Copy them to the device in scope, once.
            if self._on_device is None:
                self._on_device = tf.nest.map_structure(tf.identity, tensors)
            tensors = self._on_device
        # XLA is faster in a loop whose length it knows, so there a call is whole epochs if it can.
        is_whole = program.mode == "xla" and program.has_brief_epochs
        is_whole = is_whole and not job.stride and self.steps <= room
        measure = tf.constant(job.measure)

        def call(first: int, stop: int) -> Records:
            parts, end = [], min(stop, looped)
            if first < end:
                bounds = (first, end) if is_whole else (tf.constant(first), tf.constant(end))
                arguments = tensors, padded, size, (tf.constant(epochs), *bounds), room, measure
                parts.append(program.over_arrays(*arguments, steps=epochs * (end - first)))
            if stop > looped:
                last = gather(self._arrays.tensors, orders[0, looped * size :])
                parts.append(program.on_batch(last, measure))
            return Records.joined(parts)

        first = 0
        while first < self.steps:
            stop = self.steps if is_whole or epochs > 1 else min(first + job.steps, self.steps)
            yield job.timed(functools.partial(call, first, stop))
            first = stop

    def _has_long_epochs(self, program: Program) -> bool:
        """Tell whether each epoch is a call of its own, with its short batch outside XLA."""
        is_compiled = program.mode == "xla" and not program.compiles_every_shape
        return is_compiled and self.steps >= _STEPS_IN_A_LONG_EPOCH

    def _capacity(self, program: Program) -> int:
        """Return how many epochs the buffers hold."""
        if self._has_long_epochs(program):
            return 1
        in_a_call = MOST_STEPS_PER_CALL // self.steps
        in_a_buffer = math.inf if self.steps == 1 else _MOST_POSITIONS // self._arrays.rows
        return int(max(min(in_a_call, in_a_buffer, self._at_once), 1))
