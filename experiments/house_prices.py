"""Scaling: house prices from size and bedrooms.

    model   ŷ = w₁·z₁ + w₂·z₂ + b,   where z = (x − mean) / deviation, and y is scaled likewise
    loss    mean((ŷ − y)²) / 2

Sizes are a thousand times the bedroom counts, so no one rate suits both weights: it is too high for
one or too low for the other. A layer that standardises the columns cures that. Because the layer is
part of the model, the exported model still takes square feet and answers in dollars.
"""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import figures, prices

import tfregress
from tfregress.layers import Affine, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return tf.square(predicted - y) / 2


@lesson(learning_rate=0.01, epochs=1000)
def run(options: Options) -> Result:
    data = prices(options)
    y = (data.y - data.y.mean()) / data.y.std(ddof=1)
    rows = tfregress.batches(data.x, y)

    scale = Standardize().adapt(data.x, ddof=1)
    model = keras.Sequential([scale, Affine(kernel_initializer="zeros")])
    optimizer = options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    runs: dict[str, object] = {f"scaled, rate {options.learning_rate:g}": trained}
    quietly = replace(options, verbose=False).loop
    for rate in (options.learning_rate, 1e-7):
        unscaled, label = (
            keras.Sequential([Affine(kernel_initializer="zeros")]),
            f"unscaled, rate {rate:g}",
        )
        try:
            optimizer = options.make_optimizer(rate)
            runs[label] = tfregress.train(
                unscaled, rows, half_mse, optimizer, options.epochs, **quietly
            )
        except tfregress.DivergenceError as error:
            runs[label] = error

    to_dollars = Standardize(invert=True).adapt(data.y[:, None], ddof=1)
    served = keras.Sequential([*model.layers, to_dollars])
    price = served(np.array([[1650.0, 3.0]]))[0, 0]

    exact = exact_optimum(trained, data.x, y)
    drawn = {
        "fit": figures.plane("Price against size and bedrooms", data, served),
        "scaling": tfregress.plot_runs(
            runs, "Scaling on against off", exact.loss if exact else None
        ),
    }
    note = f"size 1650 with 3 bedrooms: {price:,.3f}"
    return Result(trained, data, drawn, exact, served, notes=[note])


if __name__ == "__main__":
    run.main()

# Exercise: with scaling on, how high can the rate go, and how few --epochs then reach the optimum?
# Can --optimizer adam do without the scaling?
