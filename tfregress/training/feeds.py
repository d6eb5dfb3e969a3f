"""Feeding a program its batches: from arrays on the device, or from any Dataset."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfregress.errors import DataError
from tfregress.rows.threads import cores
from tfregress.training.batching import (
    Batch,
    InMemory,
    lean_options,
    nbytes,
    repeated,
    rows_in,
)
from tfregress.training.programs import Program
from tfregress.training.recognition import arrays_of

Data: TypeAlias = tf.data.Dataset | InMemory
#: For each step of a call: whether it began an epoch, and its record.
Steps: TypeAlias = tuple[np.ndarray, np.ndarray]

# A call is kept to a second or so, so that progress and Ctrl-C stay prompt.
_WORK_PER_CALL = 2e10
_STEPS_PER_CALL = {"xla": 50_000, "graph": 5000, "eager": 100}
_STEPS_PER_SHARED_CALL = 200
_SECONDS_PER_CALL = 0.5
_BYTES_AHEAD = 2**27
_MOST_POSITIONS = 2**22


class Feed(ABC):
    """The batches of one epoch after another. Arrays are shuffled only after `expect`.

    Attributes:
        steps: The batches in an epoch, once that is known.
        spec: The batches' `tf.TensorSpec`s.
    """

    steps: int | None
    spec: Batch

    @property
    def fixed_shapes(self) -> bool:
        """Whether the batches differ in nothing but their number of rows."""
        return all(
            isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_fully_defined()
            for spec in tf.nest.flatten(self.spec)
        )

    @abstractmethod
    def sample(self) -> Batch:
        """Return a batch, without using it up."""

    def expect(self, epochs: int, at_once: int) -> None:  # noqa: B027
        """Prepare for a run of so many epochs, which asks for at most `at_once` at a time."""

    @abstractmethod
    def most_epochs(self, program: Program) -> int:
        """Tell how many epochs `run` can be asked for at once."""

    @abstractmethod
    def run(self, program: Program, epochs: int, measure: Any) -> Iterator[Steps]:
        """Run some epochs, and yield the steps of each call."""

    @abstractmethod
    def skip(self, epochs: int) -> None:
        """Pass over the shuffles of some epochs."""


def feed_of(data: Data) -> Feed:
    arrays = arrays_of(data)
    return DatasetFeed(data) if arrays is None else ArrayFeed(arrays)


class ArrayFeed(Feed):
    """Hands a call all the rows, and the order in which each epoch takes them."""

    steps: int

    def __init__(self, arrays: InMemory) -> None:
        self._arrays, self.steps, self._at_once = arrays, arrays.steps, 1
        self.spec = arrays.spec
        self._orders: Iterator[np.ndarray] | None = None
        self._tensors: Batch | None = None
        self._call_sizes: dict[Program, int] = {}

    def sample(self) -> Batch:
        return next(self._arrays.spread(1))

    def expect(self, epochs: int, at_once: int) -> None:
        self._at_once = at_once
        if self._arrays.orders and self.steps > 1:
            self._orders = itertools.chain.from_iterable(self._arrays.orders(epochs))

    def most_epochs(self, program: Program) -> int:
        in_a_call = self._steps_per_call(program) // self.steps
        in_a_buffer = math.inf if self.steps == 1 else _MOST_POSITIONS // self._arrays.rows
        return int(max(min(in_a_call, in_a_buffer, self._at_once), 1))

    def run(self, program: Program, epochs: int, measure: Any) -> Iterator[Steps]:
        # Each call has buffers of the same shape, so that it is compiled once.
        capacity, size = self.most_epochs(program), self._arrays.size
        orders = None if self.steps == 1 else self._next_orders(epochs, capacity)
        if self._tensors is None:
            self._tensors = self._arrays.tensors
            if program.mode == "xla" or orders is None:  # Copy them to the device in scope, once.
                self._tensors = tf.nest.map_structure(tf.identity, self._tensors)
        for start in range(0, self.steps, per_call := self._steps_per_call(program)):
            steps = range(start, min(start + per_call, self.steps))
            part = orders
            if orders is not None and len(steps) < self.steps:
                part = orders[:, steps.start * size : steps.stop * size]
            blank = tf.zeros([capacity, len(steps), program.width], tf.float64)
            filled = program.over_arrays(
                self._tensors, part, tf.constant(epochs), size, blank, measure
            )
            yield (
                np.tile(np.equal(steps, 0), epochs),
                filled.numpy()[:epochs].reshape(-1, program.width),
            )

    def skip(self, epochs: int) -> None:
        for _ in itertools.islice(self._orders or (), epochs):
            pass

    def _steps_per_call(self, program: Program) -> int:
        if program not in self._call_sizes:
            affordable = math.ceil(_WORK_PER_CALL / program.work(self.sample()))
            self._call_sizes[program] = min(affordable, _most_steps(program))
        return self._call_sizes[program]

    def _next_orders(self, epochs: int, capacity: int) -> tf.Tensor:
        """Return `[capacity, rows]` positions, of which the first `epochs` are used."""
        orders = np.zeros((capacity, self._arrays.rows), np.int32)
        coming = self._orders or itertools.repeat(np.arange(self._arrays.rows))
        orders[:epochs] = list(itertools.islice(coming, epochs))
        return tf.constant(orders)


class DatasetFeed(Feed):
    """Iterates a Dataset afresh for each epoch, while `tf.data` prepares the coming batches.

    The first epoch is opened at once, since its first batch decides the sizes.
    """

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self.spec = dataset.element_spec
        self.steps = count if (count := int(dataset.cardinality())) >= 0 else None
        self._numbered = dataset.enumerate()
        self._by_epochs: dict[int, tf.data.Dataset] = {}
        self._opened: tuple[Any, Any] | None = self._open(1)
        self._sample = self._opened[1].get_value()[1]
        self._size = int(rows_in(self._sample))

    def sample(self) -> Batch:
        return self._sample

    def most_epochs(self, program: Program) -> int:
        return 1 if self._opened or not self.steps else max(_most_steps(program) // self.steps, 1)

    def run(self, program: Program, epochs: int, measure: Any) -> Iterator[Steps]:
        iterator, first = self._next(epochs)
        # Workers must end their calls at the same step, so they cannot go by the clock.
        seconds = tf.constant(
            math.inf if tf.distribute.has_strategy() else _SECONDS_PER_CALL, "float64"
        )
        most, taken = tf.constant(_most_steps(program)), 0
        while first.has_value():
            numbers, records = program.over_iterator(
                iterator, first, self._size, most, seconds, measure
            )
            taken += len(numbers)
            yield numbers.numpy() == 0, records.numpy()
            first = iterator.get_next_as_optional()
        self.steps = self.steps or taken

    def skip(self, epochs: int) -> None:
        for _ in range(epochs):
            self._next(1)

    def _next(self, epochs: int) -> tuple[Any, Any]:
        opened, self._opened = self._opened or self._open(epochs), None
        return opened

    def _open(self, epochs: int) -> tuple[Any, Any]:
        """Return an iterator over so many epochs, and its first element."""
        if epochs not in self._by_epochs:
            # A deep buffer keeps the steps going while a shuffle refills for the next epoch.
            depth = 8 if epochs == 1 else min(_BYTES_AHEAD // nbytes(self._sample) + 2, 1000)
            ahead = repeated(self._numbered, epochs).prefetch(depth)
            self._by_epochs[epochs] = ahead.with_options(
                lean_options(tuned=cores() > 2).merge(self._numbered.options())
            )
        iterator = iter(self._by_epochs[epochs])
        if not (first := iterator.get_next_as_optional()).has_value():
            raise no_batches()
        return iterator, first


def no_batches() -> DataError:
    return DataError(
        "An epoch of the Dataset has no batches. It is iterated afresh for each epoch, so "
        "from_generator needs a function that makes a new generator each time."
    )


def _most_steps(program: Program) -> int:
    most = _STEPS_PER_CALL[program.mode]
    return min(most, _STEPS_PER_SHARED_CALL) if tf.distribute.has_strategy() else most
