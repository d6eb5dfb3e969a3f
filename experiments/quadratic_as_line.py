"""A layer of one's own: a straight line through a parabola.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²) / 2,   for y = 1 + x²

A Keras layer keeps its variables together with the arithmetic that uses them. `build` makes the
variables once the input's shape is known, and `call` computes. The `Affine` of the first two
lessons is such a layer. Without `step=`, `tfregress.train` takes the last lesson's step itself.

Descent does its job here and the fit is still poor. The fault is in the model, not in the training.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures

import tfregress
from tfregress.lessons import Options, Result, exact_optimum, lesson


class Line(keras.layers.Layer):
    def build(self, input_shape: tuple[int, ...]) -> None:
        self.w = self.add_weight(name="w", shape=(input_shape[-1], 1), initializer="zeros")
        self.b = self.add_weight(name="b", shape=(1,), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x @ self.w + self.b


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    """Each row's loss. `train` gives `y` the shape of `predicted`, and takes the mean."""
    return tf.square(predicted - y) / 2


@lesson(learning_rate=1e-2, epochs=1000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, 1 + x**2)

    model = keras.Sequential([Line(dtype="float64")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("Even the best line misses a parabola", data, model, exact)}
    return Result(trained, data, drawn, exact)


if __name__ == "__main__":
    run.main()

# Exercise: give Line a third weight c, and have it return c·x² + w·x + b. It diverges at this
# rate. Why? Try the rate that the error suggests, with more --epochs.
