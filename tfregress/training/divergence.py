"""Detecting that gradient descent has diverged, and estimating a stable learning rate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.errors import DivergenceError
from tfregress.training.batching import Batch
from tfregress.training.step import Step, read, write

# Healthy runs spike, so the limit along the way is far above the limit at the end.
_LIMIT_ON_THE_WAY = 1e4
_LIMIT_AT_THE_END = 10.0
_ROUNDING = 1.0001


@dataclass(frozen=True)
class Limits:
    """How high the loss may go.

    Attributes:
        start: The loss at the start, or that of predicting zero if it is higher. A model that
            starts at its optimum is then not blamed for a small rise.
    """

    start: float = math.inf

    @classmethod
    def of(cls, losses: np.ndarray, first_epoch: float, zero_loss: float) -> Self:
        """Start from the first epoch's loss, unless that is already far above the first steps'."""
        first_steps = np.abs(losses[:10]).max() or math.inf
        return cls(max(min(first_epoch, _LIMIT_ON_THE_WAY**2 * first_steps), zero_loss))

    @property
    def on_the_way(self) -> float:
        return _LIMIT_ON_THE_WAY * abs(self.start) or math.inf

    def ended_higher(self, loss: float) -> bool:
        return not loss <= self.start + (_ROUNDING - 1) * abs(self.start)

    def ended_far_higher(self, loss: float) -> bool:
        return not loss <= (_LIMIT_AT_THE_END * abs(self.start) or math.inf)


def diverged(step: int, start: float, loss: float, history: pd.DataFrame) -> DivergenceError:
    return DivergenceError(
        f"Gradient descent diverged at step {step:,}: "
        f"the loss went from {start:.4g} to {loss:.4g}.",
        history[history["loss"].notna()],
    )


def loss_of_zero(step: Step, batch: Batch) -> float:
    zeros = tf.nest.map_structure(tf.zeros_like, step.model(batch[0], training=False))
    loss = float(step.objective.loss(batch[1], zeros, *batch[2:]))
    return loss if math.isfinite(loss) else -math.inf


def loss_on(step: Step, batch: Batch) -> float:
    return float(step.objective(batch[1], step.model(batch[0], training=False), *batch[2:]))


def gradients_on(step: Step, batch: Batch) -> list[np.ndarray]:
    with tf.GradientTape() as tape:
        value = step.objective(batch[1], step.model(batch[0], training=False), *batch[2:])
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
