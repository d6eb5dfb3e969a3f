"""Dividing a batch among the devices of a `tf.distribute` strategy."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import tensorflow as tf

from tfregress.layers.internals import scale_loss_for_distribution
from tfregress.training.batching import Batch, rows_in
from tfregress.training.step_logs import Logs, Names, as_row

#: Takes a device's rows and the factor for their loss. Returns its values and Keras's logs.
OnReplica: TypeAlias = Callable[[Batch, Any], tuple[Logs, Logs]]


@dataclass(frozen=True)
class Replicas:
    """Gives the devices even parts, and weighs their losses so that every row counts the same."""

    strategy: tf.distribute.Strategy = field(default_factory=tf.distribute.get_strategy)

    @property
    def count(self) -> int:
        return self.strategy.num_replicas_in_sync

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Enter the strategy's scope, unless the caller is in it."""
        is_in_scope = tf.distribute.get_strategy() is self.strategy
        return contextlib.nullcontext() if is_in_scope else self.strategy.scope()

    def run(self, on_replica: OnReplica, batch: Batch) -> tuple[Names, tf.Tensor]:
        """Give each device its part of this worker's batch, and add up their records."""
        if self.count == 1:
            return as_row(rows_in(batch), *on_replica(batch, 1.0))
        devices, found = len(self.strategy.extended.worker_devices), []

        def on_part(batch: Batch) -> tf.Tensor:
            device = tf.distribute.get_replica_context().replica_id_in_sync_group % devices
            start, stop = (self.edge(rows_in(batch), at, devices) for at in (device, device + 1))
            part = tf.nest.map_structure(lambda field: field[start:stop], batch)
            rows = tf.cast(stop - start, tf.float64)
            of_batch, so_far = on_replica(part, self.share(rows))
            names, row = as_row(rows, of_batch, so_far)
            found.append(names)
            # The devices' own values add up, and their logs are averaged.
            own, logs = tf.split(row, [1 + len(names.of_batch), len(names.so_far)])
            return tf.concat([tf.where(rows > 0, own, 0), logs / self.count], 0)

        rows = self.strategy.run(on_part, (batch,))
        return found[0], self.strategy.reduce("SUM", rows, axis=None)

    def edge(self, rows: tf.Tensor, device: tf.Tensor, devices: int) -> tf.Tensor:
        """Return the first of a device's rows."""
        return rows * device // devices

    def share(self, rows: tf.Tensor) -> Any:
        """Return the factor that corrects Keras's equal weight for each device's mean loss."""
        equal = scale_loss_for_distribution(tf.ones([], tf.float64))  # It is rounded to float32.
        return rows / tf.distribute.get_replica_context().all_reduce("SUM", rows) / equal


class KerasReplicas(Replicas):
    """Divides a batch as `model.fit` does, where a short part counts as much as a full one."""

    def edge(self, rows: tf.Tensor, device: tf.Tensor, devices: int) -> tf.Tensor:
        rounded_up = (rows + devices - 1) // devices
        return tf.minimum(device * rounded_up, rows)

    def share(self, rows: tf.Tensor) -> Any:
        return 1.0
