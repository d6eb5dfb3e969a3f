"""Stacking layers: the same parabola, with x² as the feature.

    model   ŷ = w·x² + b
    loss    mean((ŷ − y)²) / 2,   for y = 1 + x²

A layer need not have weights. One that squares its input, put in front of the line, lets the model
bend, though it is still linear in w and b. The large feature forces a small rate, and b lags.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures

import tfregress
from tfregress.layers import Affine, Polynomial
from tfregress.lessons import Options, Result, exact_optimum, lesson


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return tf.square(predicted - y) / 2


@lesson(learning_rate=1e-5, epochs=100_000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, 1 + x**2)

    square = Polynomial(degree=2, min_degree=2)
    model = keras.Sequential([square, Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("With x² as its feature, the model fits", data, model, exact)}
    return Result(trained, data, drawn, exact)


if __name__ == "__main__":
    run.main()

# Exercise: b ends far from its true value of 1. Does --optimizer adam --learning-rate 0.001 get
# there? Then write the squaring layer yourself: it needs only `call`.
