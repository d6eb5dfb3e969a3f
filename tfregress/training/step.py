"""One step of training: the tape, and what is measured beside it."""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.utils import unpack_x_y_sample_weight as unpack

from tfregress.errors import SettingError
from tfregress.layers import internals
from tfregress.training.batching import Batch, rows_in
from tfregress.training.compiled import Compiled, overrides
from tfregress.training.replicas import Replicas
from tfregress.training.snapshots import preserved
from tfregress.training.step_logs import Logs, Names, as_scalars

_MOST_TRACKED = 1000


@dataclass(eq=False)
class Step:
    """What is done with each batch, while the compile settings are applied.

    Attributes:
        own: The user's step. It comes before a model's own `train_step`, and that before `default`.
        tracked: The weights to record after each step.
        as_keras: Whether the run stands in for `model.fit`, and so logs only what that would.
        captured: The variables that the traced step uses, beside those that Keras knows of.
    """

    compiled: Compiled
    own: Callable[..., Any] | None = None
    tracked: Sequence[keras.Variable] = ()
    as_keras: bool = False
    replicas: Replicas = field(default_factory=Replicas)
    captured: Sequence[tf.Variable] = ()

    def __post_init__(self) -> None:
        self.model: keras.Model = self.compiled.model
        self.optimizer: keras.Optimizer = self.compiled.optimizer
        self.has_train_step = self.own is None and overrides(self.model, "train_step")
        if (count := sum(math.prod(weight.shape) for weight in self.tracked)) > _MOST_TRACKED:
            raise SettingError(f"At most {_MOST_TRACKED:,} weights are tracked, not {count:,}.")

    def default(self, batch: Batch, share: Any) -> tuple[tf.Tensor, Any]:
        """Take one optimizer step, and return the loss and the outputs from before it."""
        with tf.GradientTape() as tape:
            loss, output = self.loss_and_output(batch, training=True)
            shared = loss * tf.cast(share, loss.dtype)
            scaled = self.optimizer.scale_loss(shared)  # Only float16 training changes it.
        if weights := self.model.trainable_weights:
            self.optimizer.apply_gradients(
                zip(tape.gradient(scaled, weights), weights, strict=True)
            )
        else:
            warnings.warn("The model does not have any trainable weights.", stacklevel=2)
        return loss, output

    def loss_and_output(self, batch: Batch, training: bool) -> tuple[tf.Tensor, Any]:
        x, y, weight = unpack(batch)
        output = internals.call(self.model, x, training)
        return internals.compute_loss(self.model, x, y, output, weight, training=training), output

    def train(self, batch: Batch, measure: Any) -> tuple[Names, tf.Tensor]:
        """Train on a batch, and return the step's record.

        Args:
            measure: Whether to update the metrics. It is a bool or a tensor.
        """

        def on_replica(part: Batch, share: Any) -> tuple[Logs, Logs]:
            if self.own is not None:
                logs = _if(measure, lambda: self._measure_apart(part))
                return self._own_logs(part), logs
            if self.has_train_step:
                return {}, self.model.train_step(part)
            return self._report(part, *self.default(part, share), share, measure)

        names, record = self.replicas.run(on_replica, batch)
        weights = [tf.cast(tf.reshape(weight, [-1]), tf.float64) for weight in self.tracked]
        return names, tf.concat([record, *weights], 0)

    def score(self, batch: Batch, measure: Any) -> tuple[Names, tf.Tensor]:
        """Return the record of a batch, without training on it."""

        def on_replica(part: Batch, share: Any) -> tuple[Logs, Logs]:
            if overrides(self.model, "test_step"):
                return {}, self.model.test_step(part)
            return self._report(part, *self.loss_and_output(part, training=False), share, measure)

        return self.replicas.run(on_replica, batch)

    def build(self, batch: Batch) -> None:
        """Make the variables ahead, where Keras can. The step's first trace makes any others."""
        if self.has_loss:
            with contextlib.suppress(Exception):  # If the cause is real, the step will report it.
                internals.build(self.model, batch)

    @property
    def has_loss(self) -> bool:
        """Whether `compute_loss` gives what the step lowers."""
        return not self.has_train_step and (self.own is None or self.compiled.loss is not None)

    @property
    def reads_batch_size(self) -> bool:
        """Whether the step may go by the batch's static size, as Keras's several losses do."""
        is_own = any(overrides(self.model, name) for name in ("train_step", "test_step"))
        return is_own or internals.has_several_losses(self.model)

    @property
    def has_metrics(self) -> bool:
        if self.own is not None:
            return internals.compiled_metrics(self.model) is not None
        return self.has_train_step or self._logs_more_than_the_loss

    @property
    def has_test_metrics(self) -> bool:
        return overrides(self.model, "test_step") or self._logs_more_than_the_loss

    @property
    def _logs_more_than_the_loss(self) -> bool:
        if self.as_keras or overrides(self.model, "compute_metrics"):
            return True
        return any(each is not internals.loss_tracker(self.model) for each in self.model.metrics)

    def logs(self, means: Mapping[str, float], so_far: Logs) -> Logs:
        """Join the loop's own means to Keras's logs, whose loss is rounded to float32."""
        return dict(so_far) if self.as_keras else {**means, **so_far, **means}

    def final_logs(self, so_far: Logs) -> Logs:
        """Return the metrics at the end of an epoch, given the logs of its last step."""
        metrics = internals.compiled_metrics(self.model)
        if self.own is not None and metrics is not None and "loss" not in so_far:
            return metrics.result()
        results = self.model.get_metrics_result()
        if set(results) == set(so_far):  # Otherwise Keras keeps the last step's own logs.
            return results
        # A step's record holds only the mean of a metric that has several values.
        return so_far | {k: value for k, value in results.items() if k in so_far and np.ndim(value)}

    @property
    def variables(self) -> list[keras.Variable]:
        """The variables of the model and of its optimizers, the seeds of dropout among them."""
        parts = [self.optimizer, *vars(self.model).values()]
        optimizers = dict.fromkeys(part for part in parts if isinstance(part, keras.Optimizer))
        own = [*self.model.trainable_variables, *internals.running_state(self.model)]
        return [*own, *(variable for each in optimizers for variable in each.variables)]

    @property
    def state(self) -> list[Any]:
        """All the variables that decide what the next step does."""
        return [*self.variables, *self.captured]

    def unseen(self) -> contextlib.AbstractContextManager[None]:
        """Let a block call the model, and then undo all that a call changes."""
        running = internals.running_state(self.model)
        return preserved([*running, *self.model.metrics_variables, *self.captured])

    def _report(
        self, batch: Batch, loss: tf.Tensor, output: Any, share: Any, measure: Any
    ) -> tuple[Logs, Logs]:
        def update() -> Logs:
            x, y, weight = unpack(batch)
            unshared = loss * self.replicas.count
            internals.loss_tracker(self.model).update_state(unshared, rows_in(batch))
            return self.model.compute_metrics(x, y, output, sample_weight=weight)

        return {"loss": tf.cast(loss, tf.float64) * share}, _if(measure, update)

    def _measure_apart(self, batch: Batch) -> Logs:
        """The user's step does not show its outputs, so the model is called once more."""
        if (metrics := internals.compiled_metrics(self.model)) is None:
            return {}
        x, y, weight = unpack(batch)
        metrics.update_state(y, self.model(x, training=False), weight)
        return metrics.result()

    def _own_logs(self, batch: Batch) -> Logs:
        assert self.own is not None
        returned = self.own(*batch) if isinstance(batch, tuple) else self.own(batch)
        if isinstance(returned, Mapping):
            return dict(returned)
        if not tf.is_tensor(returned):
            raise SettingError(
                f"step must return the batch's loss, or a dict of values, not {returned!r}."
            )
        return {"loss": returned}


def _if(wanted: Any, measure: Callable[[], Logs]) -> Logs:
    """Return some logs if they are wanted. In a graph that asks at each step, else zeros."""
    if isinstance(wanted, bool):
        return measure() if wanted else {}
    logs: Logs = {}

    def measured() -> Logs:
        logs.update(as_scalars(measure()))
        return logs

    return tf.cond(wanted, measured, lambda: dict.fromkeys(logs, tf.zeros([], tf.float64)))
