"""The Functional API: offer x, x² and x³ for a target of x².

    model   ŷ = w₁·x + w₂·x² + w₃·x³ + b
    loss    mean((ŷ − y)²) / 2

A `Sequential` model is one chain of layers. This model forks, since x is used three times. In the
Functional API you start from a `keras.Input`, which stands for any batch, and call layers on it as
you would on numbers. `keras.Model` then finds all the layers between the input and the output.

Descent gives x² most of the weight, in time. The lasso adds α·(|w₁| + |w₂| + |w₃|) to the loss, and
gives the other two exactly none. `tfregress.LinearRegressor` solves that without a learning rate.
"""

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, half_mse

import tfregress
from tfregress.layers import Affine, Polynomial
from tfregress.lessons import Options, Result, exact_optimum, lesson


def cubic() -> keras.Model:
    x = keras.Input((1,), name="x")
    square = keras.layers.Multiply(name="square")([x, x])
    cube = keras.layers.Multiply(name="cube")([square, x])
    features = keras.layers.Concatenate(name="features")([x, square, cube])
    return keras.Model(x, keras.layers.Dense(1, kernel_initializer="zeros")(features))


def descend(xs: np.ndarray, ys: np.ndarray, rate: float, steps: int) -> list[float]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys[:, None], tf.float32)
    model, optimizer = cubic(), keras.optimizers.SGD(rate)

    @tf.function
    def train_step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y)) / 2
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    return [float(train_step()) for _ in range(steps)]


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=1e-7, epochs=100_000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, x**2)
    plain = descend(data.x, data.y, options.learning_rate, min(options.epochs, 500))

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
    return Result(trained, data, drawn, exact, notes=[note], plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: print cubic().summary(). Then make a second keras.Model from the same input to the
# output of the layer called "features", and see what it gives for x = 2.
