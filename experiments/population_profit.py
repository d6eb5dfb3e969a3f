"""`tf.function`: a food truck's profit against the population of its city.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²) / 2

This line needs 10,000 steps, and Python takes milliseconds over each. `tf.function` runs a function
once to trace its TensorFlow operations into a graph, and from then on runs the graph without
Python. Three things follow from that:

- Python's own statements, such as `print`, run only while the function is traced.
- It is traced again for each new shape of a tensor, and for each new value of a Python number.
- An `if` on a tensor cannot be decided in the trace, so AutoGraph rewrites it as `tf.cond`.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import figures, half_mse, profits

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson


def descend(xs: np.ndarray, ys: np.ndarray, rate: float, steps: int) -> list[float]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys[:, None], tf.float32)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    optimizer = keras.optimizers.SGD(rate)
    optimizer.build(model.trainable_variables)  # A trace that makes variables is done twice.

    @tf.function
    def train_step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        print(f"  tracing train_step for x of shape {x.shape}")
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y)) / 2
        gradients = tape.gradient(loss, model.trainable_variables)
        if tf.math.is_finite(loss):  # The graph decides this anew in each step.
            optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    losses = [float(train_step(x, y)) for _ in range(steps)]  # One trace serves all these calls,
    train_step(x[:3], y[:3])  # and another shape needs another.
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=0.01, epochs=10_000)
def run(options: Options) -> Result:
    data = profits(options)
    plain = descend(data.x, data.y, options.learning_rate, min(options.epochs, 1000))

    model = keras.Sequential([Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("Profit against population", data, model, exact)}
    return Result(trained, data, drawn, exact, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: give `train_step` an input_signature with tf.TensorSpec([None, 1]) for x and for y. How
# often is it traced now? And how often is a function traced that you call with 1, 2 and 3?
