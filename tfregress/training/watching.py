"""What happens between epochs: early stopping, and Keras callbacks."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras.src.trainers.compile_utils import MetricsList

from tfregress.errors import TFRegressWarning
from tfregress.rows.runtime import Arrays
from tfregress.training.step import Step, read, write

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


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


@contextlib.contextmanager
def keras_callbacks(
    callbacks: Sequence[Any], step: Step, epochs: int, steps: int | None
) -> Iterator[Any]:
    """Give callbacks the model, with the optimizer, metrics and flags that they look for."""
    for callback in callbacks:
        hooks = (getattr(callback, name) for name in _BATCH_HOOKS)
        has_own = any(not getattr(hook, "__module__", "").startswith("keras.") for hook in hooks)
        if has_own or getattr(callback, "save_freq", "epoch") not in ("epoch", False):
            warnings.warn(
                f"{type(callback).__name__} is called for each epoch, but not for each batch: many "
                "batches run in one compiled call. Do that work in a step of your own.",
                TFRegressWarning,
                stacklevel=2,
            )
    # Going through `vars` keeps Keras from saving them as parts of the model.
    attributes = vars(step.model)
    lent = {"optimizer": step.optimizer, "stop_training": False, "_initial_epoch": None}
    # A callback learns whether a metric should rise or fall only from this kind of list.
    lent["_metrics"] = [MetricsList(step.metrics), *attributes.get("_metrics", [])]
    own = {name: attributes[name] for name in lent if name in attributes}
    attributes.update(lent)
    try:
        params = {"epochs": epochs, "steps": steps, "verbose": 0}
        listed = keras.callbacks.CallbackList(list(callbacks), model=step.model, **params)
        listed.on_train_begin()
        yield listed
    finally:
        for name in lent:
            del attributes[name]
        attributes.update(own)
