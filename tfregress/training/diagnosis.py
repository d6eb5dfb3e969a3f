"""Why a run went wrong: a bad batch, a loss that has no gradient, or too high a rate."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from keras.utils import unpack_x_y_sample_weight as unpack

from tfregress.errors import DataError, DivergenceError, TFRegressError
from tfregress.layers import internals
from tfregress.training.batching import Batch
from tfregress.training.feeds import Feed
from tfregress.training.snapshots import read, write
from tfregress.training.step import Step

BATCHES_FOR_A_RATE = 8


@dataclass(frozen=True)
class Failure:
    """Where a run went wrong.

    Attributes:
        step: How many steps came before it.
        first_loss, loss: The loss at the start, and there.
        place: Its batch and epoch, if numbers stopped being finite before the loss had run away.
        had_nan: Whether that batch held NaN or an infinity.
    """

    step: int
    first_loss: float
    loss: float
    place: str | None = None
    had_nan: bool = False


def explain(
    failure: Failure, rate: float | None, step: Step, feed: Feed, score: Callable[[], float] | None
) -> TFRegressError:
    """Return the error for a run whose model has its last good weights again.

    Args:
        rate: The learning rate at the failure, if the run has one optimizer.
        score: Gives the loss on all the data, if the model's loss can be computed by itself.
    """
    place, kept = failure.place, "The model has its last good weights."
    if failure.had_nan:
        return DataError(f"There are NaN or infinities in the data, in {place}. {kept}")
    advice = (rate or 0) / 3
    if score is not None:
        batches = feed.spread(BATCHES_FOR_A_RATE)
        if place and not math.isfinite(score()):
            return DataError(
                f"The loss is not finite in {place}, and the learning rate is not the cause. Look "
                f"for labels outside the model's classes, or a loss that takes log(0). {kept}"
            )
        gradients = (part for batch in batches for part in gradients_on(step, batch))
        if place and not all(np.isfinite(part).all() for part in gradients):
            return DataError(
                "The loss is finite, but its gradient is not. Look for a square root, a power or "
                f"a logarithm that is taken at 0. {kept}"
            )
        advice = min(advice, stable_rate(step, batches))
    change = f"the loss went from {failure.first_loss:.4g} to {failure.loss:.4g}"
    if place and not math.isinf(failure.loss):
        change = "its values are no longer finite"
    cure = "Lower the learning rate."
    if rate:
        cure = (
            f"The learning rate {rate:.3g} is too high for this data; try {advice:.1g}, "
            "or standardise the columns."
        )
    return DivergenceError(f"Gradient descent diverged at step {failure.step:,}: {change}. {cure}")


def loss_of_zero(step: Step, batch: Batch) -> float:
    """Return the loss of predicting zero, or minus infinity if there is none."""
    x, y, weight = unpack(batch)
    with step.unseen():
        output = internals.call(step.model, x, training=False)
        zeros = tf.nest.map_structure(tf.zeros_like, output)
        loss = internals.compute_loss(step.model, x, y, zeros, weight, training=False)
    value = float(tf.reduce_mean(loss))
    return value if math.isfinite(value) else -math.inf


def losses_on(step: Step, batches: Iterable[Batch]) -> np.ndarray:
    """Return the loss that a step would see on each batch: with batch statistics and dropout."""

    def loss_on(batch: Batch) -> float:
        try:
            return float(tf.reduce_mean(step.loss_and_output(batch, training=True)[0]))
        except tf.errors.InvalidArgumentError:  # XLA gives NaN for a label out of range.
            return math.nan

    with step.unseen():
        return np.array([loss_on(batch) for batch in batches])


def gradients_on(step: Step, batch: Batch) -> list[np.ndarray]:
    with step.unseen(), tf.GradientTape() as tape:
        value, _ = step.loss_and_output(batch, training=True)
    gradients = tape.gradient(value, step.model.trainable_variables, unconnected_gradients="zero")
    return [tf.convert_to_tensor(part).numpy().astype(np.float64) for part in gradients]


def stable_rate(step: Step, batches: Iterable[Batch]) -> float:
    """Return 1 / L, where L is the largest eigenvalue of any batch's Hessian.

    Plain gradient descent is stable at rates below 2 / L. Power iteration finds L, with a finite
    difference of two gradients for each Hessian-vector product.
    """
    variables = step.model.trainable_variables
    weights, highest = read(variables), 0.0

    def gradient(batch: Batch, move: list[np.ndarray]) -> list[np.ndarray]:
        write(variables, [weight + part for weight, part in zip(weights, move, strict=True)])
        return gradients_on(step, batch)

    def length(parts: list[np.ndarray]) -> float:
        return math.sqrt(sum(np.sum(part**2) for part in parts))

    for batch in batches:
        direction = here = gradient(batch, [np.zeros_like(weight) for weight in weights])
        distance, curvature = 1e-3, 0.0
        for _ in range(5):
            if not 0 < length(direction) < math.inf:
                break
            there = gradient(batch, [part * distance / length(direction) for part in direction])
            direction = [after - before for after, before in zip(there, here, strict=True)]
            curvature = length(direction) / distance
            # A longer move would leave the region where a log loss is nearly quadratic.
            distance = min(distance, 0.01 / math.sqrt(curvature or 1))
        highest = max(highest, curvature)
    write(variables, weights)
    return 1 / highest if highest else math.inf
