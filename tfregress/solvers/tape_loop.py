"""The `GradientTape` loop: many steps in one compiled call."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from tfregress.blocks.batches import Batch, Stack, local_devices
from tfregress.model import LinearModel
from tfregress.objectives import Loss

Mode: TypeAlias = Literal["xla", "graph", "eager"]


def model_inputs(model: LinearModel, batch: Batch) -> Any:
    return batch.numbers if model.categorical is None else (batch.numbers, batch.codes)


class TapeLoop:
    """Runs up to `capacity` steps on a stack of batches, without returning to Python.

    Args:
        limit: The loss at which to give up, because descent has diverged.
        track_weights: Whether to record the weights beside the loss at each step.
    """

    def __init__(
        self,
        model: LinearModel,
        loss: Loss,
        optimizer: keras.Optimizer,
        capacity: int,
        limit: float,
        mode: Mode,
        track_weights: bool = False,
    ) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self._capacity, self._limit, self._mode = capacity, limit, mode
        self._tracked = [model.affine.bias, model.affine.kernel] if track_weights else []
        self._strategy = tf.distribute.get_strategy()
        self._compiled: Callable[..., tuple[tf.Tensor, tf.Tensor]] | None = None
        optimizer.build(model.trainable_variables)

    def __call__(self, stack: Stack, count: int) -> np.ndarray:
        """Return `[steps, 1 + tracked]`: the loss, and any tracked weights, before each step.

        There are fewer than `count` rows only if the last one's loss is past the limit.
        """
        arguments = stack, tf.constant(count)
        if self._compiled is None:
            self._compiled = self._compile(*arguments)
        records, done = self._compiled(*arguments)
        return records.numpy()[: int(done)]

    def _step(self, batch: Batch) -> tf.Tensor:
        replicas = self._strategy.num_replicas_in_sync
        if (devices := local_devices()) > 1:
            device = tf.distribute.get_replica_context().replica_id_in_sync_group % devices
            batch = Batch(*(tf.stack(tf.split(field, devices))[device] for field in batch))
        with tf.GradientTape() as tape:
            logits = self.model(model_inputs(self.model, batch), training=True)
            objective = tf.reduce_sum(batch.weight * self.loss(batch.target, logits))
            objective += self.model.penalty_value() / replicas
        variables = self.model.trainable_variables
        gradients = map(tf.convert_to_tensor, tape.gradient(objective, variables))
        self.optimizer.apply(list(gradients), variables)
        return objective

    def _steps(self, stack: Stack, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dtype = self.model.dtype
        width = 1 + sum(np.prod(weight.shape) for weight in self._tracked)

        def unfinished(step: tf.Tensor, objective: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
            return (step < count) & (objective <= self._limit)  # NaN fails the comparison too.

        def advance(step: tf.Tensor, _: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, ...]:
            weights = [tf.reshape(weight, [-1]) for weight in self._tracked]
            shares = self._strategy.run(self._step, (stack.batch(step),))
            objective = self._strategy.reduce("SUM", shares, axis=None)
            record = tf.concat([[objective], *weights], 0)
            return step + 1, objective, tf.tensor_scatter_nd_update(records, [[step]], [record])

        start = tf.constant(0), tf.zeros([], dtype), tf.zeros([self._capacity, width], dtype)
        done, _, records = tf.while_loop(unfinished, advance, start)
        return records, done

    def _compile(self, stack: Stack, count: tf.Tensor) -> Callable[..., Any]:
        if self._mode == "eager":
            return self._steps
        # XLA cannot compile the exchange of gradients between devices.
        use_xla = self._mode == "xla" and not tf.distribute.has_strategy()
        function = tf.function(self._steps, jit_compile=use_xla, autograph=False)
        return function.get_concrete_function(stack, count)
