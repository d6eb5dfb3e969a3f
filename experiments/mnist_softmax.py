"""Export and reload: softmax regression on MNIST, the "hello world" of TensorFlow 1.

    model   z = W·(x / 255) + b,   and p = softmax(z)
    loss    mean(−log p[y])   over each batch of 100 images

This puts the course together: layers, a loss, a step, pipelines and validation. Then it exports the
model as a SavedModel, which any TensorFlow program or server can run without this file.

It replaces these TensorFlow 1 lines, whose log of a softmax can give NaN:

    x, y = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.float32, [None, 10])
    p = tf.nn.softmax(tf.matmul(x, w) + b)
    loss = tf.reduce_mean(-tf.reduce_sum(y * tf.log(p), axis=1))
    update = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    images, labels = mnist.train.next_batch(100)
    session.run(update, feed_dict={x: images, y: labels})
    tf.train.Saver().save(session, "model.ckpt")
"""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, mnist

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, lesson


class ToUnit(keras.layers.Layer):
    """Pixels travel as bytes, and become floats from 0 to 1 only inside the model."""

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        return tf.cast(pixels, tf.float32) * (1 / 255)


def cross_entropy(y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, z))


def pipeline(data: Data) -> tf.data.Dataset:
    """Rows that are only scored need no shuffling, and their batches can be large."""
    return tf.data.Dataset.from_tensor_slices((data.x, data.y)).batch(1000)


@lesson(learning_rate=0.01, epochs=50)
def run(options: Options) -> Result:
    images, test = mnist(options)
    held = len(images.y) // 12  # 5,000 of the 60,000
    training, validation = images[held:], images[:held]

    logits = Affine(10, kernel_initializer="zeros", dtype="float32")
    model, optimizer = keras.Sequential([ToUnit(), logits]), options.make_optimizer()

    def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = cross_entropy(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    trained = tfregress.train(
        model,
        tfregress.batches(training.x, training.y, size=100, seed=options.seed),
        cross_entropy,
        optimizer,
        options.epochs,
        step=step,
        validation={"val": pipeline(validation), "test": pipeline(test)},
        metrics=["accuracy"],
        validate_every=5,
        **options.loop,
    )

    # The folder holds the graph and the weights, so loading it needs neither ToUnit nor Affine.
    with tempfile.TemporaryDirectory() as folder:
        trained.export(folder)
        predicted = tfregress.load(folder).predict(test.x).argmax(axis=1)
    note = f"exported and reloaded: test accuracy {np.mean(predicted == test.y):.4f}"

    wrong = np.flatnonzero(predicted != test.y)[:24]
    mistakes = [f"{test.y[row]} as {predicted[row]}" for row in wrong]
    drawn = {
        "digits": figures.gallery(
            "Some digits, with their labels",
            training.x[:24].reshape(-1, 28, 28),
            training.y[:24].tolist(),
        ),
        "mistakes": figures.gallery(
            "The first test digits that it misreads", test.x[wrong].reshape(-1, 28, 28), mistakes
        ),
        "confusion": figures.confusion("Test rows", test.y, predicted),
    }
    if logits.kernel.shape == (10, 784):  # Each digit has a weight for each pixel.
        title = "Ink on blue speaks for a digit, and on red against"
        weights = logits.kernel.numpy().reshape(10, 28, 28)
        drawn["weights"] = figures.gallery(title, weights, range(10), signed=True)
    return Result(trained, training, drawn, classes=range(10), notes=[note])


if __name__ == "__main__":
    run.main()

# Exercise: put keras.layers.Dense(128, activation="relu") after ToUnit, and run with --optimizer
# adam --learning-rate 0.001 --epochs 10. Then ask `tfregress serve` about a digit.
