"""Gradient descent: the Python loop that validates, records and stops, around the compiled one."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras.optimizers.schedules import LearningRateSchedule

from tfregress.blocks.batches import Batches, Stack
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source
from tfregress.errors import DivergenceError, SettingError
from tfregress.history import FitResult, History, StopReason
from tfregress.model import LinearModel
from tfregress.objectives import Loss
from tfregress.solvers.monitor import EarlyStopping, Monitor
from tfregress.solvers.optimizers import fresh_optimizer, is_plain
from tfregress.solvers.tape_loop import Mode, TapeLoop

# Descent has diverged when the loss on all rows is this many times its start. Healthy runs spike,
# so the limit along the way is far above the limit at the end.
_LIMIT_ON_THE_WAY = 1e4
_LIMIT_AT_THE_END = 10.0
_ROUNDING = 1.0001

# A compiled call does about this many multiplications, so that progress and Ctrl-C stay prompt.
_WORK_PER_CALL = 4e9
_MOST_STEPS_PER_CALL = 50_000


@dataclass(frozen=True)
class GradientDescent:
    """The settings of a descent.

    Attributes:
        learning_rate: A number or a Keras schedule.
        batch_size: Rows a step. `None` is all of them, so that an epoch is one step.
        optimizer: A Keras optimizer's name, or an instance, which keeps its own rate.
        seed: Fixes the shuffles and the validation split.
        validation_fraction: The share of rows that an estimator holds out to validate on.
        validate_every: Epochs between two validations, and between two checks of `patience`.
        patience: Stop when this many checks in a row lower the loss by less than `min_delta`.
            With validation that is the validation loss, and the best weights are restored.
        mode: `"xla"`, `"graph"`, or `"eager"` to run step by step for debugging.
        track_weights: Record the weights of a one-output model in the history.
    """

    learning_rate: float | LearningRateSchedule = 0.01
    batch_size: int | None = None
    epochs: int = 1000
    optimizer: str | keras.Optimizer = "sgd"
    shuffle: bool = True
    seed: int = 0
    validation_fraction: float = 0.0
    validate_every: int = 1
    patience: int | None = None
    min_delta: float = 0.0
    mode: Mode = "xla"
    track_weights: bool = False

    def __post_init__(self) -> None:
        rate = self.learning_rate
        if not (
            callable(rate) or (isinstance(rate, int | float | np.number) and 0 < rate < math.inf)
        ):
            raise SettingError(f"The learning rate must be above 0, not {rate!r}.")
        for name in ("batch_size", "epochs", "validate_every", "patience"):
            value = getattr(self, name)
            unset = value is None and name in ("batch_size", "patience")
            if not (unset or (isinstance(value, int | np.integer) and value >= 1)):
                raise SettingError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if not 0 <= self.validation_fraction < 1:
            raise SettingError("validation_fraction must be at least 0 and below 1.")
        if self.mode not in ("xla", "graph", "eager"):
            raise SettingError(f"mode must be 'xla', 'graph' or 'eager', not {self.mode!r}.")

    def minimize(
        self,
        model: LinearModel,
        loss: Loss,
        train: Source,
        validation: Mapping[str, Source] | None = None,
    ) -> FitResult:
        """Train `model` in place.

        Args:
            validation: More rows to score, by the prefix of their columns in the history.
                Early stopping watches the ones called `"val"`.
        """
        return _Descent(self, model, loss, train, validation or {}).run()

    def make_optimizer(self, model: LinearModel) -> keras.Optimizer:
        return fresh_optimizer(self.optimizer, self.learning_rate, model.penalty.l1)

    def make_batches(self, model: LinearModel, train: Source) -> Batches:
        categories = 0 if model.categorical is None else len(model.categorical.shares)
        seed = self.seed if self.shuffle else None
        return Batches(train, (model.columns, categories), self.batch_size, seed, model.dtype)

    def to_json(self) -> dict[str, Any]:
        saved = {}
        for name, value in vars(self).items():
            with contextlib.suppress(NotImplementedError):  # A schedule with no `get_config`.
                saved[name] = keras.saving.serialize_keras_object(value)
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Rebuild the settings. A schedule or optimizer that Keras does not know is left out."""
        settings = {}
        for name, value in saved.items():
            with contextlib.suppress(TypeError, ValueError):
                settings[name] = keras.saving.deserialize_keras_object(value)
        return cls(**settings)


class _Descent:
    """One run. A full-batch history has a row for each step, and any other for each epoch."""

    def __init__(
        self,
        settings: GradientDescent,
        model: LinearModel,
        loss: Loss,
        train: Source,
        validation: Mapping[str, Source],
    ) -> None:
        self.settings, self.model, self.runtime = settings, model, train.runtime
        self.history = History()
        self.batches = settings.make_batches(model, train)
        optimizer = settings.make_optimizer(model)
        self.monitor = Monitor(model, loss, train, validation)
        self.total = settings.epochs * self.batches.per_epoch
        checked = bool(validation) or settings.patience is not None
        self.period = settings.validate_every * self.batches.per_epoch if checked else self.total
        self.spans = list(self._plan())
        self.scores = self.monitor.scores()
        self.start_loss = max(self.scores["loss"], self.monitor.loss_of_zero())
        # One batch can hold the whole loss of an epoch.
        self.limit = _LIMIT_ON_THE_WAY * self.start_loss * self.batches.per_epoch
        capacity = len(self.spans[0])
        self.loop = TapeLoop(
            model, loss, optimizer, capacity, self.limit, settings.mode, settings.track_weights
        )
        self.stacks: Iterator[Stack] | None = None
        self.epoch_loss = 0.0

    def run(self) -> FitResult:
        settings, full_batch = self.settings, self.batches.per_epoch == 1
        stopping = EarlyStopping(settings.patience, settings.min_delta)
        stop, step = StopReason.EPOCHS, 0
        self._record_scores(0, with_loss=not full_batch)
        for number, span in enumerate(self.spans):
            records = self._advance(number)
            latest, step = self._record_steps(span, records), span.stop
            self.runtime.progress.steps_done(step, self.total, latest)
            if step % self.period == 0 and step < self.total:
                self.scores = self.monitor.scores(objective=False)
                if stopping.should_stop(self.scores.get("val_loss", latest), self.model):
                    stop = StopReason.EARLY_STOP
                    break
                self._record_scores(step, with_loss=False)
        self.scores = self.monitor.scores()
        self._record_scores(step, with_loss=full_batch)
        if "val_loss" in self.scores and stopping.restore(self.scores["val_loss"], self.model):
            self.scores = self.monitor.scores()
        loss = self.scores["loss"]
        if not loss <= _ROUNDING * self.start_loss:
            # At a stable rate, plain descent on all rows never climbs.
            steady = full_batch and is_plain(self.loop.optimizer)
            if steady or not loss <= _LIMIT_AT_THE_END * self.start_loss:
                raise self._divergence(step, loss)
            stop = StopReason.WORSE
        return FitResult(self.model.coef, loss, self.history, stop)

    def _plan(self) -> Iterator[range]:
        """Cut the steps into equal spans that end wherever a check is due."""
        work = self.batches.size * self.model.affine.kernel.numpy().size + 1
        most = min(math.ceil(_WORK_PER_CALL / work), _MOST_STEPS_PER_CALL)
        if self.batches.per_epoch > 1:
            most = min(most, self.batches.most_stacked)
        if self.settings.mode == "eager" or tf.distribute.has_strategy():
            most = min(most, 200)
        period = min(self.period, self.total)
        length = math.ceil(period / math.ceil(period / most))
        for start in range(0, self.total, period):
            end = min(start + period, self.total)
            yield from (range(step, min(step + length, end)) for step in range(start, end, length))

    def _advance(self, number: int) -> np.ndarray:
        """Run one span of steps, or replay it from a checkpoint."""
        state = [*self.model.trainable_variables, *self.loop.optimizer.variables]
        replayed = True

        def compute() -> Arrays:
            nonlocal replayed
            replayed = False
            if self.stacks is None:
                starts = [span.start for span in self.spans[number:]]
                dataset = self.batches.dataset(starts, len(self.spans[0]))
                self.stacks = map(self.batches.complete, dataset)
            records = self.loop(next(self.stacks), len(self.spans[number]))
            return records, *(variable.numpy() for variable in state)

        records, *values = self.runtime.journal.remember(lambda: self.runtime.team.watch(compute))
        if replayed:
            for variable, value in zip(state, values, strict=True):
                variable.assign(value)
        if not records[-1, 0] <= self.limit:
            raise self._divergence(self.spans[number][len(records) - 1], records[-1, 0])
        return records.astype(np.float64)

    def _record_steps(self, span: range, records: np.ndarray) -> float:
        """Record the losses of a span, and return the latest."""
        steps, per_epoch = np.arange(span.start, span.stop), self.batches.per_epoch
        losses = records[:, 0]
        if per_epoch == 1:
            self.history.record(steps, epoch=steps, loss=losses, **self._named(records[:, 1:].T))
            return losses[-1]
        # An epoch's loss is the mean over its batches, each counted by its size, as in Keras.
        epochs = steps // per_epoch
        totals = np.bincount(epochs - epochs[0], losses * self.batches.sizes(steps))
        means = totals / self.batches.rows
        means[0] += self.epoch_loss
        ended = np.arange(epochs[0], span.stop // per_epoch) + 1
        self.epoch_loss = means[len(ended) :].sum()
        self.history.record(ended * per_epoch, epoch=ended, loss=means[: len(ended)])
        return means[len(ended) - 1] if len(ended) else losses.mean()

    def _record_scores(self, step: int, with_loss: bool) -> None:
        scores = dict(self.scores)
        loss = scores.pop("loss", math.nan)
        if with_loss:
            weights = self.model.coef[:, 0] if self.settings.track_weights else np.empty(0)
            epoch = step // self.batches.per_epoch
            self.history.record(step, epoch=epoch, loss=loss, **self._named(weights))
        self.history.record(step, **scores)

    @staticmethod
    def _named(weights: Any) -> dict[str, Any]:
        names = (
            ["b", "w"] if len(weights) == 2 else ["b", *(f"w{i}" for i in range(1, len(weights)))]
        )
        return dict(zip(names, weights, strict=False))

    def _divergence(self, step: int, loss: float) -> DivergenceError:
        rate = float(self.loop.optimizer.learning_rate)
        suggestion = min(rate / 3, self.monitor.stable_rate())
        return DivergenceError(
            f"Gradient descent diverged at step {step:,}: the loss went from "
            f"{self.start_loss:.4g} to {loss:.4g}. The learning rate {rate:.3g} is too high for "
            f"this data; try {suggestion:.1g}, or standardise the columns."
        )
