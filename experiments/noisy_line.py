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


def by_hand(x: tf.Tensor, y: tf.Tensor, start: float, rate: float, steps: int) -> list[float]:
    w, b = tf.Variable(start, dtype=tf.float64), tf.Variable(0, dtype=tf.float64)
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(w * x + b - y))
        slope_w, slope_b = tape.gradient(loss, [w, b])
        w.assign_sub(rate * slope_w)
        b.assign_sub(rate * slope_b)
    return [w.numpy(), b.numpy()]


@lesson(learning_rate=0.05, epochs=100)
def run(options: Options) -> Result:
    random = np.random.RandomState(28)
    x = np.linspace(0, 6, 1000) + random.normal(0, 2, 1000)
    data = Data.curve(x, 14 * x - 7 + random.normal(0, 5, 1000))
    start = np.random.default_rng(options.seed).uniform(-1, 1)

    w, b = by_hand(
        tf.constant(x), tf.constant(data.y), start, options.learning_rate, options.epochs
    )

    # Keras has these parts ready. A layer holds w and b, and an optimizer does the `assign_sub`.
    # `tfregress.train` is the loop: it takes the same steps, and keeps their history.
    model = keras.Sequential([Affine(kernel_initializer=keras.initializers.Constant(start))])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(
        model, rows, "mse", optimizer, options.epochs, track_weights=True, **options.loop
    )

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {
        "fit": figures.curve("A line through noisy points", data, model, exact),
        "path": figures.cost_surface("The path of w and b down the cost", data, trained.history),
    }
    return Result(trained, data, drawn, exact, notes=[f"by hand: w [{w:.8g}], b {b:.8g}"])


if __name__ == "__main__":
    run.main()

# Exercise: run this with --learning-rate 0.005,0.05,0.07 and open runs.png. Then find, to two
# digits, the highest rate that does not diverge. What does path.png look like just below it?
