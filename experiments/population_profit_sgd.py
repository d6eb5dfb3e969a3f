"""The epoch loop, with a metric and a test step: the profit line, with some rows held out.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²)   over each batch of 32 rows

The training loss says how well the model fits the rows that it has seen. To learn how it will do on
others, keep some rows out of training and score them after each epoch, in a step that has no tape.
A Keras metric adds up a score over batches: `update_state` takes one, `result` gives the score so
far, and `reset_state` starts again. This is the loop that most TensorFlow programs have.

Each batch pulls the line its own way, so the loss never settles, and the end depends on the seed.
"""

import keras
import numpy as np
import tensorflow as tf
from sklearn.model_selection import train_test_split
from tfregress.experiments.kit import figures, profits

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson


def descend(
    training: tf.data.Dataset, validation: tf.data.Dataset, rate: float, epochs: int
) -> list[float]:
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
    loss_of, optimizer = keras.losses.MeanSquaredError(), keras.optimizers.SGD(rate)
    train_error, val_error = keras.metrics.MeanSquaredError(), keras.metrics.MeanSquaredError()

    @tf.function
    def train_step(x: tf.Tensor, y: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            predicted = model(x, training=True)
            loss = loss_of(y, predicted)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        train_error.update_state(y, predicted)

    @tf.function
    def test_step(x: tf.Tensor, y: tf.Tensor) -> None:
        val_error.update_state(y, model(x, training=False))

    losses = []
    for _ in range(epochs):
        train_error.reset_state()
        val_error.reset_state()
        for x, y in training:
            train_step(x, y)
        for x, y in validation:
            test_step(x, y)
        losses.append(float(train_error.result()))
    print(f"  after {epochs} epochs: loss {losses[-1]:.4g}, validation {val_error.result():.4g}")
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=0.01, epochs=100)
def run(options: Options) -> Result:
    data = profits(options)
    kept, held = train_test_split(np.arange(len(data.y)), test_size=0.2, random_state=42)
    training, validation = data[kept], tfregress.batches(data.x[held], data.y[held])

    def shuffled() -> tf.data.Dataset:
        return tfregress.batches(training.x, training.y, size=32, seed=options.seed)

    plain = descend(shuffled(), validation, options.learning_rate, min(options.epochs, 20))

    model, optimizer = (
        keras.Sequential([Affine(kernel_initializer="zeros")]),
        options.make_optimizer(),
    )
    trained = tfregress.train(
        model, shuffled(), "mse", optimizer, options.epochs, validation=validation, **options.loop
    )

    exact = exact_optimum(trained, training.x, training.y)
    drawn = {"fit": figures.curve("Profit against population, by mini-batches", data, model, exact)}
    return Result(trained, training, drawn, exact, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: take out the two `reset_state` lines. What do the losses mean now, and are they too high
# or too low? A keras.metrics.Mean that is given 9, 3 and 0 shows it.
