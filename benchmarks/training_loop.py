"""The tape loop against other ways to run the same descent. Tracing and compiling are timed.

Every side trains without validation, and reports the final loss on all training rows.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import special
from tfregress.experiments.kit import course, digits
from tfregress.experiments.kit.options import Options
from tfregress.objectives import CrossEntropy, ElasticNet, SquaredError

from tfregress import GradientDescent, LinearModel
from tfregress.blocks.source import Source
from tfregress.layers import Affine, Polynomial, Standardize
from tfregress.terms.scaling import Scaling

from .harness import DATA, Row, alternate, timed, versus
from .problems import mnist, table

#: Each side returns the weights `[inputs, outputs]` and the bias, for the peers' own inputs.
Weights = tuple[np.ndarray, np.ndarray]


def _race(
    job: str,
    ours: Callable[[], float],
    peers: dict[str, tuple[Callable[[], Weights], float | None]],
    loss: Callable[[np.ndarray, np.ndarray], float],
) -> list[Row]:
    timings = alternate({"ours": ours} | {name: peer for name, (peer, _) in peers.items()}, 3)
    mine = timings["ours"]
    return [
        versus(job, mine.seconds, name, timings[name].seconds, target)
        | {"Loss": f"{mine.result:.5g}", "Peer's loss": f"{loss(*timings[name].result):.5g}"}
        for name, (_, target) in peers.items()
    ]


def _keras_fit(
    x: np.ndarray, y: np.ndarray, descent: GradientDescent, units: int, **compiling: Any
) -> Weights:
    dense = keras.layers.Dense(units, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input(x.shape[1:]), dense])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True) if units > 1 else "mse"
    optimizer = descent.optimizer
    if isinstance(optimizer, str):
        config = {"learning_rate": descent.learning_rate}
        optimizer = keras.optimizers.get({"class_name": optimizer, "config": config})
    model.compile(optimizer.from_config(optimizer.get_config()), loss, **compiling)
    model.fit(x, y, descent.batch_size, descent.epochs, verbose=0)
    return dense.kernel.numpy(), dense.bias.numpy()


def _best_keras(x: np.ndarray, y: np.ndarray, descent: GradientDescent, units: int) -> Any:
    """Try the settings on a tenth of the run, and return a fit with the fastest."""
    steps = -(-len(y) // (descent.batch_size or len(y)))
    brief = GradientDescent(**vars(descent) | {"epochs": max(descent.epochs // 10, 1)})
    choices = [
        {"steps_per_execution": count, "jit_compile": jit}
        for count in {min(50, steps), steps}
        for jit in (False, True)
    ]
    trials = [
        timed(functools.partial(_keras_fit, x, y, brief, units, **c)).seconds for c in choices
    ]
    return functools.partial(_keras_fit, x, y, descent, units, **choices[np.argmin(trials)])


def _cross_entropy(x: np.ndarray, y: np.ndarray, alpha: float = 0.0) -> Any:
    def loss(w: np.ndarray, b: np.ndarray) -> float:
        chances = special.log_softmax(x @ w + b, axis=1)[np.arange(len(y)), y]
        return -chances.mean() + alpha / 2 * np.sum(w**2)

    return loss


def _tf1_session(x: np.ndarray, y: np.ndarray) -> Weights:
    v1, rng = tf.compat.v1, np.random.default_rng(0)
    with tf.Graph().as_default(), v1.Session() as session:
        images, labels = v1.placeholder(tf.float32, [None, 784]), v1.placeholder(tf.int32, [None])
        w, b = tf.Variable(tf.zeros([784, 10])), tf.Variable(tf.zeros(10))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, images @ w + b)
        update = v1.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_mean(losses))
        session.run(v1.global_variables_initializer())
        for _ in range(50):
            for rows in rng.permutation(len(y)).reshape(-1, 100):
                session.run(update, {images: x[rows], labels: y[rows]})
        return session.run((w, b))


def _jax_scan(pixels: np.ndarray, y: np.ndarray) -> Weights:
    """With our own tricks: bytes until the step, and the kernel stored outputs first."""
    import jax
    import jax.numpy as jnp

    def loss(weights: Any, images: Any, labels: Any) -> Any:
        logits = (images.astype(jnp.float32) * (1 / 255)) @ weights[0].T + weights[1]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    @jax.jit
    def epoch(weights: Any, images: Any, labels: Any, order: Any) -> Any:
        def step(weights: Any, rows: Any) -> Any:
            value, slopes = jax.value_and_grad(loss)(weights, images[rows], labels[rows])
            return jax.tree.map(lambda w, g: w - 0.01 * g, weights, slopes), value

        return jax.lax.scan(step, weights, order)[0]

    rng, weights = np.random.default_rng(0), (jnp.zeros((10, 784)), jnp.zeros(10))
    images, labels = jnp.asarray(pixels), jnp.asarray(y)
    for _ in range(50):
        weights = epoch(weights, images, labels, rng.permutation(len(y)).reshape(-1, 100))
    return np.asarray(weights[0]).T, np.asarray(weights[1])


def mnist_softmax(job: str) -> list[Row]:
    sys.path.append(f"{sys.prefix}/jax")
    __import__("jax.numpy")
    pixels, y = (array[5000:] for array in mnist())
    x, descent = pixels / np.float32(255), GradientDescent(0.01, 100, 50)

    def ours() -> float:
        to_unit = Standardize(dtype="float32").assign(Scaling(np.zeros(784), np.full(784, 255)))
        model = LinearModel(784, [to_unit, Affine(10, dtype="float32")])
        return descent.minimize(model, CrossEntropy(), Source.of(pixels, y)).loss

    peers = {
        "Keras `fit`": (lambda: _keras_fit(x, y, descent, 10), 12),
        "Keras `fit`, tuned": (_best_keras(x, y, descent, 10), 4),
        "TF1 session": (lambda: _tf1_session(x, y), 6),
        "JAX `scan`": (lambda: _jax_scan(pixels, y), 1),
    }
    return _race(job, ours, dict(peers), _cross_entropy(x, y))


def house_prices_sgd(job: str) -> list[Row]:
    data, descent = course.prices(Options(DATA)), GradientDescent(0.01, 32, 1000)
    x, y = ((v - v.mean(axis=0)) / v.std(axis=0, ddof=1) for v in (data.x, data.y))

    def ours() -> float:
        model = LinearModel(2, [Standardize().adapt(data.x, ddof=1), Affine()])
        return descent.minimize(model, SquaredError(1), Source.of(data.x, y)).loss

    peer = {"Keras `fit`": (lambda: _keras_fit(x, y, descent, 1), 25)}
    return _race(job, ours, dict(peer), lambda w, b: np.mean((x @ w[:, 0] + b - y) ** 2))


def cosine_polynomial(job: str) -> list[Row]:
    points = np.arange(20.0)[:, None]
    powers, y = points ** np.arange(1, 14), np.cos(points[:, 0] / 2)
    x = (powers - powers.mean(axis=0)) / powers.std(axis=0)

    def ours() -> float:
        model = LinearModel(1, [Polynomial(13), Standardize(), Affine()]).adapt(points)
        descent = GradientDescent(0.1, epochs=10**6)
        return descent.minimize(model, SquaredError(), Source.of(points, y)).loss

    def numpy_loop() -> Any:
        w, b, losses = np.zeros(13), 0.0, []
        for _ in range(10**6):
            error = x @ w + b - y
            losses.append(error @ error / 40)
            w -= 0.1 * (error @ x) / 20
            b -= 0.1 * error.mean()
        return w, b

    return _race(
        job, ours, {"NumPy": (numpy_loop, 12)}, lambda w, b: np.mean((x @ w + b - y) ** 2) / 2
    )


def digits_softmax(job: str) -> list[Row]:
    data = digits.course_digits(Options(data=DATA / "course" / "ex3_layout_from_mnist.mat"))
    x, y, alpha = np.ascontiguousarray(data.x), data.y, 1 / 5000

    def ours() -> float:
        model = LinearModel(
            400, [Affine(10, kernel_regularizer=ElasticNet(alpha), dtype="float32")]
        )
        return (
            GradientDescent(0.1, epochs=10**4).minimize(model, CrossEntropy(), Source.of(x, y)).loss
        )

    def numpy_loop(dtype: type) -> Weights:
        rows, hot = x.astype(dtype), np.eye(10, dtype=dtype)[y]
        w, b, losses = np.zeros((400, 10), dtype), np.zeros(10, dtype), []
        for _ in range(10**4):
            chances = special.softmax(rows @ w + b, axis=1)
            losses.append(-np.log(chances[np.arange(5000), y]).mean() + alpha / 2 * np.sum(w**2))
            error = (chances - hot) / 5000
            w -= 0.1 * (rows.T @ error + alpha * w)
            b -= 0.1 * error.sum(axis=0)
        return w, b

    peers = {
        "NumPy": (lambda: numpy_loop(np.float64), 3),
        "NumPy, float32": (lambda: numpy_loop(np.float32), None),
    }
    return _race(job, ours, dict(peers), _cross_entropy(x, y, alpha))


def _batches(size: int, optimizer: Any, epochs: int, job: str) -> list[Row]:
    x, y = table(65_536, 50, classes=5, seed=7)
    x = ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)
    descent = GradientDescent(
        0.003, size, epochs, optimizer() if callable(optimizer) else optimizer
    )

    def ours() -> float:
        model = LinearModel(50, [Affine(5, dtype="float32")])
        return descent.minimize(model, CrossEntropy(), Source.of(x, y)).loss

    peer = {"Keras `fit`, tuned": (_best_keras(x, y, descent, 5), None)}
    return _race(job, ours, dict(peer), _cross_entropy(x, y))


def _momentum() -> keras.Optimizer:
    return keras.optimizers.SGD(0.003, momentum=0.9)


JOBS = {
    "`mnist_softmax`": mnist_softmax,
    "`house_prices_sgd`": house_prices_sgd,
    "`cosine_polynomial`": cosine_polynomial,
    "`digits_softmax`": digits_softmax,
    "65,536 x 50, batches of 1, 1 epoch": functools.partial(_batches, 1, "sgd", 1),
    "65,536 x 50, batches of 64, Adam, 20 epochs": functools.partial(_batches, 64, "adam", 20),
    "65,536 x 50, batches of 4,096, momentum, 100 epochs": functools.partial(
        _batches, 4096, _momentum, 100
    ),
}
