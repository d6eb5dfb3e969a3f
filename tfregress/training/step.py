"""One step of training: the tape, and what is measured beside it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.training.batching import Batch, rows_in
from tfregress.training.objective import Objective

_MOST_TRACKED = 1000


@dataclass(eq=False)
class Step:
    """What is done with each batch.

    Attributes:
        own: The user's step, which takes the place of `default`.
        tracked: The weights to record after each step.
    """

    model: keras.Model
    objective: Objective
    optimizer: keras.Optimizer
    own: Callable[..., tf.Tensor] | None = None
    metrics: Sequence[keras.Metric] = ()
    tracked: Sequence[keras.Variable] = ()
    strategy: tf.distribute.Strategy = field(default_factory=tf.distribute.get_strategy)

    def __post_init__(self) -> None:
        if not self.model.trainable_variables:
            raise SettingError(
                "The model has no trainable weights. Keras finds those that add_weight makes, "
                "and not a plain tf.Variable."
            )
        if (count := self.width - 2) > _MOST_TRACKED:
            raise SettingError(f"At most {_MOST_TRACKED:,} weights are tracked, not {count:,}.")
        if not self.optimizer.built:
            self.optimizer.build(self.model.trainable_variables)

    def default(self, batch: Batch, share: float | tf.Tensor = 1.0) -> tuple[tf.Tensor, Any]:
        """Take one optimizer step, and return the loss and the outputs from before it."""
        x, y, *weight = batch
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape:
            output = self.model(x, training=True)
            value = self.objective(y, output, *weight)
            value *= tf.cast(share, value.dtype)
            scaled = self.optimizer.scale_loss(value)  # Only float16 training changes it.
        self.optimizer.apply(tape.gradient(scaled, variables), variables)
        return value, output

    def train(self, batch: Batch, measure: tf.Tensor) -> tf.Tensor:
        """Train on a batch, and return `[rows, loss, *tracked weights]`.

        Args:
            measure: Whether to update the metrics.
        """

        def on_replica(part: Batch, share: float | tf.Tensor) -> tf.Tensor:
            if self.own is None:
                value, output = self.default(part, share)
                self._measure(measure, part, lambda: output)
                return value
            self._measure(measure, part, lambda: self.model(part[0], training=False))
            value = self.own(*part)
            if not tf.is_tensor(value):
                raise SettingError(f"step must return the batch's loss, not {value!r}.")
            return tf.reduce_mean(value)

        record = self._on_replicas(on_replica, batch)
        weights = [tf.cast(tf.reshape(weight, [-1]), tf.float64) for weight in self.tracked]
        return tf.concat([record, *weights], 0)

    def score(self, batch: Batch, measure: tf.Tensor) -> tf.Tensor:
        """Return `[rows, loss]` for a batch, without training on it."""

        def on_replica(part: Batch, share: float | tf.Tensor) -> tf.Tensor:
            output = self.model(part[0], training=False)
            self._measure(measure, part, lambda: output)
            value = self.objective(part[1], output, *part[2:])
            return value * tf.cast(share, value.dtype)

        return self._on_replicas(on_replica, batch)

    @property
    def width(self) -> int:
        """The length of what `train` returns."""
        return 2 + sum(math.prod(weight.shape) for weight in self.tracked)

    @property
    def results(self) -> dict[str, float]:
        """The metrics' values, by name."""
        results: dict[str, Any] = {}
        for metric in self.metrics:
            result = metric.result()
            results |= result if isinstance(result, dict) else {metric.name: result}
        return {name: float(np.mean(value)) for name, value in results.items()}

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(weight).all() for weight in read(self.model.trainable_variables))

    @property
    def state(self) -> list[keras.Variable]:
        """All the variables that a step reads or changes, the seeds of dropout among them."""
        return [*self.model.variables, *self.optimizer.variables, *self.objective.variables]

    def _measure(self, wanted: tf.Tensor, batch: Batch, output: Callable[[], Any]) -> None:
        def update() -> None:
            predicted = output()
            for metric in self.metrics:
                metric.update_state(batch[1], predicted)

        if self.metrics:
            tf.cond(wanted, update, lambda: None)

    def _on_replicas(self, on_replica: Callable[..., tf.Tensor], batch: Batch) -> tf.Tensor:
        """Give each device its part of this worker's batch, and add up their losses.

        The optimizer adds up their gradients, so each loss is scaled by its share of all the rows.
        """
        if self.strategy.num_replicas_in_sync == 1:
            return _record(rows_in(batch), on_replica(batch, 1.0))
        devices = len(self.strategy.extended.worker_devices)

        def on_part(batch: Batch) -> tf.Tensor:
            context = tf.distribute.get_replica_context()
            device = context.replica_id_in_sync_group % devices
            start, stop = (rows_in(batch) * edge // devices for edge in (device, device + 1))
            rows = tf.cast(stop - start, tf.float64)
            part = tf.nest.map_structure(lambda field: field[start:stop], batch)
            value = on_replica(part, rows / context.all_reduce("SUM", rows))
            return _record(rows, tf.where(rows > 0, value, 0))

        return self.strategy.reduce("SUM", self.strategy.run(on_part, (batch,)), axis=None)


def _record(*values: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.cast(value, tf.float64) for value in values])


def weight_names(weights: Sequence[keras.Variable]) -> list[str]:
    """Name each number: `w1`, `w2` and `b` for a kernel and a bias, or else by its variable."""
    names = [{"kernel": "w", "bias": "b"}.get(weight.name, weight.name) for weight in weights]
    if len(set(names)) < len(names):
        names = [f"{weight.path}_" for weight in weights]
    sizes = [math.prod(weight.shape) for weight in weights]
    return [
        name.removesuffix("_") if size == 1 else f"{name}{index + 1}"
        for name, size in zip(names, sizes, strict=True)
        for index in range(size)
    ]


def read(variables: Sequence[keras.Variable]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def write(variables: Sequence[keras.Variable], values: Iterable[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
