"""`jit_compile`: thirteen powers of x fit a cosine, in a million steps.

    model   ŷ = w₁·z₁ + … + w₁₃·z₁₃ + b,   where zₖ is xᵏ standardised
    loss    mean((ŷ − y)²) / 2,   for y = cos(x / 2)

For a model this small, calling a `tf.function` takes far longer than its step. So put the loop
inside the function: AutoGraph turns a `for` over `tf.range` into one `tf.while_loop`. A graph still
runs its operations one at a time, at some microseconds each. `jit_compile=True` hands it to XLA,
which compiles them all into machine code. `tfregress.train` owes its speed to these two ideas.

Even standardised, the powers are so alike that a million steps end far from the exact optimum.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, half_mse

import tfregress
from tfregress.layers import Affine, Polynomial, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


def descend(
    zs: np.ndarray, ys: np.ndarray, rate: float, steps: int, jit_compile: bool = True
) -> list[float]:
    z, y = tf.constant(zs, tf.float32), tf.constant(ys[:, None], tf.float32)
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model, optimizer = keras.Sequential([keras.Input((13,)), dense]), keras.optimizers.SGD(rate)
    optimizer.build(model.trainable_variables)  # No variable can be made inside a loop.

    @tf.function(jit_compile=jit_compile)
    def train() -> tf.Tensor:
        losses = tf.TensorArray(tf.float32, size=steps)  # A graph cannot append to a Python list.
        for step in tf.range(steps):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(z) - y)) / 2
            gradients = tape.gradient(loss, model.trainable_variables)
            optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
            losses = losses.write(step, loss)
        return losses.stack()

    return train().numpy().tolist()


# Everything above is plain TensorFlow. From here tfregress checks it, and runs it in float64.


@lesson(learning_rate=0.1, epochs=1_000_000)
def run(options: Options) -> Result:
    x = np.arange(20.0)
    data = Data.curve(x, np.cos(x / 2))
    raw = data.x ** np.arange(1, 14)
    z = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    plain = descend(z, data.y, options.learning_rate, min(options.epochs, 100_000))

    powers, scale = Polynomial(degree=13), Standardize().adapt(raw)
    model = keras.Sequential([powers, scale, Affine(kernel_initializer="zeros")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("Thirteen powers of x fit a cosine", data, model, exact)}
    note = f"mode {trained.mode!r}: {trained.seconds / options.epochs * 1e6:.2f} µs a step"
    return Result(trained, data, drawn, exact, notes=[note], plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: time `descend` for 20,000 steps, with jit_compile on and off. Are the losses the same?
