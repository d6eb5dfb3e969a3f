"""The same job in Keras `fit`: the same model, start, optimizer and batches."""

import itertools
import math
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.rows.runtime import Runtime
from tfregress.training.batching import nbytes, unconverted
from tfregress.training.feeds import Data, feed_of
from tfregress.training.loop import Plan
from tfregress.training.placement import draws_random_numbers
from tfregress.training.recognition import arrays_of
from tfregress.training.step import Step, read, write
from tfregress.training.trainer import Trainer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Past these, `fit` would take minutes, so the comparison covers the start of the run.
_MOST_EPOCHS = 1000
_MOST_STEPS = 30_000
_MOST_RECORDED_BYTES = 2**30


@dataclass(frozen=True)
class Comparison:
    """Two trainings from one start: by the loop, and by Keras `fit`.

    Attributes:
        epochs: How many of the run's `planned_epochs` were repeated.
        weight_difference: The largest difference in any weight at the end.
        seconds, keras_seconds: The times, tracing and compiling included.
        losses, keras_losses: The losses by epoch.
    """

    epochs: int
    planned_epochs: int
    weight_difference: float
    seconds: float
    keras_seconds: float
    losses: pd.Series
    keras_losses: pd.Series

    def __repr__(self) -> str:
        part = f" on the first {self.epochs:,} of {self.planned_epochs:,} epochs"
        return (
            f"Keras fit{part if self.epochs < self.planned_epochs else ''}: "
            f"{self.keras_seconds:.2f} s against the loop's {self.seconds:.2f} s; "
            f"largest weight difference {self.weight_difference:.1e}"
        )

    def plot(self) -> "Figure":
        """Draw both loss curves."""
        from tfregress.reports.plots import loss_curves  # Matplotlib is slow to import.

        curves = {
            f"tape loop, {self.seconds:.2f} s": self.losses,
            f"Keras fit, {self.keras_seconds:.2f} s": self.keras_losses,
        }
        return loss_curves(
            curves, "epoch", "The same start and batches in the loop and in Keras fit"
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.endswith("losses")}


def compare_with_keras(trainer: Trainer, data: tf.data.Dataset, planned: int) -> Comparison:
    """Repeat a trainer's latest run on both sides, and leave the model as it was."""
    step = replace(trainer.step, metrics=(), tracked=())
    if step.strategy.num_replicas_in_sync > 1:
        raise SettingError("The comparison with Keras fit is for a run on one device.")
    for_loop, for_keras, epochs, steps = _replay(data, planned)
    assert trainer.program is not None
    draws_otherwise = trainer.mode == "xla" and draws_random_numbers(trainer.program)
    trained = read(step.state)
    try:
        write(step.state, trainer.start)
        started = time.perf_counter()
        again = Trainer(step, "graph" if draws_otherwise else trainer.mode, trainer.device)
        history = again.run(for_loop, feed_of(for_loop), Plan(epochs), Runtime()).history
        seconds, ours = time.perf_counter() - started, read(step.model.weights)

        write(step.state, trainer.start)
        started = time.perf_counter()
        keras_losses = keras_fit(step, for_keras, epochs, steps)
        keras_seconds, theirs = time.perf_counter() - started, read(step.model.weights)
    finally:
        write(step.state, trained)
    difference = max(np.abs(a - b).max(initial=0) for a, b in zip(ours, theirs, strict=True))
    losses = history.set_index("epoch")["loss"]
    return Comparison(
        epochs, planned, float(difference), seconds, keras_seconds, losses, keras_losses
    )


def keras_fit(step: Step, batches: tf.data.Dataset, epochs: int, steps: int) -> pd.Series:
    """Train a step's model by `fit`, on all the epochs' batches. Return each epoch's loss."""
    fitted = _Fitted(step)
    fitted.compile(step.optimizer)
    result = fitted.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=0)
    return pd.Series(result.history["loss"], pd.RangeIndex(1, epochs + 1, name="epoch"))


class _Fitted(keras.Model):
    """Wraps the user's model, so that `compile` does not change that model's own settings."""

    def __init__(self, step: Step) -> None:
        super().__init__(autocast=False, name="fitted")
        self.inner, self._objective, self.built = step.model, step.objective, True

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.inner(inputs, training=training)

    def compute_loss(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        return self._objective(y, y_pred, sample_weight)


def _replay(data: tf.data.Dataset, planned: int) -> tuple[Data, tf.data.Dataset, int, int]:
    """Fix the batches of the first epochs, so that both sides get the same.

    Returns:
        The loop's data, all those batches in one Dataset, the epochs, and the steps in each.
    """
    if arrays := arrays_of(data):
        epochs = min(planned, _MOST_EPOCHS, math.ceil(_MOST_STEPS / arrays.steps))
        if arrays.orders is None or arrays.steps == 1:
            in_order = tf.data.Dataset.from_tensors(tf.range(arrays.rows)).repeat(epochs)
            return arrays, arrays.dataset(in_order), epochs, arrays.steps
        orders = np.concatenate(list(arrays.orders(epochs)), dtype=np.int32)
        fixed = replace(arrays, orders=lambda _: iter([orders]))
        for_keras = fixed.dataset(tf.data.Dataset.from_tensor_slices(orders))
        return fixed, for_keras, epochs, arrays.steps
    return _record(data, planned)


def _record(data: tf.data.Dataset, planned: int) -> tuple[Data, tf.data.Dataset, int, int]:
    """Do what `_replay` does for any Dataset, by caching each of its first epochs."""
    recorded: list[tf.data.Dataset] = []
    lengths: list[int] = []
    size = nbytes(next(iter(data)))
    room = min(_MOST_STEPS, _MOST_RECORDED_BYTES // size + 1)
    while (
        len(recorded) < min(planned, _MOST_EPOCHS)
        and sum(lengths) + max(lengths, default=0) <= room
    ):
        recorded.append(data.take(room).cache())
        lengths.append(sum(1 for _ in recorded[-1]))
    by_epoch = tf.data.Dataset.from_tensor_slices([epoch.take(min(lengths)) for epoch in recorded])
    played = itertools.cycle(range(len(recorded)))
    next_epoch = tf.data.Dataset.from_generator(
        lambda: [next(played)], output_signature=tf.TensorSpec([], tf.int64)
    )
    one_epoch = next_epoch.flat_map(unconverted(lambda at: by_epoch.skip(at).take(1)))
    its_batches = unconverted(lambda epoch: epoch)
    for_loop, for_keras = one_epoch.flat_map(its_batches), by_epoch.flat_map(its_batches)
    return for_loop, for_keras, len(recorded), min(lengths)
