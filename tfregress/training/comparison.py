"""The same job in Keras `fit`: a copy of the model, with the same start and batches."""

import math
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.rows.runtime import Runtime
from tfregress.training.batching import nbytes
from tfregress.training.compiled import Compiled
from tfregress.training.loop import Loop, Plan
from tfregress.training.recognition import Data, arrays_of, feed_of
from tfregress.training.snapshots import preserved, read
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


def compare_with_keras(loop: Loop, data: Data) -> Comparison:
    """Repeat a loop's run on both sides, and leave the model as it was."""
    step, trainer = replace(loop.step, tracked=()), loop.trainer
    planned = loop.epoch - loop.plan.initial_epoch
    if step.replicas.count > 1:
        raise SettingError("The comparison with Keras fit is for a run on one device.")
    if step.own is not None and (step.compiled.loss is None or step.optimizer is None):
        raise SettingError("To compare a step of your own with Keras fit, give train its loss too.")
    if not (loop.has_begun and planned > 0 and loop.feed.steps):
        raise SettingError("The run has no whole epoch, so there is nothing to compare.")
    for_loop, for_keras, epochs, steps = _replay(loop, data, planned)
    # XLA draws other random numbers, so a model with dropout is compiled on both sides or neither.
    draws = trainer.work is not None and trainer.work.draws_random_numbers
    mode = "auto" if draws else trainer.mode

    with preserved(step.state):
        loop.guard.start.restore()
        started = time.perf_counter()
        again = Trainer(step, mode, trainer.device)
        history = Loop(again, feed_of(for_loop, steps), Plan(epochs), Runtime()).run().history
        seconds, ours = time.perf_counter() - started, read(step.model.weights)

        loop.guard.start.restore()
        started = time.perf_counter()
        keras_history = keras_fit(step.compiled, for_keras, epochs, steps)
        keras_seconds, theirs = time.perf_counter() - started, read(step.model.weights)
    gaps = [np.abs(np.subtract(a, b, dtype=float)) for a, b in zip(ours, theirs, strict=True)]
    difference = float(np.max([gap.max(initial=0) for gap in gaps], initial=0))
    shared = [name for name in history if name in keras_history]
    name = next((name for name in shared if name.endswith("loss")), shared[0] if shared else None)
    losses = [
        frame[name] if name else pd.Series(dtype=float)
        for frame in (history.set_index("epoch"), keras_history)
    ]
    return Comparison(epochs, planned, difference, seconds, keras_seconds, *losses)


def keras_fit(
    compiled: Compiled, batches: tf.data.Dataset, epochs: int, steps: int
) -> pd.DataFrame:
    """Compile a copy of a model and `fit` it on all the epochs' batches. Return its history."""
    copy = compiled.copy()
    copy.steps_per_execution = math.gcd(copy.steps_per_execution, steps)
    fitted = copy.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=0)
    return pd.DataFrame(fitted.history, pd.RangeIndex(1, epochs + 1, name="epoch"))


def _replay(loop: Loop, data: Data, planned: int) -> tuple[Data, tf.data.Dataset, int, int]:
    """Fix the batches of the first epochs, so that both sides get the same.

    Returns:
        The loop's data, all those batches in one Dataset, the epochs, and the steps in each.
    """
    arrays, steps = arrays_of(data), loop.feed.steps or 1
    epochs = min(planned, _MOST_EPOCHS, math.ceil(_MOST_STEPS / steps))
    if arrays is None or steps != arrays.steps:
        room = _MOST_RECORDED_BYTES // nbytes(loop.feed.sample()) + 1
        assert isinstance(data, tf.data.Dataset)
        recorded = data.repeat().take(min(epochs * steps, room, _MOST_STEPS)).cache()
        count = sum(1 for _ in recorded)
        loop.feed.restart()  # This stops any workers of a `PyDataset`.
        steps = min(steps, count)
        return recorded, recorded, count // steps, steps
    if arrays.orders is None or steps == 1:
        in_order = tf.data.Dataset.from_tensors(tf.range(arrays.rows)).repeat(epochs)
        return arrays, arrays.dataset(in_order), epochs, steps
    orders = np.concatenate(list(arrays.orders(epochs)), dtype=np.int32)
    fixed = replace(arrays, orders=lambda _: iter([orders]))
    return fixed, fixed.dataset(tf.data.Dataset.from_tensor_slices(orders)), epochs, steps
