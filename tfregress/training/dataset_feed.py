"""Batches from a Dataset's iterator."""

import math
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import DataError, TFRegressWarning
from tfregress.layers.internals import has_stateful_stage
from tfregress.rows.threads import cores
from tfregress.training.batching import Batch, lean_options, nbytes, repeated, rows_in, unpacked
from tfregress.training.feeds import Calls, Feed, Job
from tfregress.training.step_logs import Records

_BYTES_AHEAD = 2**27


def check_dataset(dataset: Any, name: str, cure: str | None) -> None:
    """Refuse a Dataset of single rows. Refuse one that never ends too, if there is a `cure`."""
    if not isinstance(dataset, tf.data.Dataset):
        return
    x, y, _ = keras.utils.unpack_x_y_sample_weight(dataset.element_spec)
    firsts = [tf.nest.flatten(part)[0] for part in (x, y)]
    if any(isinstance(spec, tf.TensorSpec) and spec.shape.rank == 0 for spec in firsts):
        raise DataError(f"{name} gives single rows. Call its batch method.")
    if cure and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise DataError(f"{name} never ends. Leave out repeat, or {cure}.")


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
        self._has_length = length > 0
        #: For each iterator to come, the epochs that it covers.
        self._spans: list[int] = []
        #: The epochs that the present iterator has after the present one.
        self._more = 0
        self._ahead: dict[int, tf.data.Dataset] = {}
        self._iterator: Any = None
        #: The first batch of an epoch that has begun, as an `Optional`.
        self._first: Any = None
        self._sample: Batch | None = None
        self._had_nan: list[np.ndarray] = []

    def sample(self) -> Batch:
        if self._sample is None:
            self._sample = unpacked(self._begin_epoch())
        return self._sample

    def spread(self, count: int) -> list[Batch]:
        if self._adapter is not None:  # Its batches may be there to be read only once.
            return [self.sample()]
        steps = self.steps or count
        batches = self._dataset.take(steps).shard(math.ceil(steps / count), 0)
        return list(batches) or [self.sample()]

    def expect(self, epochs: int, at_once: int) -> None:
        # One iterator for several epochs keeps the steps going while a shuffle refills. It would
        # change the draws of a seeded random stage, which start again in each new iterator.
        is_plain = self._has_length and not (self._limit or self._adapter)
        if is_plain and at_once > 1 and not has_stateful_stage(self._dataset):
            self._spans = [min(at_once, epochs - start) for start in range(0, epochs, at_once)]
            self.sample()  # The first epoch has an iterator to itself.
            self._spans[0] -= 1

    def run(self, job: Job, epochs: int = 1) -> Calls:
        size = None if job.program.compiles_every_shape else int(rows_in(self.sample()))
        upcoming, taken, self._had_nan = self._begin_epoch(), 0, []
        limit = self.steps if self._more else self._limit

        def call() -> Records:
            most = min(job.steps, limit - taken) if limit else job.steps
            records, had_nan = job.program.over_iterator(
                self._iterator, upcoming, size, tf.constant(most), tf.constant(job.measure)
            )
            self._had_nan.append(had_nan)
            return records

        try:
            while upcoming.has_value():
                records = job.timed(call)
                yield records
                taken += len(records)
                if taken == limit:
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
            for _ in range((self.steps or 1) - 1 if self._more or self._limit else 0):
                self._iterator.get_next_as_optional()
            self._end_epoch()

    def restart(self) -> None:
        self._spans, self._more = [], 0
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
            self._iterator = self._open()
            first = self._iterator.get_next_as_optional()
        if not first.has_value():
            raise DataError(
                "An epoch of the data has no batches. A Dataset is iterated afresh for each epoch, "
                "so from_generator needs a function that makes a new generator each time. A "
                "generator itself must last for all the epochs."
            )
        self._first = first
        return first

    def _open(self) -> Any:
        if self._adapter is not None:  # It works ahead by itself.
            return iter(self._dataset)
        epochs = max(self._spans.pop(0), 1) if self._spans else 1
        if epochs not in self._ahead:
            depth = 8 if epochs == 1 else min(_BYTES_AHEAD // nbytes(self._sample) + 2, 1000)
            options = lean_options(tuned=cores() > 2).merge(self._dataset.options())
            ahead = repeated(self._dataset, epochs).prefetch(depth)
            self._ahead[epochs] = ahead.with_options(options)
        self._more = epochs - 1
        return iter(self._ahead[epochs])

    def _end_epoch(self) -> None:
        self._first = None
        if self._more:
            self._more -= 1
        elif not self._limit:
            self._iterator = None
        if self._adapter is not None:
            self._adapter.on_epoch_end()
