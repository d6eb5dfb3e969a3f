"""Feeding a program its batches: from arrays on the device, or from any Dataset."""

import itertools
import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfregress.errors import DataError, TFRegressWarning
from tfregress.rows.threads import cores
from tfregress.training.batching import Batch, InMemory, gather, holds_nan, lean_options, rows_in
from tfregress.training.programs import Program
from tfregress.training.recognition import arrays_of
from tfregress.training.records import Records

Data: TypeAlias = tf.data.Dataset | InMemory
#: The records of one call after another.
Calls: TypeAlias = Generator[Records, None, None]

# Calls are short, so that progress and Ctrl-C stay prompt. Where they end changes no result.
_SECONDS_PER_CALL = 0.25
_STEPS_PER_CALL = {"xla": 50_000, "graph": 5000, "eager": 100}
# Workers must end their calls at the same step, so they cannot go by the clock.
_STEPS_PER_SHARED_CALL = 200
_MOST_POSITIONS = 2**22


@dataclass(frozen=True)
class Job:
    """What a feed is to do with its batches.

    Attributes:
        measure: Whether the steps update the metrics.
        stride: The steps in each call, if something must happen between them.
        before_call: What to do before each call.
    """

    program: Program
    measure: bool = True
    stride: int | None = None
    before_call: Callable[[], None] = lambda: None

    @property
    def steps(self) -> int:
        """How many steps the next call should take."""
        if self.stride or tf.distribute.has_strategy():
            return self.stride or _STEPS_PER_SHARED_CALL
        affordable = _SECONDS_PER_CALL / self.program.seconds
        return int(np.clip(affordable, 1, _STEPS_PER_CALL[self.program.mode]))

    def timed(self, call: Callable[[], Records]) -> Records:
        self.before_call()
        started = time.perf_counter()
        records = call()
        self.program.seconds = (time.perf_counter() - started + 1e-6) / len(records)
        return records


class Feed(ABC):
    """The batches of one epoch after another. Arrays are shuffled only after `expect`.

    Attributes:
        steps: The batches in an epoch, once that is known.
        spec: The batches' `tf.TensorSpec`s.
    """

    steps: int | None
    spec: Batch

    @property
    def specs(self) -> list[Batch]:
        """The batches' specs, and then narrower ones that hold for batches like the first."""

        def narrowed(known: Callable[[int], bool]) -> Batch:
            def narrow(spec: Any, field: Any) -> Any:
                if not isinstance(spec, tf.TensorSpec):
                    return None if field is None else spec
                axes = [size if known(axis) else None for axis, size in enumerate(field.shape)]
                return tf.TensorSpec(spec.shape.merge_with(axes), spec.dtype)

            return tf.nest.map_structure(narrow, self.spec, self.sample())

        specs = map(narrowed, [lambda _: False, lambda axis: axis > 0, lambda _: True])
        return list({repr(spec): spec for spec in specs}.values())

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

    @abstractmethod
    def spread(self, count: int) -> list[Batch]:
        """Return up to `count` batches from all over an epoch."""

    def expect(self, epochs: int, at_once: int) -> None:  # noqa: B027
        """Prepare for a run of so many epochs, which asks for at most `at_once` at a time."""

    def most_epochs(self, job: Job) -> int:
        """Tell how many epochs `run` can be asked for at once."""
        return 1

    @abstractmethod
    def run(self, job: Job, epochs: int = 1) -> Calls:
        """Run some epochs."""

    def replay(self, job: Job) -> Callable[[range], None]:
        """After a `run` of several epochs, return a function that runs some of them again."""
        raise NotImplementedError

    @abstractmethod
    def had_nan(self, step: int) -> bool:
        """Tell whether a batch of the latest `run` held NaN or an infinity."""

    @abstractmethod
    def skip(self, epochs: int) -> None:
        """Pass over some epochs."""

    def in_order(self) -> "Feed":
        """Return a feed of the same data that uses up none of this one's shuffles."""
        return self

    def restart(self) -> None:  # noqa: B027
        """Make the next epoch begin with the first batch."""


def feed_of(data: Data, steps: int | None = None, adapter: Any = None) -> Feed:
    arrays = arrays_of(data)
    if arrays is None or steps not in (None, arrays.steps):
        return DatasetFeed(data, steps, adapter)
    return ArrayFeed(arrays)


def check_dataset(dataset: tf.data.Dataset, name: str, cure: str | None) -> None:
    """Refuse a Dataset of single rows. Refuse one that never ends too, if there is a `cure`."""
    specs = tf.nest.flatten(dataset.element_spec)
    if any(isinstance(spec, tf.TensorSpec) and spec.shape.rank == 0 for spec in specs):
        raise DataError(f"{name} gives single rows. Call its batch method.")
    if cure and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise DataError(f"{name} never ends. Leave out repeat, or {cure}.")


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
        room = min(capacity * self.steps, max(_STEPS_PER_CALL["xla"], job.stride or 0))
        padded = None
        if self.steps > 1:
            padded = tf.constant(np.pad(orders, [(0, capacity - epochs), (0, 0)]))
        tensors = self._arrays.tensors
        if program.mode == "xla" or padded is None:  # Copy them to the device in scope, once.
            if self._on_device is None:
                self._on_device = tf.nest.map_structure(tf.identity, tensors)
            tensors = self._on_device
        is_whole = program.takes_whole_epochs and not job.stride and self.steps <= room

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
        in_a_call = _STEPS_PER_CALL["xla"] // self.steps
        in_a_buffer = math.inf if self.steps == 1 else _MOST_POSITIONS // self._arrays.rows
        return int(max(min(in_a_call, in_a_buffer, self._at_once), 1))


class DatasetFeed(Feed):
    """Iterates a Dataset afresh for each epoch, as Keras does, while `tf.data` works ahead.

    Args:
        steps: The length of an epoch. Each then goes on where the last one ended.
        adapter: Keras's adapter of a `PyDataset` or a generator, which is told of each epoch.
    """

    def __init__(self, dataset: tf.data.Dataset, steps: int | None, adapter: Any) -> None:
        self.spec, self._dataset = dataset.element_spec, dataset
        self._limit, self._adapter = steps, adapter
        length = int(dataset.cardinality()) if adapter is None else adapter.num_batches or 0
        self.steps = steps or (length if length > 0 else None)
        self._ahead = dataset
        if adapter is None:
            options = lean_options(tuned=cores() > 2).merge(dataset.options())
            self._ahead = dataset.prefetch(8).with_options(options)
        self._iterator: Any = None
        #: The first batch of an epoch that has begun, as an `Optional`.
        self._first: Any = None
        self._sample: Batch | None = None
        self._had_nan: list[np.ndarray] = []

    def sample(self) -> Batch:
        if self._sample is None:
            self._sample = self._begin_epoch().get_value()
        return self._sample

    def spread(self, count: int) -> list[Batch]:
        if self._adapter is not None:  # Its batches may be there to be read only once.
            return [self.sample()]
        steps = self.steps or count
        batches = self._dataset.take(steps).shard(math.ceil(steps / count), 0)
        return list(batches) or [self.sample()]

    def run(self, job: Job, epochs: int = 1) -> Calls:
        size = None if job.program.compiles_every_shape else int(rows_in(self.sample()))
        upcoming, taken, self._had_nan = self._begin_epoch(), 0, []

        def call() -> Records:
            most = min(job.steps, self._limit - taken) if self._limit else job.steps
            records, had_nan = job.program.over_iterator(
                self._iterator, upcoming, size, tf.constant(most), tf.constant(job.measure)
            )
            self._had_nan.append(had_nan)
            return records

        try:
            while upcoming.has_value():
                yield (records := job.timed(call))
                taken += len(records)
                if taken == self._limit:
                    return
                upcoming = self._iterator.get_next_as_optional()
            self._iterator, self.steps = None, self.steps or taken
            if self._limit:
                warnings.warn(
                    f"Your input ran out of data after {taken:,} of the epoch's {self._limit:,} "
                    "steps. To go round it, call the Dataset's repeat method.",
                    TFRegressWarning,
                    stacklevel=2,
                )
        finally:
            self._end_epoch()

    def had_nan(self, step: int) -> bool:
        return bool(np.concatenate(self._had_nan)[step])

    def skip(self, epochs: int) -> None:
        for _ in range(epochs):
            self._begin_epoch()
            for _ in range((self._limit or 1) - 1):
                self._iterator.get_next_as_optional()
            self._end_epoch()

    def restart(self) -> None:
        self._end_epoch()
        self._iterator = None

    def _begin_epoch(self) -> Any:
        """Return the first batch of the epoch that has begun, or else begin one."""
        if self._first is not None:
            return self._first
        if self._adapter is not None:
            self._adapter.on_epoch_begin()
        first = None if self._iterator is None else self._iterator.get_next_as_optional()
        if first is None or not first.has_value():
            self._iterator = iter(self._ahead)
            first = self._iterator.get_next_as_optional()
        if not first.has_value():
            raise DataError(
                "An epoch of the data has no batches. A Dataset is iterated afresh for each epoch, "
                "so from_generator needs a function that makes a new generator each time. A "
                "generator itself must last for all the epochs."
            )
        self._first = first
        return first

    def _end_epoch(self) -> None:
        self._first = None
        if not self._limit:
            self._iterator = None
        if self._adapter is not None:
            self._adapter.on_epoch_end()
