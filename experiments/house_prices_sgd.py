"""A `tf.data` pipeline from a file: the house-price plane again, by shuffled mini-batches.

    model   ŷ = w₁·z₁ + w₂·z₂ + b,   with the columns and y standardised
    loss    mean((ŷ − y)²)   over each batch of 32 rows

So far every step has seen all the rows. A step on a small batch is cheaper and points nearly the
same way. A `tf.data.Dataset` describes how rows become batches, one stage after another, and an
epoch is one `for` loop over it. The file is read as the loop goes, so it may be of any size.

For arrays in memory, a pipeline starts with `tf.data.Dataset.from_tensor_slices((x, y))`. Later
lessons use `tfregress.batches(x, y, size=32)`, which is such a Dataset, shuffled and batched.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import figures, prices

import tfregress
from tfregress.layers import Affine, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


def parse(line: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    numbers = tf.strings.to_number(tf.strings.split(line, ","), tf.float64)
    size, bedrooms, price = tf.unstack(numbers, 3)
    return tf.stack([size, bedrooms]), price


def pipeline(file: Path, seed: int) -> tf.data.Dataset:
    return (
        tf.data.TextLineDataset(str(file))  # One line of text for each house,
        .map(parse)  # made into (x, y),
        .cache()  # and kept in memory once the first epoch has read it.
        .shuffle(1000, seed=seed)  # Each epoch has a new order,
        .batch(32)  # and takes 32 rows at a time, and then the rest.
        .prefetch(tf.data.AUTOTUNE)  # The next batch is made while the step runs.
    )


def descend(dataset: tf.data.Dataset, xs: np.ndarray, rate: float, epochs: int) -> list[float]:
    scale = keras.layers.Normalization(mean=xs.mean(0), variance=xs.var(0, ddof=1))
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((2,)), scale, dense])
    mse, optimizer = keras.losses.MeanSquaredError(), keras.optimizers.SGD(rate)

    @tf.function
    def train_step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = mse(y, model(x))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    losses = []
    for _ in range(epochs):
        total = 0.0
        for x, y in dataset:
            total += float(train_step(x, y)) * len(y)
        losses.append(total / len(xs))
    return losses


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=0.01, epochs=1000)
def run(options: Options) -> Result:
    data = prices(options)
    y = (data.y - data.y.mean()) / data.y.std(ddof=1)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "houses.csv")
        np.savetxt(file, np.column_stack([data.x, y]), delimiter=",")
        epochs = min(options.epochs, 50)
        plain = descend(pipeline(file, options.seed), data.x, options.learning_rate, epochs)

    # The same batches, from memory.
    rows = tf.data.Dataset.from_tensor_slices((data.x, y)).shuffle(1000, options.seed).batch(32)
    scale = Standardize().adapt(data.x, ddof=1)
    model = keras.Sequential([scale, Affine(kernel_initializer="zeros")])
    optimizer = options.make_optimizer()
    trained = tfregress.train(model, rows, "mse", optimizer, options.epochs, **options.loop)

    to_dollars = Standardize(invert=True).adapt(data.y[:, None], ddof=1)
    served = keras.Sequential([*model.layers, to_dollars])
    drawn = {"fit": figures.plane("Price against size and bedrooms, by mini-batches", data, served)}
    return Result(trained, data, drawn, exact_optimum(trained, data.x, y), served, plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: the order of the stages matters. On tf.data.Dataset.range(6), print two epochs of
# shuffle then batch, of batch then shuffle, and of shuffle then cache. Which one do you want?
