"""`tfregress.fit` against `model.fit`, on small networks. Tracing and compiling are timed."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers

import tfregress

from .harness import DATA, Timing, each, timed
from .problems import mnist
from .results import Record
from .training_loop import Side, race

_BATCH = 64


@dataclass(frozen=True)
class Network:
    """A classifier that is trained by Adam on shuffled arrays, with its accuracy."""

    x: np.ndarray
    y: np.ndarray
    epochs: int
    hidden: Callable[[], list[keras.Layer]]

    def compiled(self, **options: Any) -> keras.Model:
        keras.utils.set_random_seed(0)
        first = keras.Input(self.x.shape[1:], dtype=self.x.dtype.name)
        model = keras.Sequential([first, *self.hidden(), layers.Dense(self.y.max() + 1, "softmax")])
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
        return model

    def side(self, fit: Callable[..., Any], **options: Any) -> Side:
        def run() -> Timing:
            model = self.compiled(**options)
            done = timed(lambda: fit(model, self.x, self.y, _BATCH, self.epochs, verbose=0))
            return Timing(done.seconds, done.result.history["loss"][-1])

        return run

    def tuned_fit(self) -> Side:
        """Time two epochs with each of four settings, and return a fit with the most promising."""

        def expected_seconds(options: dict[str, Any]) -> float:
            epoch = functools.partial(
                self.compiled(**options).fit, self.x, self.y, _BATCH, verbose=0
            )
            return timed(epoch).seconds + (self.epochs - 1) * timed(epoch).seconds

        pairs = itertools.product([50, math.ceil(len(self.y) / _BATCH)], [False, True])
        choices = [{"steps_per_execution": count, "jit_compile": jit} for count, jit in pairs]
        return self.side(keras.Model.fit, **min(choices, key=expected_seconds))

    def race(self, name: str) -> list[Record]:
        peers = {
            "Keras `fit`": self.side(keras.Model.fit),
            "Keras `fit`, tuned": self.tuned_fit(),
        }
        return race(name, self.side(tfregress.fit), peers)


def digits(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    pixels, y = mnist()
    return (pixels / np.float32(255)).reshape(-1, *shape), y


def adult() -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(DATA / "tables" / "adult.csv.gz")
    return frame.drop(columns="income"), pd.factorize(frame["income"])[0]


def convolutions() -> Network:
    def hidden() -> list[keras.Layer]:
        pairs = [(layers.Conv2D(n, 3, activation="relu"), layers.MaxPooling2D()) for n in (8, 16)]
        return [*itertools.chain(*pairs), layers.Flatten()]

    return Network(*digits(28, 28, 1), 3, hidden)


def recurrent() -> Network:
    return Network(*digits(28, 28), 3, lambda: [layers.GRU(32)])


def embedding() -> Network:
    """Each column's value, or its percentile, is a token."""
    frame, y = adult()
    for name in frame.select_dtypes("number"):
        frame[name] = pd.qcut(frame[name], 100, duplicates="drop", labels=False)
    tokens, known = pd.factorize((frame.astype(str).fillna("") + frame.columns).to_numpy().ravel())

    def hidden() -> list[keras.Layer]:
        return [layers.Embedding(len(known), 16), layers.Flatten(), layers.Dense(64, "relu")]

    return Network(tokens.reshape(frame.shape).astype(np.int32), y, 10, hidden)


def perceptron() -> Network:
    frame, y = adult()
    x = pd.get_dummies(frame).to_numpy(np.float32)

    def block() -> list[keras.Layer]:
        return [layers.Dense(128, "relu"), layers.BatchNormalization(), layers.Dropout(0.2)]

    return Network((x - x.mean(axis=0)) / x.std(axis=0), y, 10, lambda: [*block(), *block()])


JOBS = each(
    lambda job, make: make().race(job),
    {
        "two convolutions: MNIST, 3 epochs": (convolutions,),
        "a GRU of 32: MNIST's rows, 3 epochs": (recurrent,),
        "an embedding and a hidden layer: `adult`, 10 epochs": (embedding,),
        "two layers of 128, BatchNorm and dropout: `adult`, 10 epochs": (perceptron,),
    },
)
