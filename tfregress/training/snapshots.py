"""Copies of a model's variables, and early stopping, which keeps the best of them."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from tfregress.rows.runtime import Arrays


def read(variables: Sequence[Any]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def write(variables: Sequence[Any], values: Iterable[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


class Snapshot:
    """The values that some variables had when it was made."""

    def __init__(self, variables: Sequence[Any]) -> None:
        self._variables, self._values = variables, read(variables)

    def restore(self, only: Sequence[Any] | None = None) -> None:
        chosen = set(map(id, self._variables if only is None else only))
        for variable, value in zip(self._variables, self._values, strict=True):
            if id(variable) in chosen:
                variable.assign(value)

    @property
    def not_finite(self) -> int:
        """How many trainable numbers were NaN or infinite."""
        pairs = zip(self._variables, self._values, strict=True)
        return sum(int((~np.isfinite(value)).sum()) for own, value in pairs if own.trainable)

    def still_holds(self, among: Sequence[Any]) -> bool:
        """Tell whether some of its variables still have those values."""
        values = dict(zip(map(id, self._variables), self._values, strict=True))
        return all(np.array_equal(own.numpy(), values.get(id(own), ())) for own in among)


@contextlib.contextmanager
def preserved(variables: Sequence[Any]) -> Iterator[None]:
    """Undo what the block does to some variables."""
    before = Snapshot(variables)
    try:
        yield
    finally:
        before.restore()


class EarlyStopping:
    """Counts the checks since the loss last fell by `min_delta`, and keeps the best weights."""

    def __init__(self, model: keras.Model, patience: int | None, min_delta: float) -> None:
        self._model, self._patience, self._min_delta = model, patience, min_delta
        self._best_loss, self._waited = math.inf, 0
        self._best_weights: list[np.ndarray] = []

    def should_stop(self, loss: float) -> bool:
        if self._patience is None:
            return False
        self._waited = 0 if loss < self._best_loss - self._min_delta else self._waited + 1
        if loss < self._best_loss:
            self._best_loss, self._best_weights = loss, read(self._model.weights)
        return self._waited >= self._patience

    def restore(self, loss: float) -> bool:
        """Go back to the best weights, if they beat `loss`, and say whether they did."""
        if not self._best_weights or loss <= self._best_loss:
            return False
        write(self._model.weights, self._best_weights)
        return True

    @property
    def state(self) -> Arrays:
        return self._best_loss, self._waited, *self._best_weights

    @state.setter
    def state(self, state: Arrays) -> None:
        self._best_loss, self._waited, *self._best_weights = state
