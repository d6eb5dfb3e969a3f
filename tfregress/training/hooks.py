"""Keras's callbacks. They get every hook that `model.fit` would give them."""

import contextlib
from collections.abc import Callable
from typing import Any, Literal

import keras
import numpy as np

from tfregress.layers.internals import is_default, profiles_batches
from tfregress.training.feeds import Calls, Feed, Job
from tfregress.training.programs import Program
from tfregress.training.step import Step
from tfregress.training.step_logs import Logs, Records

_BATCH_HOOKS = {
    "train": ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end"),
    "test": ("on_test_batch_begin", "on_test_batch_end"),
}


def end_epoch(callbacks: keras.callbacks.CallbackList, epoch: int, logs: Logs) -> Logs:
    """Call `on_epoch_end`, and return the logs with whatever the callbacks add to them."""
    heard: Logs = {}
    listener = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: heard.update(logs))
    callbacks.callbacks.append(listener)
    try:
        callbacks.on_epoch_end(epoch, logs)
    finally:
        callbacks.callbacks.remove(listener)
    return {name: heard[name] for name in [*logs, *heard] if name in heard}


class Epochs:
    """Some epochs of training or one of scoring, with the batch hooks around each call.

    A call is one step long if a callback acts on each batch, or as long as `steps_per_execution`.
    """

    def __init__(
        self,
        step: Step,
        program: Program,
        callbacks: keras.callbacks.CallbackList | None,
        phase: Literal["train", "test"],
        measure: bool = True,
    ) -> None:
        self._step, self._callbacks, self._phase = step, callbacks, phase
        listed = callbacks.callbacks if callbacks else []
        is_stepwise = any(_acts_on_batches(callback, phase) for callback in listed)
        if phase == "train" and callbacks and step.model.stop_training:
            is_stepwise = True  # Keras takes one more step, and then sees that it is to stop.
        stride = step.model.steps_per_execution if is_stepwise else None
        self.job = Job(program, measure, stride, lambda: self._hook("begin", self.steps))
        self.steps, self._calls = 0, list[Records]()
        self._totals: Any = 0

    def run(
        self, feed: Feed, count: int = 1, watch: Callable[[Any], Any] = lambda call: call()
    ) -> Calls:
        """Yield each call's records, until the epochs end or a callback stops them."""
        stop = {"train": "stop_training", "test": "stop_evaluating"}[self._phase]
        with contextlib.closing(feed.run(self.job, count)) as calls:
            while (records := watch(lambda: next(calls, None))) is not None:
                last = self.steps + (self.job.stride or len(records)) - 1
                self.steps += len(records)
                self._calls.append(records)
                with np.errstate(invalid="ignore", over="ignore"):
                    sums = [records.rows @ values for values in records.of_batch.values()]
                    self._totals += np.array([records.rows.sum(), *sums])
                self._hook("end", last, self._step.logs(self._means, records.so_far))
                yield records
                if self._callbacks and getattr(self._step.model, stop):
                    return

    @property
    def records(self) -> Records:
        return Records.joined(self._calls)

    @property
    def logs(self) -> Logs:
        """The logs at the end of one epoch."""
        if not self.job.measure:
            return self._means
        return self._step.logs(self._means, self._step.final_logs(self._calls[-1].so_far))

    @property
    def _means(self) -> dict[str, float]:
        rows, *sums = self._totals.tolist()
        names = self._calls[-1].names.of_batch
        return {name: total / rows for name, total in zip(names, sums, strict=True)}

    def _hook(self, moment: str, *arguments: Any) -> None:
        if self._callbacks:
            getattr(self._callbacks, f"on_{self._phase}_batch_{moment}")(*arguments)


def _acts_on_batches(callback: keras.callbacks.Callback, phase: str) -> bool:
    hooks = [getattr(callback, name) for name in _BATCH_HOOKS[phase]]
    defined = [hook for hook in hooks if not is_default(hook)]
    if any(not getattr(hook, "__module__", "").startswith("keras.") for hook in defined):
        return True
    # These of Keras's own have batch hooks that do nothing at their usual settings.
    if isinstance(callback, keras.callbacks.ProgbarLogger):
        return False
    if isinstance(callback, keras.callbacks.TensorBoard):
        return callback.update_freq != "epoch" or profiles_batches(callback)
    return bool(defined) and getattr(callback, "save_freq", None) not in ("epoch", False)
