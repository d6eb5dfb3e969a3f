"""A schedule and a checkpoint: four features of a house, as `SGDRegressor` fits them.

    model   ŷ = w₁·z₁ + … + w₄·z₄ + b,   with the columns standardised
    loss    (ŷ − y)² / 2 + 0.0001·|w|² / 2   for one row a step
    rate    0.01 / t^0.25   at step t

At a fixed rate, mini-batches jitter around the optimum for ever. A schedule lowers the rate as the
steps go by, so that they settle. Training then stops when the loss has stalled for five epochs.

A long run may be broken off. A `tf.train.Checkpoint` saves the variables of whatever you give it,
and puts them back into new objects. Give it the optimizer too, which counts the steps.
"""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import SGDRegressor
from tfregress.experiments.kit import figures, half_mse, houses

import tfregress
from tfregress.layers import Affine, ElasticNet, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


class Falling(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, rate: float) -> None:
        self.rate = rate

    def __call__(self, steps_taken: tf.Tensor) -> tf.Tensor:
        return self.rate / (tf.cast(steps_taken, tf.float32) + 1) ** 0.25


def descend(dataset: tf.data.Dataset, rate: float, epochs: int, folder: str) -> list[float]:
    """Train for some epochs, going on from the checkpoint in a folder if there is one."""
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model, optimizer = (
        keras.Sequential([keras.Input((4,)), dense]),
        keras.optimizers.SGD(Falling(rate)),
    )
    optimizer.build(model.trainable_variables)

    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=1)
    if manager.latest_checkpoint:
        checkpoint.restore(manager.latest_checkpoint)
        print(f"  going on from a checkpoint, after {int(optimizer.iterations)} steps")

    @tf.function
    def train_step(z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            error = model(z)[0, 0] - tf.cast(y[0], tf.float32)
            loss = (error**2 + 0.0001 * tf.reduce_sum(dense.kernel**2)) / 2
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    losses = []
    for _ in range(epochs):
        losses.append(float(np.mean([train_step(z, y) for z, y in dataset])))
        manager.save()
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=0.01, epochs=1000)
def run(options: Options) -> Result:
    data, rate = houses(options), options.learning_rate
    scale = Standardize().adapt(data.x)
    z = scale(data.x)
    with tempfile.TemporaryDirectory() as folder:  # Two epochs, a break, and two more.
        rows = tfregress.batches(z, data.y, size=1, seed=options.seed)
        plain = descend(rows, rate, 2, folder) + descend(rows, rate, 2, folder)

    line = Affine(kernel_initializer="zeros", kernel_regularizer=ElasticNet(1e-4))
    model = keras.Sequential([scale, line])
    trained = tfregress.train(
        model,
        tfregress.batches(data.x, data.y, size=1, seed=options.seed),
        half_mse,
        options.make_optimizer(tfregress.InverseScaling(rate, power=0.25)),
        options.epochs,
        patience=5,
        min_delta=1e-3,
        **options.loop,
    )

    others = {
        "SGDRegressor": SGDRegressor(random_state=options.seed).fit(z, data.y),
        "least squares": tfregress.LinearRegressor().fit(z, data.y),
    }
    notes = [
        f"{name}: w {other.coef_.round(5).tolist()}, b {np.mean(other.intercept_):.5f}"
        for name, other in others.items()
    ]
    features = dict(zip(data.names, data.x.T, strict=True))
    series = {"target": data.y, "prediction": model(data.x)}
    drawn = {"fit": figures.panels("Prices and predictions by feature", features, series, "price")}
    exact = exact_optimum(trained, data.x, data.y)
    return Result(trained, data, drawn, exact, notes=notes, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: leave the optimizer out of the Checkpoint. At what rate does the third epoch begin now,
# and at what rate should it?
