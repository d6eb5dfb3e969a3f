"""What `tfregress.train` returns, and `tfregress.fit` as `history.run`."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras.utils import unpack_x_y_sample_weight as unpack

from tfregress.errors import SettingError, TFRegressError, TFRegressWarning
from tfregress.export.network_writer import Examples, export_network
from tfregress.layers.raw_rows import encoder_of
from tfregress.solvers.history import thin
from tfregress.training.batching import rows_in
from tfregress.training.comparison import Comparison, compare_with_keras
from tfregress.training.dataset_feed import check_dataset
from tfregress.training.loop import Loop
from tfregress.training.optimizers import schedule_of
from tfregress.training.recognition import Data, arrays_of, feed_of
from tfregress.training.step_logs import as_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TrainingRun:
    """A run that has ended.

    Attributes:
        model: The model, which was trained in place.
        optimizer: Its optimizer.
        history: A DataFrame with a row for each epoch: `step`, `epoch`, `loss`, and any metrics,
            validation scores and tracked weights.
        scores: The latest loss, metrics and validation scores, by name.
        stop: Why it ended.
        seconds: The time that it took, tracing and compiling included.
        mode, device: Those that were used.
        comparison: The result of `compare_with_keras`, once that has been called.
    """

    def __init__(self, loop: Loop, data: Data, seconds: float) -> None:
        self._loop, self._trainer, self._step = loop, loop.trainer, loop.step
        self._data = data
        self.model: keras.Model = loop.model
        self.optimizer = loop.step.optimizer
        self.history, self.stop, self.scores = loop.outcome
        self.seconds, self.mode, self.device = seconds, loop.trainer.mode, loop.trainer.device
        self.comparison: Comparison | None = None

    @classmethod
    def of(cls, loop: Loop, data: Data, started: float) -> Self:
        """Run a loop, and return its run. If it is cut short, the error and the model get the run.

        Args:
            loop: A loop that has not begun.
            data: Its data.
            started: The time from which the run's seconds count.
        """
        try:
            loop.run()
        except (KeyboardInterrupt, TFRegressError, tf.errors.OpError) as error:
            if loop.has_begun:
                run = cls(loop, data, time.perf_counter() - started)
                vars(error).update(run=run, history=getattr(error, "history", run.history))
                if not loop.step.as_keras:
                    loop.model.history = run._as_keras_history()
                history = getattr(loop.model, "history", None)
                if isinstance(history, keras.callbacks.History):
                    history.run = run
            raise
        run = cls(loop, data, time.perf_counter() - started)
        if run.stop.failed:
            warnings.warn(f"The descent {run.stop.value}.", TFRegressWarning, stacklevel=3)
        is_own = loop.step.own is not None or loop.step.has_train_step
        if is_own and loop.has_begun and loop.guard.moved_nothing:
            warnings.warn(
                "The step changed none of the model's weights. It should pass their gradients to "
                "optimizer.apply.",
                TFRegressWarning,
                stacklevel=3,
            )
        return run

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy has the attributes above, without the data and the compiled loop."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {value:.6g}" for name, value in self.scores.items())
        steps = self._last("step")
        return (
            f"{self._last('epoch'):,} epochs and {steps:,} steps in {self.seconds:.2f} s: {scores}"
        )

    def evaluate(self, data: tf.data.Dataset | None = None) -> dict[str, float]:
        """Return the loss and the metrics of the model as it is now, by name.

        Args:
            data: The batches to score. The default is the run's training data.
        """
        if data is not None:
            check_dataset(data, "data", "call its take method")
        feed = self._loop.feed.in_order() if data is None else feed_of(data)
        with self._as_in_training(), self._step.unseen():
            return as_numbers(self._trainer.score(feed))

    def loss(self, x: Any, y: Any) -> tf.Tensor:
        """Return the run's loss on one batch, regularizers included, for a tape to differentiate.

        Args:
            x, y: The batch's inputs and targets.
        """
        with self._as_in_training():
            return self._step.loss_and_output((x, y), training=False)[0]

    def plot(self, optimum: float | None = None) -> "Figure":
        """Return a figure of the loss and each metric by epoch.

        Args:
            optimum: The lowest possible loss, to mark on the figure.
        """
        # Matplotlib is slow to import.
        from tfregress.reports.plots import history_curves, loss_curves

        names = list(self._loop.logbook.step_names)
        metrics = [name for name in names if not name.endswith("loss")]
        if metrics != names:
            return history_curves(self.history, "epoch", metrics, optimum)
        if not names:
            raise SettingError("The run has logged nothing, so there is nothing to draw.")
        curves = {name: self.history.set_index("epoch")[name].dropna() for name in names}
        return loss_curves(curves, "epoch", "What the step reports as training goes on")

    def compare_with_keras(self) -> Comparison:
        """Train again from the same start, by the loop and by Keras `fit`, on the same batches.

        It covers at most the first 1,000 epochs or 30,000 steps, without validation or callbacks.
        Keras compiles and fits a copy of the model. The model itself keeps its weights.

        Returns:
            Both times, both loss curves, and the largest difference in any weight.
        """
        with self._as_in_training():
            self.comparison = compare_with_keras(self._loop, self._data)
        return self.comparison

    def export(
        self,
        path: str | os.PathLike[str],
        figures: Mapping[str, "Figure"] | None = None,
        model: keras.Model | None = None,
    ) -> Path | None:
        """Write the next version of a run folder, with its SavedModel and its history.

        Args:
            path: The model's folder, which holds its numbered versions.
            figures: More Matplotlib figures to save, by name.
            model: The model to serve, if that is a part of what was trained, such as a generator.

        Returns:
            The new version's folder. Of several workers only the chief writes, and the others
            return `None`.
        """
        if self._loop.runtime.team.rank:
            return None
        if np.isfinite(self.history[list(self._loop.logbook.step_names)]).any(axis=None):
            figures = {"loss": self.plot(), **(figures or {})}
        served = self.model if model is None else model
        # Raw columns cannot be made up, but any part that reads them takes those of the run.
        takes_the_data = served is self.model or encoder_of(served) is not None
        examples = self._examples() if takes_the_data else Examples()
        with self._step.compiled.applied():
            return export_network(
                served, examples, self.history, self.record, Path(path), figures or {}
            )

    def write_tensorboard(self, folder: str | os.PathLike[str]) -> None:
        """Write the history and the graph of one step for TensorBoard, which must be installed.

        Args:
            folder: TensorBoard's log folder for this run.
        """
        with self._as_in_training():
            graph = self._trainer.graph(self._loop.feed)
        with tf.summary.create_file_writer(str(folder)).as_default():
            tf.summary.graph(graph)
            for step, row in thin(self.history).set_index("step").drop(columns="epoch").iterrows():
                for name, value in row.dropna().items():
                    tf.summary.scalar(name, value, step)

    @property
    def batch_size(self) -> int | None:
        """The rows in a full batch, or `None` if each step took all the rows."""
        feed = self._loop.feed
        return None if feed.steps == 1 else int(rows_in(feed.sample()))

    @property
    def record(self) -> dict[str, Any]:
        """What `run.json` says of the training."""
        settings = {
            **self._loss_settings(),
            **self._optimizer_settings(),
            "epochs": self._last("epoch"),
            "mode": self.mode,
            "device": self.device,
        }
        return {
            "settings": settings,
            "stop": self.stop.value,
            "metrics": self.scores,
            "seconds": {"train": self.seconds},
            **({"compare": self.comparison.to_json()} if self.comparison else {}),
        }

    def _examples(self) -> Examples:
        feed, arrays = self._loop.feed, arrays_of(self._data)
        names = (arrays.columns, arrays.target) if arrays else ()
        return Examples(unpack(feed.specs[0])[0], unpack(feed.sample())[0], *names)

    def _loss_settings(self) -> dict[str, Any]:
        compiled = self._step.compiled
        if compiled.loss is None:
            return {}
        from_logits = {"from_logits": True} if getattr(compiled.loss, "from_logits", False) else {}
        return {"loss": compiled.loss_name, **from_logits}

    def _optimizer_settings(self) -> dict[str, Any]:
        """Give the rate at the start or, for a schedule, its highest."""
        if not (self._loop.has_begun and self.optimizer and self.optimizer.built):
            return {}
        settings = {"optimizer": type(self.optimizer).__name__}
        if (schedule := schedule_of(self.optimizer)) is None:
            return settings | {"learning_rate": self._loop.first_rate}
        steps = np.unique(np.linspace(0, self._last("step"), 50, dtype=int))
        rate = max(float(schedule(tf.constant(step))) for step in steps)
        saved: dict[str, Any] = {"class_name": type(schedule).__name__}
        with contextlib.suppress(NotImplementedError):
            saved["config"] = keras.saving.serialize_keras_object(schedule)["config"]
        return settings | {"learning_rate": rate, "schedule": saved}

    def _last(self, column: str) -> int:
        return int(self.history[column].iloc[-1]) if len(self.history) else 0

    def _as_keras_history(self) -> keras.callbacks.History:
        history = keras.callbacks.History()
        history.epoch = (self.history["epoch"] - 1).tolist()
        history.history = self.history.drop(columns=["step", "epoch"]).to_dict("list")
        return history

    @contextlib.contextmanager
    def _as_in_training(self) -> Iterator[None]:
        with self._step.compiled.applied(), self._step.replicas.scope():
            yield
