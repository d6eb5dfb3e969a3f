"""Losses by row, from logits."""

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf


class Loss(abc.ABC):
    def __call__(self, target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Return `[rows]` losses. Targets, and one output's logits, may be flat or a column."""
        logits = tf.convert_to_tensor(logits)
        if logits.shape.rank == 1:
            logits = logits[:, None]
        return self.rows(tf.reshape(target, [-1]), logits)

    @abc.abstractmethod
    def rows(self, target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Return `[rows]` losses of `[rows]` targets and `[rows, outputs]` logits."""

    def total_and_gradient(
        self, target: np.ndarray, logits: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the weighted sum of the losses, and its gradient in the logits, in float64."""
        tensors = map(tf.convert_to_tensor, (target.astype(np.float64), logits, weight))
        total, gradient = _taped(self, logits.shape[1] == 1)(*tensors)
        return float(total), np.asarray(memoryview(gradient))


@functools.cache
def _taped(loss: Loss, one_output: bool) -> Callable[..., tuple[tf.Tensor, tf.Tensor]]:
    """Trace a loss once for the process. The shapes are open, so no later fit traces again."""

    def total_and_gradient(
        target: tf.Tensor, logits: tf.Tensor, weight: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = loss(target, logits)
        return tf.reduce_sum(weight * losses), tape.gradient(losses, logits, weight)

    column = tf.TensorSpec([None], tf.float64)
    logits = tf.TensorSpec([None, 1 if one_output else None], tf.float64)
    function = tf.function(total_and_gradient, autograph=False)
    return function.get_concrete_function(column, logits, column)


@dataclass(frozen=True)
class SquaredError(Loss):
    """The squared error times `scale`: 0.5 gives the "half MSE" of textbooks, 1 gives the MSE."""

    scale: float = 0.5

    def rows(self, target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self.scale * tf.square(tf.squeeze(logits, 1) - tf.cast(target, logits.dtype))


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """The log loss of class numbers. One output is the logit of class 1; more are a softmax."""

    def rows(self, target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        if logits.shape[1] == 1:
            against = 1 - 2 * tf.cast(target, logits.dtype)
            return tf.nn.softplus(against * tf.squeeze(logits, 1))
        # With the classes on the first axis, XLA's steps are twice as fast as with the stock loss.
        by_class = tf.transpose(logits)
        shifted = by_class - tf.stop_gradient(tf.reduce_max(by_class, axis=0))
        hot = tf.one_hot(tf.cast(target, tf.int32), tf.shape(logits)[1], axis=0, dtype=logits.dtype)
        return tf.math.log(tf.reduce_sum(tf.exp(shifted), 0)) - tf.reduce_sum(hot * shifted, 0)
