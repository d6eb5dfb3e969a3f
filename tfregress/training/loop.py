"""The loop over epochs. Between compiled calls it records, validates, checks and stops."""

import contextlib
import functools
import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import keras
import numpy as np
import pandas as pd

from tfregress.errors import DataError, SettingError, check_counts
from tfregress.layers import internals
from tfregress.rows.runtime import Arrays, Runtime
from tfregress.solvers.history import StopReason
from tfregress.training.diagnosis import Failure, explain
from tfregress.training.divergence import Guard
from tfregress.training.feeds import Feed
from tfregress.training.gradient_descent import unwrap_numpy_scalars
from tfregress.training.hooks import Epochs, end_epoch
from tfregress.training.logbook import Logbook
from tfregress.training.optimizers import rate_of
from tfregress.training.programs import Program
from tfregress.training.snapshots import EarlyStopping, Snapshot, read, write
from tfregress.training.step_logs import Logs, as_numbers
from tfregress.training.trainer import Trainer


@dataclass(frozen=True)
class Plan:
    """How long to train, and what to do between epochs. `train` describes most of these.

    Attributes:
        validate: Scores the current weights on other rows, as `val_loss` and the like. It takes
            the callbacks that are to see it, or `None`.
        score: Scores them on all the training rows, before the first step and after the last.
        validate_at: The epochs whose checks include validation, if not all do.
        say: Prints a line about the loss as it falls.
    """

    epochs: int
    validate: Callable[[Any], Logs] | None = None
    score: Callable[[], Logs] | None = None
    validate_every: int = 1
    patience: int | None = None
    min_delta: float = 0.0
    callbacks: keras.callbacks.CallbackList | None = None
    initial_epoch: int = 0
    validate_at: Container[int] | None = None
    say: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        unwrap_numpy_scalars(self)
        check_counts(validate_every=self.validate_every)
        check_counts(patience=1 if self.patience is None else self.patience)


class Outcome(NamedTuple):
    """The history, why it ended, and the scores of the weights that the model was left with."""

    history: pd.DataFrame
    stop: StopReason
    scores: dict[str, float]


class Loop:
    """One run.

    Attributes:
        logs: The latest epoch's logs, with the metrics and the validation if it was a check.
        first_rate: The learning rate at the first step.
    """

    #: These are there once the step has been traced.
    guard: Guard
    first_rate: float | None

    def __init__(self, trainer: Trainer, feed: Feed, plan: Plan, runtime: Runtime) -> None:
        self.trainer, self.feed, self.plan, self.runtime = trainer, feed, plan, runtime
        self.step, self.model = trainer.step, trainer.step.model
        self.stopping = EarlyStopping(self.model, plan.patience, plan.min_delta)
        lag = int(plan.score is not None and feed.steps == 1)
        say = plan.say if runtime.team.rank == 0 else None
        self.logbook = Logbook(plan.epochs, self.step.tracked, lag, say)
        self.epoch, self.steps, self.stop = 0, 0, StopReason.INTERRUPTED
        self.logs: Logs = {}
        # Keras's logs come from metrics, which must start afresh in each epoch.
        self._measures_all = self.step.as_keras or self.step.has_train_step
        self._program: Program | None = None
        self._cleanup = contextlib.ExitStack()

    def run(self) -> Outcome:
        """Train, or replay the run from a checkpoint. An error leaves the last good weights."""

        def compute() -> Arrays:
            self._train()
            scores = as_numbers(self.logs)
            state = self._state() if self.runtime.journal.records else ()
            return self.stop.value, list(scores), list(scores.values()), *state

        with self._cleanup:
            if not self.step.as_keras:  # `fit` traces the step only when callbacks have begun.
                self._prepare()
            stop, names, values, *state = self.runtime.journal.remember(compute)
            if state and not self.epoch:
                self._restore(state)
        self.stop = StopReason(stop)
        self.logs = dict(zip(map(str, names), map(float, values), strict=True))
        return self.outcome

    @property
    def outcome(self) -> Outcome:
        """The run so far."""
        return Outcome(self.logbook.frame, self.stop, as_numbers(self.logs))

    @property
    def has_begun(self) -> bool:
        return self._program is not None

    def _prepare(self) -> Program:
        """Trace the step and set the guard, unless that has been done."""
        if self._program is not None:
            return self._program
        step, plan = self.step, self.plan
        step.build(self.feed.sample())
        # The program must ask at each step only if some epochs are measured and others are not.
        is_mixed = step.has_metrics and not self._measures_all and plan.validate_every > 1
        measure = None if is_mixed else step.has_metrics
        epochs, may_move = plan.epochs - plan.initial_epoch, plan.callbacks is None
        preparing = self.trainer.prepared(self.feed, epochs, measure, may_move)
        program = self._cleanup.enter_context(preparing)
        self.guard, self.first_rate = Guard(step, self.feed), rate_of(step.optimizer)
        self._cleanup.callback(self.guard.keep_finite)
        self._program, self._train_function = program, self.model.train_function
        return program

    @property
    def _period(self) -> int:
        """The epochs between two checks."""
        plan = self.plan
        is_checked = plan.validate or plan.patience or self.step.has_metrics
        return max(min(plan.validate_every, plan.epochs) if is_checked else plan.epochs, 1)

    def _train(self) -> None:
        plan, callbacks = self.plan, self.plan.callbacks or keras.callbacks.Callback()
        self.feed.expect(plan.epochs, 1 if plan.callbacks or self._measures_all else self._period)
        if kept := self.runtime.journal.kept():
            self._restore(kept)
            self.feed.skip(self.epoch)
        elif plan.score:
            scores = self._apart(plan.score) | self._validate_apart()
            self.guard.begin_at(float(scores.get("loss", math.nan)))
            self.logbook.add_start(scores)
        vars(self.model)["stop_training"], is_over = False, False
        callbacks.on_train_begin()
        if first := internals.restored_epoch(self.model) or plan.initial_epoch:
            if not self.step.as_keras:
                self.feed.skip(first - self.epoch)
            self.epoch, self.steps = first, first * (self.feed.steps or 0)
        while self.epoch < plan.epochs and not is_over:
            is_over = self._advance(callbacks) or self.model.stop_training
            if not is_over and self.epoch < plan.epochs:
                self.runtime.journal.keep(self._state)
        optimizer = self.step.optimizer
        if self.has_begun and optimizer and optimizer.built:
            optimizer.finalize_variable_values(self.model.trainable_weights)
        callbacks.on_train_end(self.logs or None)
        self.stop = StopReason.EARLY_STOP if is_over else StopReason.EPOCHS
        if self.has_begun and self.logs:
            self._finish()

    def _advance(self, callbacks: keras.callbacks.Callback) -> bool:
        """Run up to the next epoch that Python must see. Tell whether the loss has stalled."""
        plan, before, has_metrics = self.plan, self.logs, self.step.has_metrics
        due = min((self.epoch // self._period + 1) * self._period, plan.epochs)
        measure = self._measures_all or (has_metrics and due == self.epoch + 1)
        if measure:
            self.model.reset_metrics()
        callbacks.on_epoch_begin(self.epoch)
        epochs = Epochs(self.step, self._prepare(), plan.callbacks, "train", measure)
        # The metrics cover the epoch before a check, so that epoch runs by itself.
        room = 1 if plan.callbacks or measure else due - self.epoch - has_metrics
        count = min(room, self.feed.most_epochs(epochs.job))
        self._take_steps(epochs, count)
        means = self._record(epochs, count)

        self.logs = {name: float(values[-1]) for name, values in means.items()}
        if measure:
            self.logs = self.runtime.team.watch(lambda: epochs.logs)
            self.logbook.add_from_steps(self.steps, as_numbers(self.logs))
        recorded = as_numbers(self.logs)
        if self.epoch == due:
            self.logs |= self._validate()
        self.logbook.print_some(self.epoch, means, self.logs, before, count)
        if plan.callbacks:
            self.logs = end_epoch(plan.callbacks, self.epoch - 1, self.logs)
        added = {k: value for k, value in as_numbers(self.logs).items() if value != recorded.get(k)}
        self.logbook.add(self.steps, added)
        return self.epoch == due and self._has_stalled() and self.epoch < plan.epochs

    def _take_steps(self, epochs: Epochs, count: int) -> None:
        if self.model.train_function is not self._train_function:
            raise SettingError(
                "A callback made a new train_function, which tfregress cannot follow. Stop the "
                "training, change the model, and go on with initial_epoch."
            )
        total = self.feed.steps and self.feed.steps * self.plan.epochs
        with contextlib.closing(epochs.run(self.feed, count, self.runtime.team.watch)) as calls:
            for records in calls:
                latest = records.losses[-100:].mean()
                self.runtime.progress.steps_done(self.steps + epochs.steps, total, latest)
                if self.guard.is_lost(records.losses):
                    break

    def _record(self, epochs: Epochs, count: int) -> dict[str, np.ndarray]:
        """Put some epochs in the history, and return their means. Raise if one went wrong."""
        records = epochs.records
        losses, length = records.losses, len(records) // count
        replay = functools.partial(self.feed.replay, epochs.job)
        sound = self.guard.judge(losses, records.means(losses, count), replay)
        numbers = np.arange(1, min(sound + 1, count) + 1)
        ends = self.steps + length * numbers
        self.logbook.add_epochs(ends, self.epoch + numbers, records.weights[length * numbers - 1])
        means = {k: records.means(each, count)[: len(ends)] for k, each in records.of_batch.items()}
        if not self.step.as_keras:
            self.logbook.add_from_steps(ends, means)
        # A callback that has stopped the run, such as `TerminateOnNaN`, has dealt with it.
        if sound < count and not self.model.stop_training:
            self._fail(self.guard.failure_in(losses, length, sound, self.steps, self.epoch))
        self.epoch, self.steps = self.epoch + count, self.steps + len(records)
        return means

    def _validate(self) -> Logs:
        plan = self.plan
        if not plan.validate or not (plan.validate_at is None or self.epoch in plan.validate_at):
            return {}
        logs = plan.validate(plan.callbacks)
        if not self.step.as_keras and math.isnan(as_numbers(logs).get("val_loss", 0)):
            raise DataError("The validation loss is NaN. Look for NaN in the validation data.")
        return logs

    def _has_stalled(self) -> bool:
        if self.plan.patience is None:
            return False
        if (loss := self.logs.get("val_loss", self.logs.get("loss"))) is None:
            raise SettingError("patience needs a value called loss, and the step returns none.")
        return self.stopping.should_stop(loss)

    def _finish(self) -> None:
        """Settle the final weights, score them if they have changed, and judge them."""
        plan, guard, lag = self.plan, self.guard, self.logbook.lag
        if plan.score and lag:
            self.logs |= self._apart(plan.score)
            self.logbook.add(self.steps, self.logs)
            self.logbook.print(self.epoch, self.logs)
        if "val_loss" in self.logs:
            self.stopping.restore(self.logs["val_loss"])
        guard.keep_finite()
        has_changed = not guard.latest.still_holds(self.model.trainable_weights)
        if has_changed:
            self.logs |= self._validate_apart()
        if plan.score and (has_changed or not lag):
            self.logs |= self._apart(plan.score)
        if (loss := as_numbers(self.logs).get("loss")) is None:
            return
        if self.step.as_keras:  # `fit` goes on through a spike, but does not end in one.
            is_left_there = self.stop is StopReason.EPOCHS and not has_changed
            is_in_spike = math.isfinite(loss) and guard.ran_away(np.array(loss))
            if not (is_left_there and is_in_spike and guard.can_look):
                return
        verdict, start, loss = guard.verdict(loss, is_exact=bool(lag))
        if verdict == "diverged":
            self._fail(Failure(self.steps, start, loss))
        if verdict == "higher" and not self.step.as_keras:
            self.stop = StopReason.WORSE

    def _apart(self, score: Callable[[], Logs]) -> Logs:
        """Score the model, and leave it as it was. A stateful RNN would change."""
        with self.step.unseen():
            return score()

    def _validate_apart(self) -> Logs:
        validate = self.plan.validate
        return self._apart(lambda: validate(None)) if validate else {}

    def _fail(self, failure: Failure) -> NoReturn:
        def score() -> float:
            if self.feed.steps is None:  # The data may never end.
                return 0
            return float(
                self._apart(lambda: self.trainer.score(self.feed.in_order())).get("loss", 0)
            )

        rate = None if self.step.has_train_step else rate_of(self.step.optimizer)
        self.guard.go_back()
        self.stop, self.logs = StopReason.DIVERGED, {}
        error = explain(failure, rate, self.step, self.feed, score if self.guard.can_look else None)
        history = self.logbook.frame
        vars(error)["history"] = history.dropna(subset=list(history)[2:3])
        raise error

    def _state(self) -> Arrays:
        frame = self.logbook.frame
        numbers = [self.epoch, self.steps, self.guard.first_loss, self.guard.base]
        table = list(frame), frame.to_numpy(np.float64)
        return numbers, *table, *read(self.step.state), *self.stopping.state

    def _restore(self, state: Sequence[Any]) -> None:
        (epoch, steps, self.guard.first_loss, self.guard.base), names, table, *values = state
        self.epoch, self.steps = int(epoch), int(steps)
        self.logbook.restore(names, table)
        variables = self.step.state
        write(variables, values[: len(variables)])
        self.stopping.state = tuple(values[len(variables) :])
        self.guard.latest = Snapshot(variables)
