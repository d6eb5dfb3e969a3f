"""What `tfregress.train` returns."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from tfregress.export.network_writer import Examples, export_network
from tfregress.rows.runtime import Team
from tfregress.solvers.history import thin
from tfregress.training.batching import rows_in
from tfregress.training.comparison import Comparison, compare_with_keras
from tfregress.training.feeds import feed_of
from tfregress.training.loop import Outcome
from tfregress.training.trainer import Trainer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TrainingRun:
    """A finished run.

    Attributes:
        model: The model, which was trained in place.
        optimizer: Its optimizer.
        objective: A function of `(y, output)` that gives the mean loss plus the regularizers.
        history: A DataFrame with a row for each epoch: `step`, `epoch`, `loss`, and any metrics,
            validation scores and tracked weights.
        scores: The latest loss, metrics and validation scores, by name.
        stop: Why it ended.
        seconds: The time that it took, tracing and compiling included.
        mode, device: Those that were used.
        comparison: The result of `compare_with_keras`, once that has been called.
    """

    def __init__(
        self, trainer: Trainer, data: tf.data.Dataset, outcome: Outcome, seconds: float, team: Team
    ) -> None:
        self._trainer, self._data, self._is_chief = trainer, data, team.rank == 0
        self.model: keras.Model = trainer.step.model
        self.optimizer, self.objective = trainer.step.optimizer, trainer.step.objective
        self.history, self.stop, self.scores = outcome
        self.seconds, self.mode, self.device = seconds, trainer.mode, trainer.device
        self.comparison: Comparison | None = None

    def __repr__(self) -> str:
        step, epoch = self.history[["step", "epoch"]].iloc[-1]
        scores = ", ".join(f"{name} {value:.6g}" for name, value in self.scores.items())
        return f"{epoch:,} epochs and {step:,} steps in {self.seconds:.2f} s: {scores}"

    def evaluate(self, data: tf.data.Dataset | None = None) -> dict[str, float]:
        """Return the loss and the metrics of the model as it is now, by name.

        Args:
            data: The batches to score. The default is the run's training data.
        """
        return self._trainer.score(feed_of(self._data if data is None else data))

    def plot(self, optimum: float | None = None) -> "Figure":
        """Return a figure of the loss and each metric by epoch.

        Args:
            optimum: The lowest possible loss, to mark on the figure.
        """
        from tfregress.reports.plots import history_curves  # Matplotlib is slow to import.

        return history_curves(self.history, "epoch", list(self._trainer.step.results), optimum)

    def compare_with_keras(self) -> Comparison:
        """Train again from the same start, by the loop and by Keras `fit`, on the same batches.

        It covers at most the first 1,000 epochs or 30,000 steps, without validation or callbacks.
        `fit` takes its own step, with the run's loss and optimizer. The model keeps its weights.

        Returns:
            Both times, both loss curves, and the largest difference in any weight.
        """
        epochs = int(self.history["epoch"].iloc[-1])
        self.comparison = compare_with_keras(self._trainer, self._data, epochs)
        return self.comparison

    def export(
        self, path: str | os.PathLike[str], figures: Mapping[str, "Figure"] | None = None
    ) -> Path | None:
        """Write the next version of a run folder, with its SavedModel and its history.

        Args:
            path: The model's folder, which holds its numbered versions.
            figures: More Matplotlib figures to save, by name.

        Returns:
            The new version's folder. Of several workers only the chief writes, and the others
            return `None`.
        """
        if not self._is_chief:
            return None
        examples = Examples(self._data.element_spec[0], next(iter(self._data))[0])
        figures = {"loss": self.plot(), **(figures or {})}
        return export_network(self.model, examples, self.history, self.record, Path(path), figures)

    def write_tensorboard(self, folder: str | os.PathLike[str]) -> None:
        """Write the history and the graph of one step for TensorBoard, which must be installed.

        Args:
            folder: TensorBoard's log folder for this run.
        """
        with tf.summary.create_file_writer(str(folder)).as_default():
            tf.summary.graph(self._trainer.graph(self._data.element_spec))
            for step, row in thin(self.history).set_index("step").drop(columns="epoch").iterrows():
                for name, value in row.dropna().items():
                    tf.summary.scalar(name, value, step)

    @property
    def batch_size(self) -> int | None:
        """The rows in a full batch, or `None` if each step took all the rows."""
        steps, epochs = self.history[["step", "epoch"]].iloc[-1]
        return None if steps == epochs else int(rows_in(feed_of(self._data).sample()))

    @property
    def record(self) -> dict[str, Any]:
        """What `run.json` says of the training."""
        settings = {
            "loss": self.objective.name,
            "optimizer": type(self.optimizer).__name__,
            "learning_rate": float(self.optimizer.learning_rate),
            "epochs": int(self.history["epoch"].iloc[-1]),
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
