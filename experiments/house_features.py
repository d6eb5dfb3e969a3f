"""A falling rate and an early stop: four features of a house, as `SGDRegressor` fits them.

    model   ŷ = w₁·z₁ + … + w₄·z₄ + b,   with the columns standardised
    loss    (ŷ − y)² / 2 + 0.0001·|w|² / 2   for one row a step
    rate    0.01 / t^0.25   at step t

At a fixed rate, mini-batches jitter around the optimum for ever. A schedule lowers the rate as the
steps go by, so that they settle. Training then stops when the loss has stalled for five epochs.
"""

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import SGDRegressor
from tfregress.experiments.kit import figures, houses

import tfregress
from tfregress.layers import Affine, ElasticNet, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return tf.square(predicted - y) / 2


@lesson(learning_rate=0.01, epochs=1000)
def run(options: Options) -> Result:
    data = houses(options)

    scale = Standardize().adapt(data.x)
    line = Affine(kernel_initializer="zeros", kernel_regularizer=ElasticNet(1e-4))
    model = keras.Sequential([scale, line])
    schedule = tfregress.InverseScaling(options.learning_rate, power=0.25)
    trained = tfregress.train(
        model,
        tfregress.batches(data.x, data.y, size=1, seed=options.seed),
        half_mse,
        options.make_optimizer(schedule),
        options.epochs,
        patience=5,
        min_delta=1e-3,
        **options.loop,
    )

    others = {
        "SGDRegressor": SGDRegressor(random_state=options.seed).fit(scale(data.x), data.y),
        "least squares": tfregress.LinearRegressor().fit(scale(data.x), data.y),
    }
    notes = [
        f"{name}: w {other.coef_.round(5).tolist()}, b {np.mean(other.intercept_):.5f}"
        for name, other in others.items()
    ]
    features = dict(zip(data.names, data.x.T, strict=True))
    series = {"target": data.y, "prediction": model(data.x)}
    drawn = {"fit": figures.panels("Prices and predictions by feature", features, series, "price")}
    return Result(trained, data, drawn, exact_optimum(trained, data.x, data.y), notes=notes)


if __name__ == "__main__":
    run.main()

# Exercise: set power to 0, and then to 1. Why does neither end as close to the optimum? Then try
# keras.optimizers.schedules.CosineDecay(0.01, decay_steps=5000).
