"""Small models and data for the loop's tests."""

import keras
import numpy as np
import tensorflow as tf

from tfregress.layers import Affine


def line(units=1, **options):
    return keras.Sequential([Affine(units, kernel_initializer="zeros", **options)])


def regression(rng, rows=103, columns=3, dtype=np.float64):
    x = rng.normal(size=(rows, columns))
    return x.astype(dtype), (x @ np.arange(1, columns + 1) + rng.normal(size=rows)).astype(dtype)


def sliced(x, y, size=20, seed=1):
    """The usual pipeline, which the loop recognises."""
    return tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(y), seed=seed).batch(size)


def plain(x, y, size=20, seed=1):
    """A pipeline that the loop must iterate."""
    return sliced(x, y, size, seed).map(lambda x, y: (x, y))


def numpy_descent(data, rate, epochs):
    """Descend the mean squared error from zero. Return w then b, and each epoch's mean loss."""
    coef, losses = 0, []
    for _ in range(epochs):
        errors = []
        for x, y in data.as_numpy_iterator():
            design = np.column_stack([x, np.ones(len(x))])
            error = design @ (coef * np.ones(design.shape[1])) - y
            coef = coef - rate * 2 * error @ design / len(y)
            errors += list(error)
        losses.append(np.mean(np.square(errors)))
    return coef, losses


def flat(model):
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()])


class Gain(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=shape[-1:], initializer="ones")

    def call(self, x):
        return x * self.gain


def network(units=1, dropout=0.0):
    """A layer of one's own, batch normalisation and a regularizer, from the same start."""
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((3,)),
            Gain(),
            keras.layers.Dense(8, "tanh", kernel_regularizer=keras.regularizers.L2(0.01)),
            keras.layers.BatchNormalization(),
            keras.layers.Dropout(dropout),
            keras.layers.Dense(units),
        ]
    )
