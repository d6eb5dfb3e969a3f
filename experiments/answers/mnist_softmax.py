"""Whatever a client should not have to know belongs inside the exported model.

The keys of a dict of outputs become the names in the signature.
"""

import tempfile

import keras
import tensorflow as tf
from tfregress.experiments.kit import default_options, mnist
from tfregress.experiments.mnist_softmax import digit_reader


def answer() -> dict[str, list[int]]:
    training, test = mnist(default_options())
    model = digit_reader(rate=0.5)
    model.fit(training.x[:5000], training.y[:5000], batch_size=100, epochs=3, verbose=0)

    pixels = keras.Input((784,), dtype="uint8", name="pixels")
    served = keras.Model(pixels, {"digit": keras.ops.argmax(model(pixels), axis=1)})
    with tempfile.TemporaryDirectory() as folder:
        served.export(folder, verbose=False)
        loaded = tf.saved_model.load(folder)
    digits = loaded.signatures["serving_default"](pixels=test.x[:20])["digit"]
    return {"read": digits.numpy().tolist(), "true": test.y[:20].tolist()}


if __name__ == "__main__":
    print(answer())
