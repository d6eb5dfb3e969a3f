"""`tfregress.train` against other ways to run the same descent. Tracing and compiling are timed."""

import functools
import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import special

import tfregress
from tfregress.experiments import kit
from tfregress.lessons import Options

from .harness import DATA, Timing, timed
from .problems import mnist, table
from .results import Record, versus

#: Trains from the start, and returns its time and its final loss on all the training rows.
Side = Callable[[], Timing]


@dataclass(frozen=True)
class Job:
    """A stock Keras classifier, with the same loss and optimizer on every side.

    Attributes:
        pipeline: Whether every side is given a plain `shuffle().batch()` Dataset, and not arrays.
        mapped: Whether a `map` ends that pipeline, so that the loop cannot gather the rows itself.
        held: Rows to score after every fifth epoch. The accuracy is then followed too.
    """

    x: np.ndarray
    y: np.ndarray
    size: int
    epochs: int
    optimizer: Callable[[], keras.Optimizer] = lambda: keras.optimizers.SGD(0.01)
    hidden: int = 0
    pipeline: bool = False
    mapped: bool = False
    held: tuple[np.ndarray, np.ndarray] | None = None

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def with_loop(self, model: keras.Model) -> None:
        data = self._dataset() if self.pipeline else tfregress.batches(self.x, self.y, self.size)
        tfregress.train(model, data, self.loss, self.optimizer(), self.epochs)

    def with_fit(self, model: keras.Model, **compiling: Any) -> None:
        data = {"x": self.x, "y": self.y, "batch_size": self.size}
        if self.pipeline:
            data = {"x": self._dataset(), "shuffle": False}
        if self.held:
            data |= {"validation_data": self.held, "validation_freq": 5}
            data |= {"validation_batch_size": 1000}
            compiling["metrics"] = ["accuracy"]
        model.compile(self.optimizer(), self.loss, **compiling)
        model.fit(**data, epochs=self.epochs, verbose=0)

    def with_the_guides_loop(self, model: keras.Model) -> None:
        """One `tf.function` call for each step, as the Keras guide has it. It scores nothing."""
        optimizer = self.optimizer()
        dataset = self._dataset()

        @tf.function
        def step(x: tf.Tensor, y: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                value = self.loss(y, model(x, training=True))
            optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)

        for _ in range(self.epochs):
            for batch in dataset:
                step(*batch)

    def side(self, train: Callable[..., None], **options: Any) -> Side:
        def run() -> Timing:
            keras.utils.set_random_seed(0)
            hidden = [keras.layers.Dense(self.hidden, "relu")] if self.hidden else []
            last = keras.layers.Dense(int(self.y.max()) + 1, kernel_initializer="zeros")
            model = keras.Sequential([keras.Input(self.x.shape[1:]), *hidden, last])
            seconds = timed(lambda: train(self, model, **options)).seconds
            return Timing(seconds, float(self.loss(self.y, model(self.x))))

        return run

    def tuned_fit(self) -> Side:
        """Try four settings on a tenth of the run, and return a fit with the fastest."""
        steps = math.ceil(len(self.y) / self.size)
        brief = replace(self, epochs=max(self.epochs // 10, 2))
        choices = [
            {"steps_per_execution": count, "jit_compile": jit}
            for count in {min(50, steps), steps}
            for jit in (False, True)
        ]
        best = min(choices, key=lambda choice: brief.side(Job.with_fit, **choice)().seconds)
        return self.side(Job.with_fit, **best)

    def race(self, name: str, ours: Side | None = None) -> list[Record]:
        peers = {
            "Keras `fit`": self.side(Job.with_fit),
            "the Keras guide's loop": self.side(Job.with_the_guides_loop),
            "Keras `fit`, tuned": self.tuned_fit(),
        }
        if ours is None:
            ours = self.side(Job.with_loop)
        return race(name, ours, peers)

    def _dataset(self) -> tf.data.Dataset:
        rows = tf.data.Dataset.from_tensor_slices((self.x, self.y))
        batches = rows.shuffle(len(self.y), seed=0).batch(self.size)
        return batches.map(lambda x, y: (tf.minimum(x, 1.0), y)) if self.mapped else batches


def race(job: str, ours: Side, peers: Mapping[str, Side]) -> list[Record]:
    """Take turns twice, and compare each side's faster turn."""
    sides = {"ours": ours, **peers}
    rounds = [{name: side() for name, side in sides.items()} for _ in range(2)]
    seconds = {name: min(turn[name].seconds for turn in rounds) for name in sides}
    losses = {name: timing.result for name, timing in rounds[-1].items()}
    return [
        versus(job, seconds["ours"], name, seconds[name])
        | {"loss": losses["ours"], "peer_loss": losses[name]}
        for name in peers
    ]


def lesson(name: str, **options: Any) -> Side:
    """Time a lesson as `tfregress run` does."""

    def run() -> Timing:
        module = importlib.import_module(f"tfregress.experiments.{name}")
        trained = module.run(data_dir=DATA, verbose=False, **options).run
        return Timing(trained.seconds, trained.scores["loss"])

    return run


def mnist_job(epochs: int = 20, size: int = 100, **options: Any) -> Job:
    pixels, y = mnist()
    return Job(pixels[5000:] / np.float32(255), y[5000:], size, epochs, **options)


def mnist_lesson(name: str) -> list[Record]:
    training, test = kit.mnist(Options(data=DATA))
    x, y = np.vstack([training.x[:5000], test.x]), np.append(training.y[:5000], test.y)
    job = mnist_job(50, held=(x / np.float32(255), y))
    return job.race(name, lesson("mnist_softmax"))


def table_job(size: int, epochs: int, optimizer: Callable[[], keras.Optimizer]) -> Job:
    x, y = table(65_536, 50, classes=5, seed=7)
    return Job(
        ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32), y, size, epochs, optimizer
    )


def course_digits() -> kit.Data:
    return kit.course_digits(Options(data=DATA / "course" / "ex3_layout_from_mnist.mat"))


def digits_job() -> Job:
    data = course_digits()
    return Job(np.ascontiguousarray(data.x, np.float32), data.y, 32, 100)


def cosine_lesson(name: str) -> list[Record]:
    points = np.arange(20.0)[:, None]
    powers = points ** np.arange(1, 14)
    y = np.cos(points[:, 0] / 2)
    x = (powers - powers.mean(axis=0)) / powers.std(axis=0)

    def numpy_loop() -> float:
        w, b = np.zeros(13), 0.0
        losses = []
        for _ in range(10**6):
            error = x @ w + b - y
            losses.append(error @ error / 40)
            w -= 0.1 * (error @ x) / 20
            b -= 0.1 * error.mean()
        return losses[-1]

    return race(name, lesson("cosine_polynomial"), {"NumPy": lambda: timed(numpy_loop)})


def digits_lesson(name: str) -> list[Record]:
    data = course_digits()
    alpha = 1 / 5000
    x = np.ascontiguousarray(data.x, np.float32)
    hot = np.eye(10, dtype=np.float32)[data.y]

    def numpy_loop() -> float:
        w, b = np.zeros((400, 10), np.float32), np.zeros(10, np.float32)
        losses = []
        for _ in range(10**4):
            chances = special.softmax(x @ w + b, axis=1)
            losses.append(
                -np.log(chances[np.arange(5000), data.y]).mean() + alpha / 2 * np.sum(w**2)
            )
            error = (chances - hot) / 5000
            w -= 0.1 * (x.T @ error + alpha * w)
            b -= 0.1 * error.sum(axis=0)
        return float(losses[-1])

    ours = lesson("digits_softmax", data=DATA / "course" / "ex3_layout_from_mnist.mat")
    return race(name, ours, {"NumPy": lambda: timed(numpy_loop)})


def _racing(job: Callable[[], Job]) -> Callable[[str], list[Record]]:
    return lambda name: job().race(name)


_adam = functools.partial(keras.optimizers.Adam, 0.003)
_momentum = functools.partial(keras.optimizers.SGD, 0.003, momentum=0.9)

JOBS = {
    "`mnist_softmax`, with validation": mnist_lesson,
    "softmax on `batches`: 65,536 x 50 by 64, Adam": _racing(lambda: table_job(64, 20, _adam)),
    "softmax on `batches`: 65,536 x 50 by 1,024, momentum": _racing(
        lambda: table_job(1024, 200, _momentum)
    ),
    "softmax on `batches`: 5,000 x 400 by 32": _racing(digits_job),
    "softmax on a plain Dataset: MNIST": _racing(lambda: mnist_job(pipeline=True)),
    "softmax on a Dataset with a `map`: MNIST": _racing(
        lambda: mnist_job(pipeline=True, mapped=True)
    ),
    "a hidden layer on `batches`: MNIST": _racing(lambda: mnist_job(hidden=128)),
    "a hidden layer on a plain Dataset: MNIST": _racing(
        lambda: mnist_job(hidden=128, pipeline=True)
    ),
    "`cosine_polynomial`": cosine_lesson,
    "`digits_softmax`": digits_lesson,
}
