"""Variables and the tape: a line through noisy points.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²)

A `tf.Variable` holds a number that training changes. A `tf.GradientTape` records what is computed
from variables, and then gives the slope of the result in each. Gradient descent moves each variable
a little against its slope, again and again.

TensorFlow 1 first built a graph, and then ran it in a session:

    x, y = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.reduce_mean(tf.square(w * x + b - y))
    update = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(100):
            session.run(update, feed_dict={x: xs, y: ys})

In TensorFlow 2 each line runs when Python reaches it, so you can print or debug any of them.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson


def descend(xs: np.ndarray, ys: np.ndarray, start: float, rate: float, steps: int) -> list[float]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys, tf.float32)
    w, b = tf.Variable(start), tf.Variable(0.0)
    losses = []
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(w * x + b - y))
        slope_w, slope_b = tape.gradient(loss, [w, b])
        w.assign_sub(rate * slope_w)
        b.assign_sub(rate * slope_b)
        losses.append(float(loss))
    print(f"  by hand: w {w.numpy():.5g}, b {b.numpy():.5g}")
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, draws it and exports it.


def points() -> Data:
    random = np.random.RandomState(28)
    x = np.linspace(0, 6, 1000) + random.normal(0, 2, 1000)
    return Data.curve(x, 14 * x - 7 + random.normal(0, 5, 1000))


@lesson(learning_rate=0.05, epochs=100)
def run(options: Options) -> Result:
    data, start = points(), np.random.default_rng(options.seed).uniform(-1, 1)
    plain = descend(data.x[:, 0], data.y, start, options.learning_rate, min(options.epochs, 1000))

    # `Affine` holds w and b in float64, and `tfregress.train` takes the same steps.
    model = keras.Sequential([Affine(kernel_initializer=keras.initializers.Constant(start))])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(
        model, rows, "mse", optimizer, options.epochs, track_weights=True, **options.loop
    )

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("A line through noisy points", data, model, exact)}
    if {"w", "b"} <= set(trained.history):  # A model with more weights has no such map.
        title = "The path of w and b down the cost"
        drawn["path"] = figures.cost_surface(title, data, trained.history)
    return Result(trained, data, drawn, exact, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: run this with --learning-rate 0.005,0.05,0.07 and open runs.png. Then call `descend` to
# find, to two digits, the highest rate at which the loss still falls.
