"""`Dense` and an optimizer: a straight line through a parabola.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²) / 2,   for y = 1 + x²

Keras has the last lesson's parts ready. A `Dense` layer holds w and b, and computes x·w + b for a
whole matrix of rows. It makes its variables at its first call, when it sees how many columns there
are. An optimizer does the `assign_sub`, for all of a model's `trainable_variables` at once.

Descent does its job here and the fit is still poor. The fault is in the model, not in the training.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, half_mse

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson


def descend(xs: np.ndarray, ys: np.ndarray, rate: float, steps: int) -> list[float]:
    x = tf.constant(xs, tf.float32)  # [rows, columns]
    y = tf.constant(ys[:, None], tf.float32)  # [rows, 1], which is the shape of the model's output
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
    optimizer = keras.optimizers.SGD(rate)
    losses = []
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y)) / 2
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        losses.append(float(loss))
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=1e-2, epochs=1000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, 1 + x**2)
    plain = descend(data.x, data.y, options.learning_rate, min(options.epochs, 100))

    model = keras.Sequential([Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("Even the best line misses a parabola", data, model, exact)}
    return Result(trained, data, drawn, exact, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: in `descend`, leave y as [rows] by dropping [:, None]. Nothing fails. What shape has
# model(x) - y now, and which line does descent find?
