"""What a framework does for you: one recipe in NumPy, TF1, TF2, PyTorch and Keras `fit`.

    model   ŷ = w·x + b,   from w = b = 1
    loss    mean((ŷ − y)²) / 2

In NumPy you work out the slopes yourself. The others differentiate for you, and differ only in how
the step is spelled. `with_tf1` has the TensorFlow 1 lines, and `with_tf2` what replaces them. Given
the same loss, rate and start, all take the same steps.
"""

import importlib.util
import time
from typing import Any, TypeAlias

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tfregress.experiments.kit import Data, figures, half_mse

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson

#: w, b, and the loss before each step.
Trained: TypeAlias = tuple[float, float, list[float]]


def with_numpy(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Trained:
    w, b, losses = 1.0, 1.0, []
    for _ in range(steps):
        error = w * x + b - y
        losses.append(np.mean(error**2) / 2)
        w, b = w - rate * np.mean(error * x), b - rate * np.mean(error)
    return w, b, losses


def with_tf1(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Trained:
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, targets = v1.placeholder(tf.float64, [None]), v1.placeholder(tf.float64, [None])
        w, b = tf.Variable(1, dtype=tf.float64), tf.Variable(1, dtype=tf.float64)
        loss = tf.reduce_mean(tf.square(w * inputs + b - targets)) / 2
        update = v1.train.GradientDescentOptimizer(rate).minimize(loss)
        session.run(v1.global_variables_initializer())
        losses = [session.run([loss, update], {inputs: x, targets: y})[0] for _ in range(steps)]
        return session.run(w), session.run(b), losses


def with_tf2(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Trained:
    w, b = tf.Variable(1, dtype=tf.float64), tf.Variable(1, dtype=tf.float64)

    @tf.function  # This replaces the graph and the session, and the arguments the placeholders.
    def step(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:  # This and the next four lines replace `minimize`.
            loss = tf.reduce_mean(tf.square(w * inputs + b - targets)) / 2
        slope_w, slope_b = tape.gradient(loss, [w, b])
        w.assign_sub(rate * slope_w)
        b.assign_sub(rate * slope_b)
        return loss

    batch = tf.constant(x), tf.constant(y)
    losses = [step(*batch).numpy() for _ in range(steps)]
    return w.numpy(), b.numpy(), losses


def with_pytorch(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Trained:
    import torch

    class Line(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.w = torch.nn.Parameter(torch.ones((), dtype=torch.float64))
            self.b = torch.nn.Parameter(torch.ones((), dtype=torch.float64))

        def forward(self, inputs: Any) -> Any:
            return self.w * inputs + self.b

    line, inputs, targets, losses = Line(), torch.tensor(x), torch.tensor(y), []
    optimizer = torch.optim.SGD(line.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.mean((line(inputs) - targets) ** 2) / 2
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return line.w.item(), line.b.item(), losses


def with_keras_fit(x: np.ndarray, y: np.ndarray, rate: float, steps: int) -> Trained:
    line = keras.layers.Dense(
        1, kernel_initializer="ones", bias_initializer="ones", dtype="float64"
    )
    model = keras.Sequential([line])
    model.compile(keras.optimizers.SGD(rate), "mse", loss_weights=0.5)
    rows = tf.data.Dataset.from_tensors((x[:, None], y)).repeat()
    fitted = model.fit(rows, epochs=steps, steps_per_epoch=1, shuffle=False, verbose=0)
    w, b = model.get_weights()
    return w.item(), b.item(), fitted.history["loss"]


# From here tfregress takes the same steps, times them all, and exports the line.


@lesson(learning_rate=0.1, epochs=500)
def run(options: Options) -> Result:
    x = np.linspace(-1, 1, 100)
    data = Data.curve(x, x + np.random.default_rng(0).normal(0, 0.1, 100))

    model = keras.Sequential([Affine(kernel_initializer="ones", bias_initializer="ones")])
    rows, optimizer = tfregress.batches(data.x, data.y), options.make_optimizer()
    trained = tfregress.train(model, rows, half_mse, optimizer, options.epochs, **options.loop)

    others = {"NumPy": with_numpy, "TF1": with_tf1, "TF2": with_tf2, "Keras fit": with_keras_fit}
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch")  # Before the clock starts.
        others["PyTorch"] = with_pytorch
    results = {"tfregress": (*(weight.item() for weight in model.get_weights()), trained.seconds)}
    histories = {"tfregress": trained.history}
    for name, train in others.items():
        started = time.perf_counter()
        w, b, losses = train(x, data.y, options.learning_rate, options.epochs)
        results[name] = w, b, time.perf_counter() - started
        histories[name] = pd.DataFrame({"epoch": range(len(losses)), "loss": losses})

    notes = [f"{'':10} {'w':>10} {'b':>10} {'loss':>10} {'seconds':>8}"]
    for name, (w, b, seconds) in results.items():
        loss = np.mean((w * x + b - data.y) ** 2) / 2
        notes.append(f"{name:10} {w:.8f} {b:.8f} {loss:.8f} {seconds:8.3f}")
    exact = exact_optimum(trained, data.x, data.y)
    title = "Every framework takes the same steps"
    if options.optimizer.lower() != "sgd":
        title = f"tfregress with {options.optimizer}, and the others with plain descent"
    drawn = {
        "fit": figures.curve("A line through noisy points", data, model, exact),
        "frameworks": tfregress.plot_runs(histories, title),
    }
    return Result(trained, data, drawn, exact, notes=notes)


if __name__ == "__main__":
    run.main()

# Exercise: add momentum to the NumPy version: keep a velocity for w and one for b, and at each step
# set it to 0.9·velocity − rate·slope. Check it against keras.optimizers.SGD(rate, momentum=0.9).
