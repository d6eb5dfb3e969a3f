"""A gradient is `None` when no recorded operation leads from the source to the loss.

The tape watches only variables, unless you call `watch`. It records only TensorFlow's operations,
and only inside its block. Mended, each gradient is 6, the slope of w² at 3.
"""

import tensorflow as tf


def answer() -> dict[str, list[float | None]]:
    constant, watched, w = tf.constant(3.0), tf.constant(3.0), tf.Variable(3.0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(watched)
        of_constant, of_watched = constant**2, watched**2
        by_numpy, inside = tf.constant(w.numpy() ** 2), w**2
    outside = w**2

    pairs = {
        "a constant": [(of_constant, constant), (of_watched, watched)],
        "NumPy": [(by_numpy, w), (inside, w)],
        "outside the block": [(outside, w), (inside, w)],
    }
    results = {}
    for name, broken_and_mended in pairs.items():
        gradients = [tape.gradient(loss, source) for loss, source in broken_and_mended]
        results[name] = [None if each is None else float(each) for each in gradients]
    return results


if __name__ == "__main__":
    print(answer())
