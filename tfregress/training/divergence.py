"""Detecting that a run has diverged, and going back to its last good weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from tfregress.training.diagnosis import Failure, loss_of_zero, losses_on
from tfregress.training.feeds import Feed
from tfregress.training.optimizers import is_plain
from tfregress.training.snapshots import Snapshot, preserved
from tfregress.training.step import Step

# Healthy runs spike, so the limit along the way is far above the limit at the end.
_LIMIT_ON_THE_WAY = 1e4
_LIMIT_AT_THE_END = 10.0
#: Weights are worth going back to if their loss is within this factor of the lowest.
_LIMIT_OF_GOOD = 2.0
_ROUNDING = 1.0001
_BATCHES_TO_JUDGE = 32


def is_within(loss: np.ndarray | float, factor: float, base: np.ndarray | float) -> np.ndarray:
    """Tell whether a loss is at most `factor` times another, which may be negative."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.isfinite(loss) & (loss <= base + (factor - 1) * np.abs(base))


@dataclass(frozen=True)
class _GoodEpoch:
    """The latest epoch with a good loss, and how to get the states around it.

    Attributes:
        before, after: The states around the call that ran it.
        position: Its place among that call's epochs.
        again: Runs some of those epochs again, if there were several.
    """

    before: Snapshot
    after: Snapshot
    position: int
    again: Callable[[range], None] | None


class Guard:
    """Watches the losses of one run.

    Attributes:
        start: The state when the run began.
        latest: The state after the latest epoch.
        first_loss: The loss of the first step.
        base: The loss of the first epoch.
    """

    def __init__(self, step: Step, feed: Feed) -> None:
        self._step, self._feed = step, feed
        self.start = self.latest = Snapshot(step.state)
        #: Whether the loss can be computed apart from the run, to see how good some weights are.
        self.can_look = step.has_loss and not tf.distribute.has_strategy()
        self._zero_loss: float | None = None if self.can_look else -math.inf
        self.first_loss = self.base = math.nan
        self._lowest = math.inf
        self._good: _GoodEpoch | None = None
        # With loss scaling, the optimizer skips a step that overflows.
        scales = isinstance(step.optimizer, keras.optimizers.LossScaleOptimizer)
        self._trusts_the_loss = not (step.as_keras or scales)

    def begin_at(self, loss: float) -> None:
        self.first_loss = self.base = loss

    @property
    def zero_loss(self) -> float:
        """The loss of predicting zero. A model that starts near its optimum may rise that far."""
        if self._zero_loss is None:
            with preserved(self._step.state):
                self.start.restore()
                self._zero_loss = loss_of_zero(self._step, self._feed.sample())
        return self._zero_loss

    def is_lost(self, losses: np.ndarray) -> bool:
        """Tell whether steps with these losses have ended the run."""
        if np.isfinite(losses).all():
            return False
        return self._trusts_the_loss or not self.has_finite_weights

    @property
    def has_finite_weights(self) -> bool:
        return self._is_finite(Snapshot(self._step.model.trainable_variables))

    def _is_finite(self, state: Snapshot) -> bool:
        """A weight may be infinite from the start, to mask a logit."""
        count = state.not_finite
        return not count or count <= self.start.not_finite

    @property
    def moved_nothing(self) -> bool:
        """Whether epochs have run, and have left every weight as it was."""
        weights = self._step.model.trainable_weights
        if not weights or self.latest is self.start:
            return False
        return self.start.still_holds(weights) and self.latest.still_holds(weights)

    def judge(
        self, losses: np.ndarray, means: np.ndarray, replay: Callable[[], Callable[[range], None]]
    ) -> int:
        """Take the losses of some steps and of their epochs. Return how many epochs were sound."""
        if math.isnan(self.base):
            # Start from the first epoch's loss, unless that is far above the first steps'.
            first_steps = np.abs(losses[:10]).max() or math.inf
            self.begin_at(np.fmin(means[0], _LIMIT_ON_THE_WAY**2 * first_steps))
            self.first_loss = losses[0]
        before, self.latest = self.latest, Snapshot(self._step.state)
        sound, is_finite = np.ones(len(means), bool), self._is_finite(self.latest)
        if self._trusts_the_loss:
            sound = ~self.ran_away(means)
        elif not is_finite:
            sound = np.isfinite(means)
        sound[-1] &= is_finite
        count = len(means) if sound.all() else int(sound.argmin())

        lowest = np.fmin.accumulate(np.append(self._lowest, means[:count]))
        good = np.flatnonzero(is_within(means[:count], _LIMIT_OF_GOOD, lowest[1:]))
        self._lowest = lowest[-1]
        if len(good):
            again = replay() if len(means) > 1 else None
            self._good = _GoodEpoch(before, self.latest, int(good[-1]), again)
        return count

    def ran_away(self, losses: np.ndarray, at_first: bool = False) -> np.ndarray:
        """Tell which losses are past the limit: that of epochs, or that from the first step."""

        def past(base: float) -> np.ndarray:
            return ~(np.isfinite(losses) & (losses <= (_LIMIT_ON_THE_WAY * abs(base) or math.inf)))

        base = self.first_loss if at_first else self.base
        return past(max(base, self.zero_loss)) if past(base).any() else past(base)

    def failure_in(
        self, losses: np.ndarray, length: int, sound: int, steps: int, epochs: int
    ) -> Failure:
        """Find the step at which the latest call went wrong.

        Args:
            losses: Those of its steps, which make up epochs of this `length`.
            sound: How many of those epochs went well.
            steps, epochs: How many came before the call.
        """
        bad = self.ran_away(losses[sound * length :][:length], at_first=True)
        step = sound * length + (int(bad.argmax()) if bad.any() else length - 1)
        loss = losses[step]
        if math.isfinite(loss) and bad.any():
            return Failure(steps + step, self.first_loss, loss)
        # A NaN may reach the weights without showing in its own batch's loss.
        spoiled = [near for near in (step - 1, step) if near >= 0 and self._feed.had_nan(near)]
        step = spoiled[0] if spoiled else step
        place = f"batch {step % length + 1:,} of epoch {epochs + step // length + 1:,}"
        return Failure(steps + step, self.first_loss, loss, place, had_nan=bool(spoiled))

    def verdict(self, loss: float, is_exact: bool) -> tuple[str, float, float]:
        """Judge the final weights, which the history cannot always show, as in a run of one epoch.

        Args:
            loss: The last loss in the history.
            is_exact: Whether each step took all the rows, and `loss` is of the final weights.

        Returns:
            `"lower"`, `"higher"` or `"diverged"`, and the losses at the start and at the end.
        """
        start, end = self.base, loss
        if self.can_look:
            looks_well = is_within(loss, _ROUNDING, start)
            if looks_well and not is_exact:
                (first_batch,) = losses_on(self._step, [self._feed.sample()])
                looks_well = is_within(first_batch, _LIMIT_AT_THE_END, self.zero_loss)
            if not looks_well:
                end, start = self._losses_of([Snapshot(self._step.state), self.start])
                start = max(start, self.zero_loss)
        if not start or math.isnan(start) or is_within(end, _ROUNDING, start):
            return "lower", start, end
        # At a stable rate, plain descent on all the rows never climbs.
        must_fall = is_exact and is_plain(self._step.optimizer)
        has_diverged = must_fall or not is_within(end, _LIMIT_AT_THE_END, start)
        return "diverged" if has_diverged else "higher", start, end

    def keep_finite(self) -> None:
        if not self.has_finite_weights:
            self.go_back()

    def go_back(self) -> None:
        """Give the model and the optimizer the state after the last good epoch.

        That epoch's last step may be the one that went wrong, and then the state before it counts.
        """
        states = [state for state in self._around_the_good_epoch() if self._is_finite(state)]
        states.append(self.start)
        if self.can_look and len(states) > 1:
            losses = self._losses_of(states)
            is_good = is_within(losses, _LIMIT_OF_GOOD, np.fmin.reduce(losses))
            is_good &= losses <= losses[-1]
            states = [states[is_good.argmax()]]
        states[0].restore()

    def _around_the_good_epoch(self) -> list[Snapshot]:
        good = self._good
        if good is None:
            return []
        if good.again is None:
            return [good.after, good.before]
        good.before.restore()
        good.again(range(good.position))
        before = Snapshot(self._step.state)
        good.again(range(good.position, good.position + 1))
        return [Snapshot(self._step.state), before]

    def _losses_of(self, states: list[Snapshot]) -> np.ndarray:
        """Return each state's mean loss, on some batches for which the last state's is finite."""
        batches, losses = self._feed.spread(_BATCHES_TO_JUDGE), []
        with preserved(self._step.state):
            for state in states:
                # Other variables may belong to the loss, which a callback can change as it goes.
                state.restore(only=self._step.model.weights)
                losses.append(losses_on(self._step, batches))
        usable = np.isfinite(losses[-1])
        with np.errstate(invalid="ignore", over="ignore"):
            return np.array(losses)[:, usable].sum(axis=1) / usable.sum()
