"""`tf.function`: a food truck's profit against the population of its city.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²) / 2

This line needs 10,000 steps, and Python takes about a millisecond over each. `tf.function` runs a
function once to trace its TensorFlow operations into a graph, and from then on runs the graph
without Python. `tfregress.train` does that to the step below and to the loop around it.
"""

import timeit

import keras
import tensorflow as tf
from tfregress.experiments.kit import figures, profits

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    # Both are flattened, since [rows] less [rows, 1] would broadcast to [rows, rows].
    return tf.reduce_mean(tf.square(tf.reshape(predicted, [-1]) - tf.reshape(y, [-1]))) / 2


@lesson(learning_rate=0.01, epochs=10_000)
def run(options: Options) -> Result:
    data = profits(options)
    model = keras.Sequential(
        [keras.Input((1,), dtype="float64"), Affine(kernel_initializer="zeros")]
    )
    optimizer = options.make_optimizer()

    def loss_and_slopes(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = half_mse(y, model(x, training=True))
        return loss, tape.gradient(loss, model.trainable_variables)

    traced, batch = tf.function(loss_and_slopes), (tf.constant(data.x), tf.constant(data.y))
    eager_time = min(timeit.repeat(lambda: loss_and_slopes(*batch), number=1, repeat=20))
    traced_time = min(timeit.repeat(lambda: traced(*batch), number=1, repeat=20))

    def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        loss, slopes = loss_and_slopes(x, y)
        optimizer.apply(slopes, model.trainable_variables)
        return loss

    rows = tfregress.batches(data.x, data.y)
    trained = tfregress.train(
        model, rows, half_mse, optimizer, options.epochs, step=step, **options.loop
    )

    exact = exact_optimum(trained, data.x, data.y)
    drawn = {"fit": figures.curve("Profit against population", data, model, exact)}
    note = f"one gradient: {eager_time * 1e6:.0f} µs eagerly, {traced_time * 1e6:.0f} µs traced"
    return Result(trained, data, drawn, exact, notes=[note])


if __name__ == "__main__":
    run.main()

# Exercise: put print("tracing") and tf.print(loss) in `step`, and run with --epochs 5. Why does
# one print five times and the other not? What changes with --eager?
