"""Half-MSE descent on a line from w = b = 1, as each framework would have it written.

Each returns w, b, and the loss before each step.
"""

import importlib.util
import time
from typing import TypeAlias

import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress import GradientDescent, LinearModel
from tfregress.blocks.source import Source
from tfregress.compare import keras_fit
from tfregress.layers import Affine
from tfregress.objectives import SquaredError

from .lab import Trained

Line: TypeAlias = tuple[float, float, list[float]]


def with_numpy(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Line:
    w, b, losses = 1.0, 1.0, []
    for _ in range(steps):
        error = w * x + b - y
        losses.append(np.mean(error**2) / 2)
        w, b = w - rate * np.mean(error * x), b - rate * np.mean(error)
    return w, b, losses


def with_tf1(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Line:
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, targets = v1.placeholder(tf.float64, [None]), v1.placeholder(tf.float64, [None])
        w, b = tf.Variable(1, dtype=tf.float64), tf.Variable(1, dtype=tf.float64)
        loss = tf.reduce_mean(tf.square(w * inputs + b - targets)) / 2
        update = v1.train.GradientDescentOptimizer(tf.constant(rate, tf.float64)).minimize(loss)
        session.run(v1.global_variables_initializer())
        losses = [session.run([loss, update], {inputs: x, targets: y})[0] for _ in range(steps)]
        return session.run(w), session.run(b), losses


def with_pytorch(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Line:
    import torch

    inputs, targets = torch.tensor(x), torch.tensor(y)
    weights, losses = torch.ones(2, dtype=torch.float64, requires_grad=True), []
    for _ in range(steps):
        loss = torch.mean((weights[0] * inputs + weights[1] - targets) ** 2) / 2
        (gradient,) = torch.autograd.grad(loss, weights)
        weights = (weights - rate * gradient).detach().requires_grad_()
        losses.append(loss.item())
    return weights[0].item(), weights[1].item(), losses


def with_keras_fit(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Line:
    model = LinearModel(1, [Affine(kernel_initializer="ones", bias_initializer="ones")])
    recipe = GradientDescent(rate, epochs=steps)
    losses = keras_fit(model, SquaredError(), recipe, Source.of(x[:, None], y))
    return model.coef[1, 0], model.coef[0, 0], losses.tolist()


def race(trained: Trained) -> tuple[str, dict[str, pd.Series]]:
    """Repeat a run in each framework. Return a table of their results, and their loss curves."""
    peers = {"NumPy": with_numpy, "TF1 graph": with_tf1, "Keras fit": with_keras_fit}
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch")  # Before the clock starts.
        peers["PyTorch"] = with_pytorch
    x, y, recipe = trained.data.x[:, 0], trained.data.y, trained.descent
    b, w = trained.result.coef[:, 0]
    rows = {"tape loop": (w, b, trained.result.loss, trained.seconds)}
    curves = {"tape loop": trained.history["loss"]}
    for name, peer in peers.items():
        started = time.perf_counter()
        w, b, losses = peer(x, y, recipe.learning_rate, recipe.epochs)
        rows[name] = w, b, np.mean((w * x + b - y) ** 2) / 2, time.perf_counter() - started
        curves[name] = pd.Series(losses)
    table = pd.DataFrame(rows, ["w", "b", "loss", "seconds"]).T
    formats = {"seconds": "{:.3f}".format}
    return table.to_string(float_format="{:.8f}".format, formatters=formats), curves
