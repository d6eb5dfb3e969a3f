"""The exact optimum of a lesson's model, to set beside where descent has got to."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import TFRegressWarning
from tfregress.estimators.classifier import LinearClassifier
from tfregress.estimators.regressor import LinearRegressor
from tfregress.training.snapshots import read, write
from tfregress.training.training_run import TrainingRun


@dataclass
class Optimum:
    """The best values of a model's trainable weights, and the loss there."""

    model: keras.Model
    weights: list[np.ndarray]
    loss: float = np.nan

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Give the model these weights inside a `with` block."""
        own = read(self.model.trainable_variables)
        write(self.model.trainable_variables, self.weights)
        try:
            yield
        finally:
            write(self.model.trainable_variables, own)


def exact_optimum(run: TrainingRun, x: np.ndarray, y: np.ndarray) -> Optimum | None:
    """Solve a run's problem exactly, or return `None` if the exact solvers cannot.

    They can if the model is a `keras.Sequential` that trains only its last layer's kernel and bias,
    on a squared error or, for several outputs, the log loss. The tape checks their answer: the
    gradient of the run's own loss must vanish there.
    """
    model = run.model
    variables = run.model.trainable_variables
    if not (
        isinstance(model, keras.Sequential) and len(model.layers[-1].weights) == len(variables) == 2
    ):
        return None
    terms = x
    for layer in model.layers[:-1]:
        terms = np.asarray(layer(terms))
    (kernel, bias) = variables
    penalty = getattr(variables[0].regularizer, "alpha", 0.0)
    outputs = int(np.prod(bias.shape))
    if np.prod(kernel.shape) != outputs * terms.shape[1]:
        return None
    kind = LinearRegressor if outputs == 1 else LinearClassifier
    try:
        with warnings.catch_warnings(action="ignore", category=TFRegressWarning):
            exact = kind(alpha=penalty, standardize=False).fit(terms, y)
        coef = exact.coef_.T if kernel.shape[:1] == terms.shape[1:] else exact.coef_
        best = Optimum(
            model, [coef.reshape(kernel.shape), np.reshape(exact.intercept_, bias.shape)]
        )
    except ValueError:
        return None

    def loss_and_slope(weights: Optimum) -> tuple[float, float]:
        with weights.applied(), tf.GradientTape() as tape:
            value = run.loss(tf.constant(x), tf.constant(y))
        return float(value), float(tf.linalg.global_norm(tape.gradient(value, variables)))

    best.loss, slope = loss_and_slope(best)
    _, slope_at_zero = loss_and_slope(Optimum(model, [0 * weight for weight in best.weights]))
    return best if slope <= 1e-4 * slope_at_zero else None
