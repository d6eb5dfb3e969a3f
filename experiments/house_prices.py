"""A subclassed model, and scaling: house prices from size and bedrooms.

    model   ŷ = w₁·z₁ + w₂·z₂ + b,   where z = (x − mean) / deviation, and y is scaled likewise
    loss    mean((ŷ − y)²) / 2

Sizes are a thousand times the bedroom counts, so no one rate suits both weights: it is too high for
one or too low for the other. Standardising the columns cures that. It belongs inside the model, so
that whoever uses the model later can still give it square feet.

The third way to make a model is to subclass `keras.Model`: make the layers in `__init__`, and use
them in `call`. Keras finds the variables of every layer that is an attribute.
"""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import figures, half_mse, prices

import tfregress
from tfregress.layers import Affine, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


class ScaledPlane(keras.Model):
    def __init__(self, xs: np.ndarray) -> None:
        super().__init__()
        self.scale = keras.layers.Normalization(mean=xs.mean(0), variance=xs.var(0, ddof=1))
        self.scale.build(xs.shape)
        self.plane = keras.layers.Dense(1, kernel_initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.plane(self.scale(x))


def descend(
    model: keras.Model, xs: np.ndarray, ys: np.ndarray, rate: float, steps: int
) -> list[float]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys[:, None], tf.float32)
    optimizer = keras.optimizers.SGD(rate)

    @tf.function
    def train_step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y)) / 2
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    return [float(train_step()) for _ in range(steps)]


# Everything above is plain TensorFlow. From here tfregress checks it, and tries it unscaled too.


@lesson(learning_rate=0.01, epochs=1000)
def run(options: Options) -> Result:
    data, rate = prices(options), options.learning_rate
    y = (data.y - data.y.mean()) / data.y.std(ddof=1)
    plain = descend(ScaledPlane(data.x), data.x, y, rate, min(options.epochs, 1000))

    scale = Standardize().adapt(data.x, ddof=1)
    model = keras.Sequential([scale, Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    runs: dict[str, object] = {f"scaled, rate {rate:g}": trained}
    quietly = replace(options, verbose=False).loop
    for other in (rate, 1e-7):
        unscaled = keras.Sequential([Affine(kernel_initializer="zeros")])
        label, optimizer = f"unscaled, rate {other:g}", options.make_optimizer(other)
        try:
            runs[label] = tfregress.train(
                unscaled, rows, half_mse, optimizer, options.epochs, **quietly
            )
        except tfregress.DivergenceError as error:
            runs[label] = error

    to_dollars = Standardize(invert=True).adapt(data.y[:, None], ddof=1)
    served = keras.Sequential([*model.layers, to_dollars])
    price = served(np.array([[1650.0, 3.0]]))[0, 0]

    exact = exact_optimum(trained, data.x, y)
    lowest = exact.loss if exact else None
    drawn = {
        "fit": figures.plane("Price against size and bedrooms", data, served),
        "scaling": tfregress.plot_runs(runs, "Scaling on against off", lowest),
    }
    note = f"size 1650 with 3 bedrooms: {price:,.3f}"
    return Result(trained, data, drawn, exact, served, notes=[note], plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: write a subclass of ScaledPlane with a method `dollars(x)`, which undoes the scaling of
# y. Train it for 30 steps at rate 1. What does a house of 1,650 square feet and 3 bedrooms cost?
