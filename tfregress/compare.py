"""The same job in Keras `fit`: the same layers, start, optimizer and batches."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.blocks.batches import Batch, Batches, Stack
from tfregress.blocks.source import Source
from tfregress.model import LinearModel
from tfregress.objectives import Loss
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.solvers.tape_loop import model_inputs

# Past these, `fit` would take minutes, so the comparison covers the start of the run.
_MOST_EPOCHS = 1000
_MOST_STEPS = 30_000


@dataclass(frozen=True)
class Comparison:
    """Both sides' times, and their losses by epoch."""

    epochs: int
    planned_epochs: int
    weight_difference: float
    seconds: float
    keras_seconds: float
    losses: pd.Series
    keras_losses: pd.Series

    def __str__(self) -> str:
        part = f" on the first {self.epochs:,} of {self.planned_epochs:,} epochs"
        return (
            f"Keras fit{part if self.epochs < self.planned_epochs else ''}: "
            f"{self.keras_seconds:.2f} s against the loop's {self.seconds:.2f} s; "
            f"largest weight difference {self.weight_difference:.1e}"
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.endswith("losses")}


def compare_with_keras(
    model: LinearModel, loss: Loss, descent: GradientDescent, train: Source
) -> Comparison:
    """Train two copies of `model`, one in the tape loop and one in `fit`."""
    per_epoch = descent.make_batches(model, train).per_epoch
    epochs = min(descent.epochs, _MOST_EPOCHS, math.ceil(_MOST_STEPS / per_epoch))
    shortened = replace(descent, epochs=epochs, patience=None)
    ours, theirs = model.copy(), model.copy()
    started = time.perf_counter()
    history = shortened.minimize(ours, loss, train).history.to_frame()
    between = time.perf_counter()
    keras_losses = keras_fit(theirs, loss, shortened, train)
    return Comparison(
        epochs,
        descent.epochs,
        float(np.abs(ours.coef - theirs.coef).max()),
        between - started,
        time.perf_counter() - between,
        history.set_index("epoch")["loss"].loc[keras_losses.index],
        keras_losses,
    )


def keras_fit(model: LinearModel, loss: Loss, descent: GradientDescent, train: Source) -> pd.Series:
    """Train `model` with `compile` and `fit`, and return the losses by epoch."""
    batches = descent.make_batches(model, train)
    model.compile(descent.make_optimizer(model), _KerasLoss(loss, model.dtype))
    # NumPy arrays would be rounded to float32 on the way in; a Dataset is not.
    fitted = model.fit(
        _keras_batches(model, batches, descent.epochs),
        epochs=descent.epochs,
        steps_per_epoch=batches.per_epoch,
        shuffle=False,
        verbose=0,
    )
    # The one batch of a full-batch epoch is scored before its update.
    epochs = np.arange(descent.epochs) + (batches.per_epoch > 1)
    return pd.Series(fitted.history["loss"], epochs)


class _KerasLoss(keras.losses.Loss):
    """Sums the rows' losses, since a batch's weights already divide by its size."""

    def __init__(self, loss: Loss, dtype: str) -> None:
        super().__init__(reduction="sum", dtype=dtype)
        self._loss = loss

    def call(self, target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self._loss(target, logits)


def _keras_batches(model: LinearModel, batches: Batches, epochs: int) -> tf.data.Dataset:
    total = epochs * batches.per_epoch
    depth = min(batches.most_stacked, total)

    def unstacked(stack: Stack) -> tf.data.Dataset:
        @tf.autograph.experimental.do_not_convert
        def unpadded(step: tf.Tensor) -> tuple[Any, tf.Tensor, tf.Tensor]:
            batch = batches.complete(stack).batch(step)
            rows = tf.math.count_nonzero(batch.weight)
            batch = Batch(*(field[:rows] for field in batch))
            return model_inputs(model, batch), batch.target, batch.weight

        return tf.data.Dataset.range(depth).map(unpadded)

    stacks = batches.dataset(range(0, total, depth), depth)
    return stacks.flat_map(tf.autograph.experimental.do_not_convert(unstacked)).prefetch(2)
