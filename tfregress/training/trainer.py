"""Setting a run up: choose the device and the mode, and explain a divergence."""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfregress.errors import DataError, DivergenceError
from tfregress.rows.runtime import Runtime
from tfregress.training import placement
from tfregress.training.batching import Batch
from tfregress.training.divergence import (
    Limits,
    diverged,
    gradients_on,
    loss_of_zero,
    loss_on,
    stable_rate,
)
from tfregress.training.feeds import Data, Feed, feed_of
from tfregress.training.loop import Loop, Outcome, Plan
from tfregress.training.programs import Mode, Program
from tfregress.training.recognition import arrays_of
from tfregress.training.settings import check_mode
from tfregress.training.step import Step, read, write

# The steps in an epoch of unknown length, for choosing the device and the mode.
_PRESUMED_STEPS = 200
_BATCHES_FOR_A_RATE = 8
_BATCHES_WORTH_A_TRACE = 6


class Trainer:
    """A step and its traced programs, which serve again for other data of the same shapes.

    Attributes:
        mode, device: As they were asked for, until the first run settles them.
        start: The values of the step's state when the latest run began.
    """

    def __init__(self, step: Step, mode: str = "auto", device: str = "auto") -> None:
        check_mode(mode)
        self.step, self.device = step, device
        self.mode = "eager" if tf.config.functions_run_eagerly() else mode
        self.start: list[np.ndarray] = []
        self.program: Program | None = None
        self._scoring: dict[tuple[bool, str], Program] = {}
        self._scored = 0
        self._deterministic = False

    def run(self, data: Data, feed: Feed, plan: Plan, runtime: Runtime) -> Outcome:
        """Train on a feed of `data`. After a divergence, the model is as it was before."""
        step, batch = self.step, feed.sample()
        zero_loss = loss_of_zero(step, batch) if runtime.team.size == 1 else -math.inf
        self.start = read(step.state)
        steps = plan.epochs * (feed.steps or _PRESUMED_STEPS)
        try:
            with self._prepared(batch, steps, feed) as program:
                outcome = Loop(step, program, feed, plan, runtime, zero_loss).run()
            if plan.score is None and not tf.distribute.has_strategy():
                self._check_the_end(data, batch, zero_loss, outcome)
            return outcome
        except DivergenceError as error:
            rate = float(step.optimizer.learning_rate)
            write(step.state, self.start)
            raise self._explained(error, rate, data) from None

    def score(self, feed: Feed) -> dict[str, float]:
        """Return the mean loss and the metrics over one epoch of a feed, without training."""
        self._scored += feed.steps or _PRESUMED_STEPS
        # A few batches take less time than tracing would.
        is_brief = self._scored <= _BATCHES_WORTH_A_TRACE and not tf.distribute.has_strategy()
        mode, key = "eager" if is_brief else self._traced_mode, (is_brief, repr(feed.spec))
        if key not in self._scoring:
            self._scoring[key] = Program(self.step.score, feed.spec, 2, mode)
        for metric in self.step.metrics:
            metric.reset_state()
        calls = feed.run(self._scoring[key], 1, tf.constant(True))
        rows, losses = np.concatenate([records for _, records in calls]).T
        return {"loss": float(rows @ losses / rows.sum()), **self.step.results}

    def graph(self, spec: Batch) -> tf.Graph:
        """Trace one step, whatever the mode."""
        return Program(self.step.train, spec, self.step.width, "graph").graph

    @property
    def _traced_mode(self) -> Mode:
        return "eager" if self.mode == "eager" else "graph"

    @contextlib.contextmanager
    def _prepared(self, batch: Batch, steps: int, feed: Feed) -> Iterator[Program]:
        """Choose the device and the mode, and yield the program with the variables placed."""
        step, is_first = self.step, self.program is None
        program = self.program or Program(step.train, feed.spec, step.width, self._traced_mode)
        if tf.distribute.has_strategy():
            # The strategy places the work, and XLA cannot compile the exchange of gradients.
            self.program, self.mode, self.device = program, program.mode, "strategy"
            yield program
            return
        if is_first:
            self.device = placement.choose_device(self.device, program, batch, steps)
            self._deterministic = placement.allows_determinism(self.device, program, feed)
        variables = [*step.state, *(v for metric in step.metrics for v in metric.variables)]
        with (
            placement.placed(variables, self.device) as moved,
            placement.deterministic(self._deterministic),
        ):
            if moved or (is_first and self._deterministic):
                program = Program(step.train, feed.spec, step.width, self._traced_mode)
                self._scoring = {}
            if self.mode == "auto":
                compiles = feed.fixed_shapes and placement.suits_xla(
                    program, batch, steps, self.device
                )
                self.mode = "xla" if compiles else "graph"
            if self.mode == "xla" and program.mode != "xla":
                program.use("xla")
            self.program = program
            yield program
        if moved:
            self._scoring = {}  # It holds the variables' temporary copies.

    def _check_the_end(self, data: Data, batch: Batch, zero_loss: float, outcome: Outcome) -> None:
        """Catch a divergence that the history cannot show, as in a run of one epoch.

        It scores one batch first, and all the data only if that batch's loss has blown up.
        """
        if loss_on(self.step, batch) <= 10 * abs(zero_loss):
            return
        state, trained = self.step.state, read(self.step.state)

        def before_and_after(score: Callable[[], float]) -> tuple[float, float]:
            write(state, self.start)
            before = score()
            write(state, trained)
            return max(before, zero_loss), score()

        for score in (lambda: loss_on(self.step, batch), lambda: self.score(feed_of(data))["loss"]):
            start, end = before_and_after(score)
            if not Limits(start).ended_far_higher(end):
                return
        raise diverged(outcome.history["step"].iloc[-1], start, end, outcome.history)

    def _explained(self, error: DivergenceError, rate: float, data: Data) -> Exception:
        """Tell bad data from too high a learning rate, and suggest a stable rate."""
        advice = rate / 3
        if not tf.distribute.has_strategy():
            self._scoring = {}
            if not math.isfinite(self.score(feed_of(data))["loss"]):
                return DataError(
                    "The loss is not finite even before training. Look for NaN or infinities in "
                    "the data, labels outside the model's classes, or a loss that takes log(0)."
                )
            parts = (p for batch in some_batches(data) for p in gradients_on(self.step, batch))
            if not all(np.isfinite(part).all() for part in parts):
                return DataError(
                    "The loss is finite, but its gradient is not, even before training. Look for "
                    "a square root, a power or a logarithm that is taken at 0."
                )
            advice = min(advice, stable_rate(self.step, some_batches(data)))
        return DivergenceError(
            f"{error} The learning rate {rate:.3g} is too high for this data; try {advice:.1g}, "
            "or standardise the columns.",
            error.history,
        )


def some_batches(data: Data) -> Iterator[Batch]:
    arrays = arrays_of(data)
    dataset: tf.data.Dataset = data
    return arrays.spread(_BATCHES_FOR_A_RATE) if arrays else iter(dataset.take(_BATCHES_FOR_A_RATE))
