"""Stopping when the loss has stalled."""

import math

import keras
import numpy as np

from tfregress.rows.runtime import Arrays
from tfregress.training.snapshots import read, write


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
