"""A check that stays in the graph, so that a SavedModel refuses a row and gives no NaN."""

import tensorflow as tf


def checked(values: tf.Tensor, valid: tf.Tensor, message: str | tf.Tensor) -> tf.Tensor:
    """Return `values` unchanged, after a check that stays in the graph.

    Args:
        values: Any tensor.
        valid: Booleans. Unless all are true, the computation fails.
        message: What that failure says.
    """
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(valid), [message])]):
        return tf.identity(values)
