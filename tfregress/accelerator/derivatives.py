"""A family's arithmetic on tensors. `eta` and its derivatives are `[rows, outputs]`."""

import tensorflow as tf

from tfregress.families import Family


def loss_and_slope(family: Family, target: tf.Tensor, eta: tf.Tensor) -> list[tf.Tensor]:
    """A row's loss depends on its own `eta` alone, so the sum's gradient holds each row's slope."""
    shaped = eta if family.outputs > 1 else tf.reshape(eta, [-1])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(shaped)
        losses = family.loss(target, shaped)
    return [losses, tf.reshape(tape.gradient(losses, shaped), eta.shape)]


def curvature(family: Family, target: tf.Tensor, eta: tf.Tensor, damping: float) -> tf.Tensor:
    """Return the second derivative in each `eta`, or `damping` times the secant if that is more."""
    if family.outputs > 1:
        # `p (1 - p)`, with `1 - p` as the other classes' sum to keep its digits.
        chances = family.mean(eta)
        return chances * (chances @ (1 - tf.eye(family.outputs, dtype=tf.float64)))
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(eta)
        _, slopes = loss_and_slope(family, target, eta)
    second = tape.gradient(slopes, eta, unconnected_gradients="zero")
    second = tf.where(tf.math.is_finite(second), second, 0)
    if not damping:
        return second
    return tf.maximum(second, damping * family.secant(target[:, None], eta, slopes))
