"""The loop over epochs. Between compiled calls it records, validates, checks and stops."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.errors import DataError, DivergenceError, check_counts
from tfregress.rows.runtime import Arrays, Runtime
from tfregress.solvers.history import History, StopReason
from tfregress.training.divergence import Limits, diverged
from tfregress.training.feeds import Feed, no_batches
from tfregress.training.optimizers import is_plain
from tfregress.training.programs import Program
from tfregress.training.settings import unwrap_numpy_scalars
from tfregress.training.step import Step, read, weight_names, write
from tfregress.training.watching import EarlyStopping, keras_callbacks

Scorer: TypeAlias = Callable[[], dict[str, float]]

_PRINTED_LINES = 10


@dataclass(frozen=True)
class Plan:
    """How long to train, and what to do between epochs. `train` describes most of these.

    Attributes:
        validate: Scores the current weights on other rows, as `val_loss` and the like.
        score: Scores them on all the training rows, before the first step and after the last.
        say: Prints a line about the loss as it falls.
    """

    epochs: int
    validate: Scorer | None = None
    score: Scorer | None = None
    validate_every: int = 1
    patience: int | None = None
    min_delta: float = 0.0
    callbacks: Sequence[Any] = ()
    say: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        unwrap_numpy_scalars(self)
        check_counts(epochs=self.epochs, validate_every=self.validate_every)
        check_counts(patience=1 if self.patience is None else self.patience)


class Outcome(NamedTuple):
    """The history, why it ended, and the scores of the weights that the model was left with."""

    history: pd.DataFrame
    stop: StopReason
    scores: dict[str, float]


class Loop:
    """The state of one run: its epoch, its history and its early stopping.

    Args:
        zero_loss: The loss of predicting zero. A loss below it never counts as divergence.
    """

    def __init__(
        self,
        step: Step,
        program: Program,
        feed: Feed,
        plan: Plan,
        runtime: Runtime,
        zero_loss: float,
    ) -> None:
        self.step, self.program, self.feed, self.plan = step, program, feed, plan
        self.runtime, self.zero_loss = runtime, zero_loss
        self.stopping = EarlyStopping(step.model, plan.patience, plan.min_delta)
        self.history, self.limits = History(), Limits()
        self.epoch = self.steps = 0
        self.start_loss = math.nan
        #: The latest loss, and the scores if they are of the same epoch.
        self.scores: dict[str, float] = {}
        is_checked = plan.validate or plan.patience or step.metrics
        self.period = min(plan.validate_every, plan.epochs) if is_checked else plan.epochs
        # With one batch an epoch, a step's loss is that of the previous epoch's weights.
        self.lag = int(plan.score is not None and feed.steps == 1)

    def run(self) -> Outcome:
        """Train, or replay the run from a checkpoint."""

        def compute() -> Arrays:
            stop = self._train()
            state = self._state() if self.runtime.journal.records else ()
            return stop.value, list(self.scores), list(self.scores.values()), *state

        stop, names, values, *state = self.runtime.journal.remember(compute)
        if not self.epoch:
            self._restore(state)
        scores = dict(zip(map(str, names), map(float, values), strict=True))
        return Outcome(self._frame(), StopReason(stop), scores)

    def _train(self) -> StopReason:
        plan, stop = self.plan, StopReason.EPOCHS
        self.feed.expect(plan.epochs, 1 if plan.callbacks else self.period)
        if kept := self.runtime.journal.kept():
            self._restore(kept)
            self.feed.skip(self.epoch)
        elif plan.score:
            self._score_start(plan.score)
        with keras_callbacks(plan.callbacks, self.step, plan.epochs, self.feed.steps) as callbacks:
            if backed_up := self.step.model._initial_epoch:  # `BackupAndRestore` sets it.
                self.feed.skip(backed_up - self.epoch)
                self.epoch, self.steps = backed_up, int(self.step.optimizer.iterations.numpy())
            while self.epoch < plan.epochs and stop is StopReason.EPOCHS:
                callbacks.on_epoch_begin(self.epoch)
                stalled = self._advance()
                callbacks.on_epoch_end(self.epoch - 1, self.scores)
                if stalled or self.step.model.stop_training:
                    stop = StopReason.EARLY_STOP
                elif self.epoch < plan.epochs:
                    self.runtime.journal.keep(self._state)
            self.step.optimizer.finalize_variable_values(self.step.model.trainable_weights)
            callbacks.on_train_end(self.scores)
        return self._finish(stop)

    def _score_start(self, score: Scorer) -> None:
        scores = score() | (self.plan.validate() if self.plan.validate else {})
        self.start_loss = scores["loss"]
        self.limits = Limits(max(self.start_loss, self.zero_loss))
        weights = np.concatenate([[], *map(np.ravel, read(self.step.tracked))])
        self.history.record(0, epoch=0, **scores, **self._named(weights))
        if not self.lag:
            self._print(0, scores)

    def _advance(self) -> bool:
        """Run up to the next epoch that Python must see. Tell whether the loss has stalled."""
        plan, metrics = self.plan, self.step.metrics
        due = min((self.epoch // self.period + 1) * self.period, plan.epochs)
        # The metrics cover the epoch before a check, so that epoch runs by itself.
        room = 1 if plan.callbacks else max(due - self.epoch - bool(metrics), 1)
        count = min(room, self.feed.most_epochs(self.program))
        is_due = self.epoch + count == due
        for metric in metrics if is_due else ():
            metric.reset_state()
        before = self.scores
        epochs, losses = self._run_epochs(count, measure=is_due)
        self.scores = {"loss": float(losses[-1])}
        if is_due:
            measured = self.runtime.team.watch(lambda: self.step.results)
            validated = plan.validate() if plan.validate else {}
            if math.isnan(validated.get("val_loss", 0)) and self.step.is_finite:
                raise DataError("The validation loss is NaN. Look for NaN in the validation data.")
            self.history.record(self.steps - self.lag, **measured)
            self.history.record(self.steps, **validated)
            self.scores |= measured | validated
        every = math.ceil(plan.epochs / _PRINTED_LINES)
        scored = {self.epoch: self.scores, self.epoch - count: before}
        for at in np.flatnonzero((epochs % every == 0) | (epochs == plan.epochs)):
            self._print(epochs[at], scored.get(epochs[at], {}) | {"loss": losses[at]})
        watched_loss = self.scores.get("val_loss", self.scores["loss"])
        return is_due and self.stopping.should_stop(watched_loss) and self.epoch < plan.epochs

    def _run_epochs(self, count: int, measure: bool) -> tuple[np.ndarray, np.ndarray]:
        """Run and record some epochs, and return their numbers in the history and their losses."""
        calls = self.feed.run(self.program, count, tf.constant(measure))
        done, steps = [], self.steps
        while call := self.runtime.team.watch(functools.partial(next, calls, None)):
            done.append(call)
            steps, latest = steps + len(call[1]), call[1][:, 1]
            total = self.feed.steps and self.feed.steps * self.plan.epochs
            self.runtime.progress.steps_done(steps, total, latest[-100:].mean())
            if not np.isfinite(latest).all():
                break
        begins, records = map(np.concatenate, zip(*done, strict=True))
        starts, rows, losses = np.flatnonzero(begins), records[:, 0], records[:, 1]
        with np.errstate(invalid="ignore", over="ignore"):
            # An epoch's loss is the mean over its batches, each counted by its size, as in Keras.
            means = np.add.reduceat(rows * losses, starts) / np.add.reduceat(rows, starts)
        if math.isnan(self.start_loss):
            self.start_loss, self.limits = losses[0], Limits.of(losses, means[0], self.zero_loss)
        healthy = np.isfinite(means) & (means <= self.limits.on_the_way)
        kept = len(means) if healthy.all() else healthy.argmin() + 1
        ends, means = np.append(starts[1:], len(losses))[:kept], means[:kept]
        epochs = self.epoch + 1 + np.arange(kept)
        self.history.record(self.steps + ends - self.lag, loss=means)
        self.history.record(self.steps + ends, epoch=epochs, **self._named(records[ends - 1, 2:].T))
        if not healthy.all():
            limit = Limits(max(self.start_loss, self.zero_loss)).on_the_way
            at = int(np.argmin(np.isfinite(losses) & (losses <= limit)))
            raise self._divergence(self.steps + at, losses[at])
        if kept < count:
            raise no_batches()
        self.epoch, self.steps = self.epoch + count, steps
        return epochs - self.lag, means

    def _finish(self, stop: StopReason) -> StopReason:
        plan = self.plan
        if plan.score and self.lag:
            self.scores |= plan.score()
            self.history.record(self.steps, **self.scores)
            self._print(self.epoch, self.scores)
        restored = "val_loss" in self.scores and self.stopping.restore(self.scores["val_loss"])
        # The weights may have changed since they were last scored.
        changed = restored or plan.callbacks or self.step.optimizer.use_ema
        if plan.validate and changed:
            self.scores |= plan.validate()
        if plan.score and (changed or not self.lag):
            self.scores |= plan.score()
        if not self.limits.ended_higher(loss := self.scores["loss"]):
            return stop
        # At a stable rate, plain descent on all the rows never climbs.
        if self.limits.ended_far_higher(loss) or (self.lag and is_plain(self.step.optimizer)):
            raise self._divergence(self.steps, loss)
        return StopReason.WORSE

    def _divergence(self, step: int, loss: float) -> DivergenceError:
        return diverged(step, self.start_loss, loss, self._frame())

    def _named(self, weights: np.ndarray) -> dict[str, Any]:
        return dict(zip(weight_names(self.step.tracked), weights, strict=True))

    def _print(self, epoch: int, scores: dict[str, float]) -> None:
        if self.plan.say and self.runtime.team.rank == 0:
            values = (f"{name} {value:.6g}" for name, value in scores.items())
            width = len(f"{self.plan.epochs:,}")
            self.plan.say(f"  epoch {epoch:{width},}: {', '.join(values)}")

    def _frame(self) -> pd.DataFrame:
        frame = self.history.to_frame().astype({"step": np.int64, "epoch": np.int64})
        return frame[list(dict.fromkeys(["step", "epoch", "loss", *frame]))]

    def _state(self) -> Arrays:
        frame = self._frame()
        numbers = [self.epoch, self.steps, self.start_loss, self.limits.start]
        table = list(frame), frame.to_numpy(np.float64)
        return numbers, *table, *read(self.step.state), *self.stopping.state

    def _restore(self, state: Sequence[Any]) -> None:
        (epoch, steps, self.start_loss, start), names, table, *values = state
        self.epoch, self.steps, self.limits = int(epoch), int(steps), Limits(start)
        self.history.record(table[:, 0], **dict(zip(names[1:], table[:, 1:].T, strict=True)))
        write(variables := self.step.state, values[: len(variables)])
        self.stopping.state = tuple(values[len(variables) :])
