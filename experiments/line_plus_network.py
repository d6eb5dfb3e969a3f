"""Weights that stay fixed: an exact line, plus a network for what it misses.

    model   ŷ = w·x + b + s·g(x),   where g(x) = v·tanh(U·x + c), and v starts at 0
    loss    mean((ŷ − y)²) / 2,   at s = 1, with w and b held at their exact optimum

A line can be solved for exactly, and anyone can read it. A network fits any curve, but nobody can
read that. So keep the line as a fixed offset, in weights with `trainable=False`, and let a small
network learn the rest. Its last layer starts at zero, so training starts from the line itself.

A network learns some noise too. Rows that it has not seen therefore choose its share s, from 0 to
1. If it found nothing, the line is what remains. `LinearRegressor(network=True)` has this idea.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, half_mse

import tfregress
from tfregress.lessons import Options, Result, lesson


def points(bump: float = 3.0) -> tuple[Data, Data]:
    """Return training rows and held-out rows, of a line with a bump in it."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 400)
    data = Data.curve(x, 2 * x + 1 + bump * np.exp(-4 * (x - 0.5) ** 2) + rng.normal(0, 0.5, 400))
    return data[:200], data[200:]


@keras.saving.register_keras_serializable("lessons")
class Line(keras.layers.Layer):
    def build(self, input_shape: tuple[int, ...]) -> None:
        self.w = self.add_weight((), "zeros", trainable=False, name="w")
        self.b = self.add_weight((), "zeros", trainable=False, name="b")

    def solve(self, x: np.ndarray, y: np.ndarray) -> None:
        w, b = tf.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y[:, None]).numpy()[:, 0]
        self.w.assign(w)
        self.b.assign(b)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.w * x + self.b


@keras.saving.register_keras_serializable("lessons")
class Correction(keras.layers.Layer):
    def build(self, input_shape: tuple[int, ...]) -> None:
        self.u = self.add_weight((1, 32), keras.initializers.RandomNormal(0, 3, seed=1), name="u")
        self.c = self.add_weight((32,), keras.initializers.RandomNormal(0, 3, seed=2), name="c")
        self.v = self.add_weight((32, 1), "zeros", name="v")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.tanh(x @ self.u + self.c) @ self.v


def layers_for(data: Data) -> tuple[Line, Correction]:
    line, network = Line(), Correction()
    line.build(data.x.shape)
    network.build(data.x.shape)
    line.solve(data.x, data.y)
    return line, network


def joined(line: Line, network: Correction, share: float = 1.0) -> keras.Model:
    x = keras.Input((1,))
    return keras.Model(x, line(x) + share * network(x))


def descend(model: keras.Model, data: Data, rate: float, epochs: int) -> list[float]:
    x, y = tf.constant(data.x, tf.float32), tf.constant(data.y[:, None], tf.float32)
    optimizer = keras.optimizers.SGD(rate)

    @tf.function
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(half_mse(y, model(x)))
        weights = model.trainable_variables  # The line's w and b are not among them.
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    return [float(step()) for _ in range(epochs)]


def best_share(line: Line, network: Correction, held_out: Data) -> float:
    """Regress what the line misses on what the network adds, and keep that between 0 and 1."""
    missed = held_out.y - np.ravel(line(held_out.x))
    added = np.ravel(network(held_out.x))
    return float(np.clip(missed @ added / (added @ added), 0, 1))


def loss_on(data: Data, model: keras.Layer) -> float:
    return float(np.mean((np.ravel(model(data.x)) - data.y) ** 2) / 2)


# Everything above is plain TensorFlow. From here tfregress runs the whole job.


@lesson(learning_rate=0.05, epochs=2000)
def run(options: Options) -> Result:
    own, other = points()
    plain = descend(joined(*layers_for(own)), own, options.learning_rate, min(options.epochs, 100))

    line, network = layers_for(own)
    trained = tfregress.train(
        joined(line, network),
        tfregress.batches(own.x, own.y),
        half_mse,
        options.make_optimizer(),
        options.epochs,
        validation=tfregress.batches(other.x, other.y),
        validate_every=10,
        **options.loop,
    )
    share = best_share(line, network, other)
    served = joined(line, network, share)

    w, b = float(line.w), float(line.b)
    notes = [
        f"line:    w {w:.4g}, b {b:.4g}, val loss {loss_on(other, line):.4g}",
        f"with {share:.0%} of the network: val loss {loss_on(other, served):.4g}",
    ]
    drawn = figures.correction("The network learns what the line misses", other, line, served)
    return Result(trained, own, {"fit": drawn}, served=served, notes=notes, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: with points(bump=0) the line is the whole truth. Train the network as before. Does its
# training loss still fall? What share do the held-out rows give it?
