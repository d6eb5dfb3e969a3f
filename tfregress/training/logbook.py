"""A run's values by epoch, and the lines that it prints of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from tfregress.solvers.history import History
from tfregress.training.snapshots import read
from tfregress.training.step_logs import Logs, as_numbers

_PRINTED_LINES = 10


class Logbook:
    """Files values under the number of steps that the weights had taken.

    Args:
        epochs: How many are planned.
        tracked: The weights that the steps record.
        lag: 1 if an epoch is one step whose values belong to the weights from before it, else 0.
        say: Prints a line.

    Attributes:
        step_names: The names of what the steps report, without the validation.
    """

    def __init__(
        self,
        epochs: int,
        tracked: Sequence[keras.Variable],
        lag: int,
        say: Callable[[str], None] | None,
    ) -> None:
        self._epochs, self._tracked, self.lag, self._say = epochs, tracked, lag, say
        self._history = History()
        self.step_names: dict[str, None] = {}

    @property
    def frame(self) -> pd.DataFrame:
        frame = (
            self._history.to_frame() if self._history else pd.DataFrame({"step": [], "epoch": []})
        )
        first = [name for name in ("step", "epoch", "loss") if name in frame]
        frame = frame[list(dict.fromkeys([*first, *frame]))].dropna(subset="epoch")
        return frame.astype({"step": np.int64, "epoch": np.int64})

    def restore(self, names: Sequence[str], table: np.ndarray) -> None:
        """Take back the columns and the values of a `frame`."""
        self._history.record(table[:, 0], **dict(zip(names[1:], table[:, 1:].T, strict=True)))

    def add_start(self, scores: Logs) -> None:
        weights = np.concatenate([[], *map(np.ravel, read(self._tracked))])
        self._history.record(0, epoch=0, **self._named(weights))
        self.add(0, scores)
        if not self.lag:
            self.print(0, scores)

    def add_epochs(self, steps: np.ndarray, epochs: np.ndarray, weights: np.ndarray) -> None:
        """Note where some epochs ended, and the tracked weights there, a row for each."""
        self._history.record(steps, epoch=epochs, **self._named(weights.T))

    def add_from_steps(self, steps: Any, values: Mapping[str, Any]) -> None:
        """Add what the steps reported, for the epochs that ended after so many."""
        self.step_names |= dict.fromkeys(values)
        self._add(steps - self.lag, values)

    def add(self, steps: int, logs: Logs) -> None:
        """Add scores of the weights as they are after so many steps."""
        self._add(steps, as_numbers(logs))

    def print_some(
        self, last: int, means: Mapping[str, np.ndarray], logs: Logs, before: Logs, count: int
    ) -> None:
        """Print those of the latest `count` epochs that are a tenth of the run apart.

        Args:
            logs, before: The logs after those epochs, and before them.
        """
        epochs = np.arange(last - count, last) + 1 - self.lag
        every = math.ceil(self._epochs / _PRINTED_LINES)
        scored = {last: logs, last - count: before}
        for at in np.flatnonzero((epochs % every == 0) | (epochs == self._epochs)):
            own = {name: values[at] for name, values in means.items()}
            self.print(epochs[at], scored.get(epochs[at], {}) | own)

    def print(self, epoch: int, logs: Logs) -> None:
        if self._say:
            values = (f"{name} {value:.6g}" for name, value in as_numbers(logs).items())
            width = len(f"{self._epochs:,}")
            self._say(f"  epoch {epoch:{width},}: {', '.join(values)}")

    def _add(self, steps: Any, values: Mapping[str, Any]) -> None:
        others = {name: value for name, value in values.items() if name not in ("step", "epoch")}
        self._history.record(steps, **others)

    def _named(self, weights: np.ndarray) -> dict[str, Any]:
        return dict(zip(_weight_names(self._tracked), weights, strict=True))


def _weight_names(weights: Sequence[keras.Variable]) -> list[str]:
    """Name each number: `w1`, `w2` and `b` for a kernel and a bias, or else by its variable."""
    names = [{"kernel": "w", "bias": "b"}.get(weight.name, weight.name) for weight in weights]
    if len(set(names)) < len(names):
        names = [f"{weight.path}_" for weight in weights]
    sizes = [math.prod(weight.shape) for weight in weights]
    return [
        name.removesuffix("_") if size == 1 else f"{name}{index + 1}"
        for name, size in zip(names, sizes, strict=True)
        for index in range(size)
    ]
