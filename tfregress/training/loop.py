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
from tfregress.rows.runtime import Arrays, Runtime
from tfregress.solvers.history import History, StopReason
from tfregress.training import internals
from tfregress.training.diagnosis import Failure, explain
from tfregress.training.divergence import Guard
from tfregress.training.feeds import Feed
from tfregress.training.hooks import Epochs, end_epoch
from tfregress.training.optimizers import rate_of
from tfregress.training.programs import Program
from tfregress.training.records import Logs, Records, as_numbers
from tfregress.training.settings import unwrap_numpy_scalars
from tfregress.training.snapshots import Snapshot, read, write
from tfregress.training.step import weight_names
from tfregress.training.stopping import EarlyStopping
from tfregress.training.trainer import Trainer

_PRINTED_LINES = 10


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
    """One run: its epoch, its history, and the guard against divergence."""

    def __init__(self, trainer: Trainer, feed: Feed, plan: Plan, runtime: Runtime) -> None:
        self.trainer, self.feed, self.plan, self.runtime = trainer, feed, plan, runtime
        self.step, self.model = trainer.step, trainer.step.model
        self.stopping = EarlyStopping(self.model, plan.patience, plan.min_delta)
        self.history, self.stop = History(), StopReason.INTERRUPTED
        self.epoch = self.steps = 0
        #: The latest epoch's logs, with the metrics and the validation if it was a check.
        self.logs: Logs = {}
        self._logged: dict[str, Any] = {}
        self.guard: Guard | None = None
        self.first_rate: float | None = None
        # Keras's logs come from metrics, which must start afresh in each epoch.
        self._measures_all = self.step.as_keras or self.step.has_train_step
        # With one batch an epoch, a step's loss is that of the previous epoch's weights.
        self._lag = int(plan.score is not None and feed.steps == 1)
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
            try:
                stop, names, values, *state = self.runtime.journal.remember(compute)
            finally:
                if self.guard and not self.guard.has_finite_weights:
                    self.guard.go_back()
            if state and not self.epoch:
                self._restore(state)
        self.stop = StopReason(stop)
        self.logs = dict(zip(map(str, names), map(float, values), strict=True))
        return self.outcome

    @property
    def outcome(self) -> Outcome:
        """The run so far."""
        frame = self.history.to_frame() if self.history else pd.DataFrame(columns=["step", "epoch"])
        frame = frame.astype({"step": np.int64, "epoch": np.int64})
        first = [name for name in ("step", "epoch", "loss") if name in frame]
        return Outcome(
            frame[list(dict.fromkeys([*first, *frame]))], self.stop, as_numbers(self.logs)
        )

    @property
    def epochs_run(self) -> int:
        return max(self.epoch - self.plan.initial_epoch, 0)

    @property
    def logged(self) -> list[str]:
        """The names of what the steps report."""
        return list(self._logged)

    @property
    def moved_nothing(self) -> bool:
        """Whether a step that the user wrote has left every weight as it was."""
        is_own = self.step.own is not None or self.step.has_train_step
        weights = self.model.trainable_weights
        if not (is_own and weights and self.guard and self.steps):
            return False
        return self.guard.start.still_holds(weights) and self.guard.latest.still_holds(weights)

    def _prepare(self) -> Program:
        """Trace the step and set the guard, unless that has been done."""
        if self._program is not None:
            return self._program
        step, plan = self.step, self.plan
        step.build(self.feed.sample())
        # The program must ask at each step only if some epochs are measured and others are not.
        has_metrics = step.has_metrics
        is_mixed = has_metrics and not self._measures_all and plan.validate_every > 1
        epochs, may_move = plan.epochs - plan.initial_epoch, plan.callbacks is None
        self._program = self._cleanup.enter_context(
            self.trainer.prepared(self.feed, epochs, None if is_mixed else has_metrics, may_move)
        )
        self.guard, self.first_rate = Guard(step, self.feed), rate_of(step.optimizer)
        self._train_function = self.model.train_function
        return self._program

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
            self._score_start(plan.score)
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
        if self.guard and optimizer and optimizer.built:
            optimizer.finalize_variable_values(self.model.trainable_weights)
        callbacks.on_train_end(self.logs or None)
        self.stop = StopReason.EARLY_STOP if is_over else StopReason.EPOCHS
        if self.guard and self.logs:
            self._finish(self.guard)

    def _score_start(self, score: Callable[[], Logs]) -> None:
        assert self.guard is not None
        with self.step.unseen():
            scores = as_numbers(score() | (self.plan.validate(None) if self.plan.validate else {}))
        self.guard.begin_at(scores.get("loss", math.nan))
        weights = np.concatenate([[], *map(np.ravel, read(self.step.tracked))])
        self.history.record(0, epoch=0, **scores, **self._named(weights))
        if not self._lag:
            self._print(0, scores)

    def _advance(self, callbacks: keras.callbacks.Callback) -> bool:
        """Run up to the next epoch that Python must see. Tell whether the loss has stalled."""
        plan, before = self.plan, self.logs
        due = min((self.epoch // self._period + 1) * self._period, plan.epochs)
        has_metrics = self.step.has_metrics
        measure = self._measures_all or (has_metrics and due == self.epoch + 1)
        if measure:
            self.model.reset_metrics()
        callbacks.on_epoch_begin(self.epoch)
        epochs = Epochs(self.step, self._prepare(), plan.callbacks, "train", measure)
        # The metrics cover the epoch before a check, so that epoch runs by itself.
        room = 1 if plan.callbacks or measure else due - self.epoch - has_metrics
        count = min(room, self.feed.most_epochs(epochs.job))
        means = self._record(self._take_steps(epochs, count), epochs, count)

        self.logs = {name: float(values[-1]) for name, values in means.items()}
        if measure:
            self.logs = self.runtime.team.watch(lambda: epochs.logs)
            self.history.record(self.steps - self._lag, **as_numbers(self.logs))
        recorded = as_numbers(self.logs)
        self._logged |= recorded
        if self.epoch == due:
            self.logs |= self._validate()
        self._print_some(count, means, before)
        if plan.callbacks:
            self.logs = end_epoch(plan.callbacks, self.epoch - 1, self.logs)
        later = as_numbers(self.logs).items()
        self.history.record(self.steps, **{k: v for k, v in later if v != recorded.get(k)})
        return self.epoch == due and self._has_stalled() and self.epoch < plan.epochs

    def _take_steps(self, epochs: Epochs, count: int) -> Records:
        assert self.guard is not None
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
        return epochs.records

    def _record(self, records: Records, epochs: Epochs, count: int) -> dict[str, np.ndarray]:
        """Put some epochs in the history, and return their means. Raise if one went wrong."""
        assert self.guard is not None
        losses, length = records.losses, len(records) // count
        replay = functools.partial(self.feed.replay, epochs.job)
        sound = self.guard.judge(losses, records.means(losses, count), replay)
        kept = min(sound + 1, count)
        means = {name: records.means(v, count)[:kept] for name, v in records.of_batch.items()}
        ends = length * np.arange(1, kept + 1)
        weights = self._named(records.weights[ends - 1].T)
        if not self.step.as_keras:
            self.history.record(self.steps + ends - self._lag, **means)
        self.history.record(self.steps + ends, epoch=self.epoch + ends // length, **weights)
        # A callback that has stopped the run, such as `TerminateOnNaN`, has dealt with it.
        if sound < count and not self.model.stop_training:
            at = self.guard.first_bad(losses[sound * length :][:length])
            step, loss = sound * length + at, losses[sound * length + at]
            is_sudden = not (math.isfinite(loss) and self.guard.ran_away(loss, at_first=True))
            # A NaN may reach the weights without showing in its own batch's loss.
            spoiled = [near for near in (step - 1, step) if near >= 0 and self.feed.had_nan(near)]
            step = spoiled[0] if spoiled and is_sudden else step
            self.epoch += step // length + 1
            self.steps += step
            self._fail(self.guard.first_loss, loss, step % length + 1, is_sudden, bool(spoiled))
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

    def _finish(self, guard: Guard) -> None:
        plan = self.plan
        if plan.score and self._lag:
            self.logs |= self._apart(plan.score)
            self.history.record(self.steps, **as_numbers(self.logs))
            self._print(self.epoch, self.logs)
        if "val_loss" in self.logs:
            self.stopping.restore(self.logs["val_loss"])
        if not guard.has_finite_weights:
            guard.go_back()
        has_changed = not guard.latest.still_holds(self.model.trainable_weights)
        if plan.validate and has_changed:
            self.logs |= self._apart(functools.partial(plan.validate, None))
        if plan.score and (has_changed or not self._lag):
            self.logs |= self._apart(plan.score)
        if (loss := as_numbers(self.logs).get("loss")) is None:
            return
        if self.step.as_keras:
            # `fit` goes on through a spike, as Keras does, but does not end in one.
            is_in_spike = math.isfinite(loss) and guard.ran_away(np.array(loss))
            if is_in_spike and not has_changed and self.stop is StopReason.EPOCHS:
                self._fail(guard.first_loss, loss)
            return
        verdict, start, end = guard.verdict(loss, is_exact=bool(self._lag))
        if verdict == "diverged":
            self._fail(start, end)
        if verdict == "higher":
            self.stop = StopReason.WORSE

    def _apart(self, score: Callable[[], Logs]) -> Logs:
        """Score the model, and leave it as it was. A stateful RNN would change."""
        with self.step.unseen():
            return score()

    def _fail(
        self, start: float, end: float, batch: int = 0, is_sudden: bool = False, nan: bool = False
    ) -> NoReturn:
        assert self.guard is not None
        rate = None if self.step.has_train_step else rate_of(self.step.optimizer)
        failure = Failure(self.steps, self.epoch, batch, start, end, is_sudden, nan, rate)
        self.guard.go_back()
        self.stop, self.logs = StopReason.DIVERGED, {}

        def score() -> float:
            return float(
                self._apart(lambda: self.trainer.score(self.feed.in_order())).get("loss", 0)
            )

        error: Any = explain(failure, self.step, self.feed, score if self.guard.can_look else None)
        history = self.outcome.history
        error.history = history.dropna(subset=list(history)[2:3])
        raise error

    def _named(self, weights: np.ndarray) -> dict[str, Any]:
        return dict(zip(weight_names(self.step.tracked), weights, strict=True))

    def _print_some(self, count: int, means: dict[str, np.ndarray], before: Logs) -> None:
        """Print those of the latest epochs that are a tenth of the run apart."""
        epochs = np.arange(self.epoch - count, self.epoch) + 1 - self._lag
        every = math.ceil(self.plan.epochs / _PRINTED_LINES)
        scored = {self.epoch: self.logs, self.epoch - count: before}
        for at in np.flatnonzero((epochs % every == 0) | (epochs == self.plan.epochs)):
            own = {name: values[at] for name, values in means.items()}
            self._print(epochs[at], scored.get(epochs[at], {}) | own)

    def _print(self, epoch: int, logs: Logs) -> None:
        if self.plan.say and self.runtime.team.rank == 0:
            values = (f"{name} {value:.6g}" for name, value in as_numbers(logs).items())
            width = len(f"{self.plan.epochs:,}")
            self.plan.say(f"  epoch {epoch:{width},}: {', '.join(values)}")

    def _state(self) -> Arrays:
        assert self.guard is not None
        frame = self.outcome.history
        numbers = [self.epoch, self.steps, self.guard.first_loss, self.guard.base]
        table = list(frame), frame.to_numpy(np.float64)
        return numbers, *table, *read(self.step.state), *self.stopping.state

    def _restore(self, state: Sequence[Any]) -> None:
        assert self.guard is not None
        (epoch, steps, self.guard.first_loss, self.guard.base), names, table, *values = state
        self.epoch, self.steps = int(epoch), int(steps)
        self.history.record(table[:, 0], **dict(zip(names[1:], table[:, 1:].T, strict=True)))
        write(variables := self.step.state, values[: len(variables)])
        self.stopping.state = tuple(values[len(variables) :])
        self.guard.latest = Snapshot(variables)
