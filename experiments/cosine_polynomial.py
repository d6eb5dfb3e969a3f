"""Compiling the loop: thirteen powers of x fit a cosine, in a million steps.

    model   ŷ = w₁·z₁ + … + w₁₃·z₁₃ + b,   where zₖ is xᵏ standardised
    loss    mean((ŷ − y)²) / 2,   for y = cos(x / 2)

A graph still runs its operations one at a time, at some microseconds each. XLA, which
`tf.function(jit_compile=True)` turns on, compiles them all into machine code. `tfregress.train`
compiles the loop together with the step when a run is long enough to repay that.

Even standardised, the powers are so alike that a million steps end far from the exact optimum.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures

import tfregress
from tfregress.layers import Affine, Polynomial, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return tf.square(predicted - y) / 2


@lesson(learning_rate=0.1, epochs=1_000_000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, np.cos(x / 2))

    powers = Polynomial(degree=13)
    scale = Standardize().adapt(powers(data.x))
    model = keras.Sequential([powers, scale, Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("Thirteen powers of x fit a cosine", data, model, exact)}
    note = f"mode {trained.mode!r}: {trained.seconds / options.epochs * 1e6:.2f} µs a step"
    return Result(trained, data, drawn, exact, notes=[note])


if __name__ == "__main__":
    run.main()

# Exercise: with --epochs 5000, time a step in each mode: pass **options.loop | {"mode": "graph"},
# then "eager". Next, standardise x before its powers are taken too. How close does descent get?
