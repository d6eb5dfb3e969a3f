"""`[20, 1]` less `[20]` broadcasts to `[20, 20]`, so every prediction is set against every target.

The best answer to all the targets at once is their mean. Descent finds a flat line at 124.5, and
no error tells you so. Check the shapes in a loss of your own. Keras's losses do that for you.
"""

from typing import Any

import keras
import tensorflow as tf


def answer() -> dict[str, Any]:
    x = tf.range(20.0)[:, None]
    y = 1 + x[:, 0] ** 2
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
    optimizer = keras.optimizers.SGD(0.01, momentum=0.9)  # Momentum only gets there sooner.
    for _ in range(300):
        with tf.GradientTape() as tape:
            errors = model(x) - y
            loss = tf.reduce_mean(tf.square(errors)) / 2
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    w, b = model.get_weights()
    return {"shape": tuple(errors.shape), "w": w.item(), "b": b.item()}


if __name__ == "__main__":
    print(answer())
