"""`model.export` and `tf.saved_model.load`: softmax regression on MNIST.

    model   z = W·(x / 255) + b,   and p = softmax(z)
    loss    mean(−log p[y])   over each batch of 100 images

A trained model must run where its Python code is not. `model.export` writes a SavedModel: a folder
with the traced graph and the weights. Its signature names the inputs and the outputs, with their
types and shapes. `tf.saved_model.load` reads it in any TensorFlow program, and so does a server.

The lesson replaces these TensorFlow 1 lines, whose log of a softmax can give NaN:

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


def digit_reader(rate: float) -> keras.Model:
    pixels = keras.Input((784,), dtype="uint8", name="pixels")
    model = keras.Sequential([pixels, ToUnit(), keras.layers.Dense(10, kernel_initializer="zeros")])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(rate), loss)
    return model


def export_and_ask(model: keras.Model, images: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        loaded = tf.saved_model.load(folder)  # This needs neither Keras nor ToUnit.
    serve = loaded.signatures["serving_default"]
    print(f"  the signature takes {serve.structured_input_signature[1]}")
    print(f"  and gives {serve.structured_outputs}")
    return np.argmax(serve(pixels=images)["output_0"], axis=1)


def descend(dataset: tf.data.Dataset, test: Data, rate: float) -> list[float]:
    model = digit_reader(rate)
    history = model.fit(dataset, epochs=1, shuffle=False, verbose=0)
    accuracy = np.mean(export_and_ask(model, test.x) == test.y)
    print(f"  after one epoch, the SavedModel's test accuracy is {accuracy:.4f}")
    return history.history["loss"]


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


def cross_entropy(y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)


def in_order(data: Data) -> tf.data.Dataset:
    """Rows that are only scored need no shuffling, and their batches can be large."""
    return tf.data.Dataset.from_tensor_slices((data.x, data.y)).batch(1000)


@lesson(learning_rate=0.01, epochs=50)
def run(options: Options) -> Result:
    images, test = mnist(options)
    held = len(images.y) // 12  # 5,000 of the 60,000
    training, validation = images[held:], images[:held]

    def shuffled() -> tf.data.Dataset:
        return tfregress.batches(training.x, training.y, size=100, seed=options.seed)

    plain = descend(shuffled(), test, options.learning_rate)

    logits = Affine(10, kernel_initializer="zeros", dtype="float32")
    model = keras.Sequential([ToUnit(), logits])
    trained = tfregress.train(
        model,
        shuffled(),
        cross_entropy,
        options.make_optimizer(),
        options.epochs,
        validation={"val": in_order(validation), "test": in_order(test)},
        metrics=["accuracy"],
        validate_every=5,
        **options.loop,
    )

    predicted = np.argmax(model(test.x), axis=1)
    wrong = np.flatnonzero(predicted != test.y)[:24]
    mistakes = [f"{test.y[row]} as {predicted[row]}" for row in wrong]
    some, misread = training.x[:24].reshape(-1, 28, 28), test.x[wrong].reshape(-1, 28, 28)
    drawn = {
        "digits": figures.gallery("Some digits, with their labels", some, training.y[:24].tolist()),
        "mistakes": figures.gallery("The first test digits that it misreads", misread, mistakes),
        "confusion": figures.confusion("Test rows", test.y, predicted),
    }
    if logits.kernel.shape == (10, 784):  # Each digit has a weight for each pixel.
        title = "Ink on blue speaks for a digit, and on red against"
        weights = logits.kernel.numpy().reshape(10, 28, 28)
        drawn["weights"] = figures.gallery(title, weights, range(10), signed=True)
    note = f"after all the epochs: test accuracy {np.mean(predicted == test.y):.4f}"
    return Result(trained, training, drawn, classes=range(10), notes=[note], plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: a server should answer with the digit, and not with ten logits. Wrap the trained model
# in a keras.Model whose output is {"digit": keras.ops.argmax(...)}, export that, and ask it.
