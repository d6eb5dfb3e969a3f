"""What feeds a program its batches, and how long each call is."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfregress.training.batching import Batch
from tfregress.training.programs import Program
from tfregress.training.step_logs import Records

#: The records of one call after another.
Calls: TypeAlias = Generator[Records, None, None]

# Calls are short, so that progress and Ctrl-C stay prompt. Where they end changes no result.
_SECONDS_PER_CALL = 0.25
MOST_STEPS_PER_CALL = 50_000
_STEPS_PER_CALL = {"xla": MOST_STEPS_PER_CALL, "graph": 5000, "eager": 100}
# Workers must end their calls at the same step, so they cannot go by the clock.
_STEPS_PER_SHARED_CALL = 200


@dataclass(frozen=True)
class Job:
    """What a feed is to do with its batches.

    Attributes:
        measure: Whether the steps update the metrics.
        stride: The steps in each call, if something must happen between them.
        before_call: What to do before each call.
    """

    program: Program
    measure: bool = True
    stride: int | None = None
    before_call: Callable[[], None] = lambda: None

    @property
    def steps(self) -> int:
        """How many steps the next call should take."""
        if self.stride or tf.distribute.has_strategy():
            return self.stride or _STEPS_PER_SHARED_CALL
        affordable = _SECONDS_PER_CALL / self.program.seconds
        return int(np.clip(affordable, 1, _STEPS_PER_CALL[self.program.mode]))

    def timed(self, call: Callable[[], Records]) -> Records:
        self.before_call()
        started = time.perf_counter()
        records = call()
        self.program.seconds = (time.perf_counter() - started + 1e-6) / len(records)
        return records


class Feed(ABC):
    """The batches of one epoch after another. Arrays are shuffled only after `expect`.

    Attributes:
        steps: The batches in an epoch, once that is known.
        spec: The batches' `tf.TensorSpec`s.
    """

    steps: int | None
    spec: Batch

    @property
    def specs(self) -> list[Batch]:
        """The batches' specs, and then narrower ones that hold for batches like the first."""

        def narrowed(known: Callable[[int], bool]) -> Batch:
            def narrow(spec: Any, field: Any) -> Any:
                if not isinstance(spec, tf.TensorSpec):
                    return None if field is None else spec
                axes = [size if known(axis) else None for axis, size in enumerate(field.shape)]
                return tf.TensorSpec(spec.shape.merge_with(axes), spec.dtype)

            return tf.nest.map_structure(narrow, self.spec, self.sample())

        specs = map(narrowed, [lambda _: False, lambda axis: axis > 0, lambda _: True])
        return list({repr(spec): spec for spec in specs}.values())

    @property
    def fixed_shapes(self) -> bool:
        """Whether the batches differ in nothing but their number of rows."""
        return all(
            isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_fully_defined()
            for spec in tf.nest.flatten(self.spec)
        )

    @abstractmethod
    def sample(self) -> Batch:
        """Return a batch, without using it up."""

    @abstractmethod
    def spread(self, count: int) -> list[Batch]:
        """Return up to `count` batches from all over an epoch."""

    def expect(self, epochs: int, at_once: int) -> None:  # noqa: B027
        """Prepare for a run of so many epochs, which asks for at most `at_once` at a time."""

    def most_epochs(self, job: Job) -> int:
        """Tell how many epochs `run` can be asked for at once."""
        return 1

    @abstractmethod
    def run(self, job: Job, epochs: int = 1) -> Calls:
        """Run some epochs."""

    def replay(self, job: Job) -> Callable[[range], None]:
        """After a `run` of several epochs, return a function that runs some of them again."""
        raise NotImplementedError

    @abstractmethod
    def had_nan(self, step: int) -> bool:
        """Tell whether a batch of the latest `run` held NaN or an infinity."""

    @abstractmethod
    def skip(self, epochs: int) -> None:
        """Pass over some epochs."""

    def in_order(self) -> "Feed":
        """Return a feed of the same data that uses up none of this one's shuffles."""
        return self

    def restart(self) -> None:  # noqa: B027
        """Make the next epoch begin with the first batch."""
