"""A layer of one's own: the same parabola, with x² as the feature.

    model   ŷ = w·x² + b
    loss    mean((ŷ − y)²) / 2,   for y = 1 + x²

A layer keeps its variables together with the arithmetic that uses them. `__init__` takes its
settings, `build` makes the variables once the input's shape is known, and `call` computes.
`get_config` returns the settings, so that Keras can make the layer again when it loads a model.

The model can bend now, though it is still linear in w and b. The large feature forces a small rate,
and b lags.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, half_mse

import tfregress
from tfregress.layers import Affine, Polynomial
from tfregress.lessons import Options, Result, exact_optimum, lesson


class PowerCurve(keras.layers.Layer):
    def __init__(self, power: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.power = power

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.w = self.add_weight(name="w", shape=(input_shape[-1], 1), initializer="zeros")
        self.b = self.add_weight(name="b", shape=(1,), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x**self.power @ self.w + self.b

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "power": self.power}


def descend(xs: np.ndarray, ys: np.ndarray, rate: float, steps: int) -> list[float]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys[:, None], tf.float32)
    curve, optimizer = PowerCurve(2), keras.optimizers.SGD(rate)

    @tf.function
    def train_step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(curve(x) - y)) / 2
        gradients = tape.gradient(loss, curve.trainable_variables)
        optimizer.apply_gradients(zip(gradients, curve.trainable_variables, strict=True))
        return loss

    losses = [float(train_step()) for _ in range(steps)]
    again = PowerCurve.from_config(curve.get_config())
    print(f"  from its config: a layer of power {again.power}, with {len(again.weights)} weights")
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=1e-5, epochs=100_000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, 1 + x**2)
    plain = descend(data.x, data.y, options.learning_rate, min(options.epochs, 500))

    square = Polynomial(degree=2, min_degree=2)
    model = keras.Sequential([square, Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("With x² as its feature, the model fits", data, model, exact)}
    return Result(trained, data, drawn, exact, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: put a PowerCurve(3) in a keras.Sequential, give it weights, and `save` it as a .keras
# file. What does keras.saving.load_model need in order to load it?
