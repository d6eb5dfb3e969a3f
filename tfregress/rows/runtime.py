"""What a fit runs with: its workers, its checkpoints, its progress bar and its GPU.

Each class here is the case of having none. `training/cluster.py`, `checkpoints.py`,
`reports/progress.py` and `accelerator/` hold the subclasses.
"""

import contextvars
import io
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

Result = TypeVar("Result")

#: What a fold computes. It is a flat tuple of arrays so that it can be sent and saved.
Arrays: TypeAlias = tuple[Any, ...]


def pack(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, allow_pickle=False)
    return buffer.getvalue()


def unpack(packed: bytes) -> Arrays:
    with np.load(io.BytesIO(packed)) as arrays:
        return tuple(array[()] for array in arrays.values())


def in_background(compute: Callable[[], Result]) -> Future[Result]:
    """Run in a daemon thread. An executor's thread would keep a failed process alive."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(compute())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future


class Team:
    """The workers that share the rows."""

    rank = 0
    size = 1

    def share(self, compute: Callable[[], Arrays]) -> list[Arrays]:
        """Compute on every worker, and give each all the results, in rank order."""
        return [compute()]

    def all_gather(self, value: Any) -> list[Any]:
        """Give each worker every worker's array or number, in rank order."""
        return [shared for (shared,) in self.share(lambda: (value,))]

    def watch(self, compute: Callable[[], Result]) -> Result:
        """Keep up the heartbeat during a computation with its own all-reduces and no `share`."""
        return compute()


class Journal:
    """Records the results of costly steps, so that a resumed run can replay them.

    The steps must come in the same order however the rows are stored, cut or sampled.
    """

    #: Whether anything is kept, and so whether a costly summary of a result is worth making.
    records = False

    def remember(self, compute: Callable[[], Arrays]) -> Arrays:
        """Compute a result, or replay it. It replaces all that was recorded while it ran."""
        return compute()

    def keep(self, state: Callable[[], Arrays]) -> None:
        """Offer the state of a loop that runs inside `remember`. Only the latest is kept."""

    def kept(self) -> Arrays:
        """Return the state that this loop last kept in a broken run, or `()`."""
        return ()


class Progress:
    """Receives the progress of a fit."""

    def rows_done(self, rows: int) -> None:
        """Some more rows were read or folded."""

    def pass_done(self) -> None:
        """A fold has seen all rows."""

    def steps_done(self, step: int, total: int | None, loss: float) -> None:
        """Gradient descent has reached a step."""


class Accelerator:
    """A device that holds a copy of the rows' numbers. This is the plain case of none.

    Args:
        warning: Why the fit does not use a device that was asked for.
    """

    def __init__(self, warning: str = "") -> None:
        self.warning = warning

    def __bool__(self) -> bool:
        return False

    def report(self) -> tuple[list[str], list[str]]:
        """Return the warnings and the notices that say where the fit ran."""
        warnings = [self.warning] if self.warning else []
        return warnings, []

    def moments(self, rows: Any) -> Any:
        """Return the `Moments` of a source's numbers, or `None` if the host must find them."""
        return None

    def hold(self, design: Any) -> Any:
        """Return the design, with the device's `Passes` if the device takes its matrix."""
        return design


@dataclass(frozen=True)
class Runtime:
    team: Team = field(default_factory=Team)
    journal: Journal = field(default_factory=Journal)
    progress: Progress = field(default_factory=Progress)
