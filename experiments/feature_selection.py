"""Choosing among features: offer x, x² and x³ for a target of x².

    model   ŷ = w₁·x + w₂·x² + w₃·x³ + b
    loss    mean((ŷ − y)²) / 2

Descent gives x² most of the weight, in time. The lasso adds α·(|w₁| + |w₂| + |w₃|) to the loss, and
gives the other two exactly none. `LinearRegressor` solves that without a learning rate.
"""

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tfregress.experiments.kit import Data, figures

import tfregress
from tfregress.layers import Affine, Polynomial
from tfregress.lessons import Options, Result, exact_optimum, lesson


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return tf.square(predicted - y) / 2


@lesson(learning_rate=1e-7, epochs=100_000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, x**2)

    model = keras.Sequential([Polynomial(degree=3), Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    features = {"x": x, "x²": x**2, "x³": x**3}
    lasso = tfregress.LinearRegressor(alpha="cv", l1_ratio=1).fit(pd.DataFrame(features), data.y)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {
        "fit": figures.curve("Three powers of x fit x²", data, model, exact),
        "features": figures.panels("Only against x² is y a line", features, {"y": data.y}, "y"),
        "lasso": lasso.plot_path(),
    }
    note = f"lasso:   w {lasso.coef_.round(8).tolist()} at alpha {lasso.alpha_:.3g}"
    return Result(trained, data, drawn, exact, notes=[note])


if __name__ == "__main__":
    run.main()

# Exercise: add noise of deviation 10 to the target. Which features does the lasso keep now? And how
# far from [0, 1, 0] is the exact optimum?
