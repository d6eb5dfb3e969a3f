"""With a signature there is one trace, for any number of rows.

A Python number is written into the graph, so 1, 2 and 3 take three traces. Tensors take one.
"""

from collections import Counter

import tensorflow as tf


def answer() -> dict[str, int]:
    traces: Counter[str] = Counter()

    @tf.function(input_signature=[tf.TensorSpec([None, 1]), tf.TensorSpec([None, 1])])
    def loss(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        traces["with a signature"] += 1
        return tf.reduce_mean(tf.square(x - y))

    @tf.function
    def double(number: tf.Tensor, kind: str) -> tf.Tensor:
        traces[kind] += 1
        return tf.multiply(2, number)

    for number in (1, 2, 3):
        loss(tf.ones([number, 1]), tf.zeros([number, 1]))
        double(number, "Python numbers")
        double(tf.constant(number), "tensors")
    return dict(traces)


if __name__ == "__main__":
    print(answer())
