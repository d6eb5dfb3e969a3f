"""Setting a run up: trace the step, and choose its device and its mode."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tfregress.layers import internals
from tfregress.training import placement
from tfregress.training.feeds import Feed
from tfregress.training.gradient_descent import check_mode
from tfregress.training.hooks import Epochs
from tfregress.training.programs import Mode, Program
from tfregress.training.step import Step
from tfregress.training.step_logs import Logs

# The steps in an epoch of unknown length, for choosing the device and the mode.
_PRESUMED_STEPS = 200
_BATCHES_WORTH_A_TRACE = 6
# A CPU needs about a second for so many operations.
_BRIEF_WORK = 2e10


class Trainer:
    """A step and its traced programs, which serve again for other data of the same shapes.

    Attributes:
        device: As it was asked for, until the first run settles it.
        work: What one step does, once it has been traced.
    """

    def __init__(self, step: Step, mode: str = "auto", device: str = "auto") -> None:
        check_mode(mode)
        self.step, self.device = step, device
        is_eager = tf.config.functions_run_eagerly() or (mode == "auto" and step.model.run_eagerly)
        self._mode = "eager" if is_eager else mode
        self.program: Program | None = None
        self.work: placement.Work | None = None
        self._scoring: dict[tuple[bool, str], Program] = {}
        self._scored = 0

    @property
    def mode(self) -> str:
        return self.program.mode if self.program else self._mode

    @contextlib.contextmanager
    def prepared(
        self, feed: Feed, epochs: int, measure: bool | None, may_move: bool
    ) -> Iterator[Program]:
        """Yield the program, with the variables on its device.

        Args:
            measure: As for `Program`.
            may_move: Whether `"auto"` may move the weights. A callback's `predict` would lose them.
        """
        step, steps = self.step, epochs * (feed.steps or _PRESUMED_STEPS)
        program = self.program or self._program(step.train, feed, self._traced_mode, measure)
        if tf.distribute.has_strategy():
            # The strategy places the work, and XLA cannot compile the exchange of gradients.
            self.program, self.device = program, "strategy"
            yield program
            return
        if self.program is None:
            if program.mode != "eager":
                self.work = placement.Work.of(program.graph, feed.sample())
            if self.device == "auto" and not may_move:
                self.device = placement.device_of(step.model)
            self.device = placement.choose_device(self.device, self.work, steps)
        known = [*step.variables, *step.model.metrics_variables]
        with internals.placed(known, self.device) as moved:
            if moved:
                program = self._program(step.train, feed, self._traced_mode, measure)
                self._scoring = {}
            if program is not self.program and program.mode != "eager":
                self._choose_mode(program, feed, steps)
                values = {id(variable.value) for variable in known}
                step.captured = [v for v in program.graph.variables if id(v) not in values]
            self.program = program
            try:
                yield program
            finally:
                if moved:
                    self._scoring = {}  # It holds the variables' temporary copies.

    def score(self, feed: Feed, callbacks: keras.callbacks.CallbackList | None = None) -> Logs:
        """Return the mean loss and the metrics over one epoch of a feed, as `evaluate` would."""
        step = self.step
        feed.restart()
        vars(step.model)["stop_evaluating"] = False
        if callbacks:
            callbacks.on_test_begin()
        epoch = Epochs(step, self._scoring_program(feed), callbacks, "test", step.has_test_metrics)
        if step.has_test_metrics:
            step.model.reset_metrics()
        for _ in epoch.run(feed):
            pass
        logs = epoch.logs
        if callbacks:
            callbacks.on_test_end(logs)
        return logs

    def graph(self, feed: Feed) -> tf.Graph:
        """Trace one step, whatever the mode."""
        return Program(self.step.train, feed.specs, "graph", measure=True).graph

    @property
    def _traced_mode(self) -> Mode:
        return "eager" if self._mode == "eager" else "graph"

    def _program(self, step: Any, feed: Feed, mode: Mode, measure: bool | None) -> Program:
        specs = feed.specs
        program = Program(step, specs, mode, measure)
        if self.step.reads_batch_size or program.has_random_state:
            program.trace_again_for(specs[-1])
        return program

    def _choose_mode(self, program: Program, feed: Feed, steps: int) -> None:
        assert self.work is not None
        # To draw the random numbers that Keras would, XLA must get the same batches as there.
        draws, model = self.work.draws_random_numbers, self.step.model
        program.compiles_every_shape = draws and model.jit_compile
        program.has_brief_epochs = self.work.arithmetic * (feed.steps or math.inf) <= _BRIEF_WORK
        suits_xla = self.work.suits_xla(model, steps, self.device)
        if self._mode == "xla":
            program.use("xla")
        elif self._mode == "auto" and suits_xla and (feed.fixed_shapes or draws):
            program.use("xla", is_trial=True)

    def _scoring_program(self, feed: Feed) -> Program:
        step = self.step
        self._scored += feed.steps or _PRESUMED_STEPS
        # A few batches take less time than tracing would, but eagerly they draw other numbers.
        is_brief = self._scored <= _BATCHES_WORTH_A_TRACE
        is_brief = is_brief and not (step.as_keras or tf.distribute.has_strategy())
        mode, key = "eager" if is_brief else self._traced_mode, (is_brief, repr(feed.spec))
        if key not in self._scoring:
            self._scoring[key] = self._program(step.score, feed, mode, step.has_test_metrics)
        return self._scoring[key]
