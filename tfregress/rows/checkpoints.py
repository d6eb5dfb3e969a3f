"""Saving the state of a run, so that a broken one can go on.

A run is a fixed sequence of steps, each of which may hold steps of its own. A checkpoint has the
results of the finished steps, and the latest state of each loop that is under way. A resumed run
replays those results, and so arrives at the step that was broken.
"""

import hashlib
import json
import time
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfregress.errors import RunFolderError, TFRegressWarning
from tfregress.process.drafts import draft_in, write_whole
from tfregress.process.forks import cached_property
from tfregress.rows.runtime import Arrays, Journal, Team, unpack


class Checkpoints(Journal):
    """Writes one file every few seconds and at Ctrl-C. Of several workers, the chief does.

    Leaving the `with` block without an error removes the file. Use it from one thread.

    Args:
        folder: Holds a file for each unfinished run.
        identify: Returns a description of the data and one of the settings, which are hashed into
            the file's name through `json.dumps` and `repr`. It is called only when needed.
    """

    records = True

    def __init__(
        self,
        folder: Path,
        identify: Callable[[], tuple[Any, Any]] = lambda: ("", ""),
        team: Team | None = None,
        seconds: float = 10.0,
    ) -> None:
        self._folder = folder
        self._identify = identify
        self._seconds = seconds
        self._team = Team() if team is None else team
        self._is_chief = self._team.rank == 0
        self._run = self._current = _Step()
        self._saved_at = time.monotonic()
        self._warned = False

    def resume(self) -> bool:
        """Load this run's checkpoint, and tell whether there was one."""
        saved = self._team.share(lambda: self._read() if self._is_chief else ())[0]
        if saved:
            self._run = self._current = _Step.from_arrays(saved)
        return bool(saved)

    def remember(self, compute: Callable[[], Arrays]) -> Arrays:
        step = self._current
        if step.replayed < len(step.results):
            recorded = step.results[step.replayed]
            step.replayed += 1
            return self._within(_Step(), compute) if recorded is None else _copy(recorded)
        if step.unfinished is None:
            step.unfinished = _Step()
        try:
            result = self._within(step.unfinished, compute)
        except Exception:
            step.finish(None)  # The caller may carry on, and then a resumed run must fail here too.
            raise
        step.finish(_copy(result))
        if self._is_due(self._saved_at):
            self._save()
        return result

    def keep(self, state: Callable[[], Arrays]) -> None:
        step = self._current
        if self._is_due(step.kept_at):
            step.restart_from(_copy(state()) if self._is_chief else ())
            self._save()
            step.kept_at = time.monotonic()

    def kept(self) -> Arrays:
        return _copy(self._current.state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt and not self._run.is_empty:
            self._save()
        elif kind is None and self._is_chief and self._folder.exists():
            with suppress(OSError):
                with draft_in(self._folder, self._file.stem):  # Removes a leftover draft too.
                    self._file.unlink(missing_ok=True)
                self._folder.rmdir()

    def _within(self, step: "_Step", compute: Callable[[], Arrays]) -> Arrays:
        outer = self._current
        self._current = step
        try:
            return compute()
        finally:
            self._current = outer

    def _is_due(self, last: float) -> bool:
        return time.monotonic() - last >= self._seconds

    @cached_property
    def _file(self) -> Path:
        data, settings = map(_digest, self._identify())
        return self._folder / f"checkpoint-{data}-{settings}.npz"

    def _save(self) -> None:
        if not self._is_chief:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            arrays = self._run.to_arrays()
            tag = self._file.stem
            write_whole(self._file, lambda file: np.savez(file, *arrays, allow_pickle=False), tag)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"Cannot write a checkpoint in {self._folder}: {error.strerror or error}. "
                    "The fit goes on without it.",
                    TFRegressWarning,
                    stacklevel=2,
                )
        self._saved_at = time.monotonic()

    def _read(self) -> Arrays:
        """Read this run's checkpoint. A damaged one counts as none."""
        others = [path.name for path in self._folder.glob("checkpoint-*-*.npz")]
        if others and self._file.name not in others:
            same_data = self._file.name.rpartition("-")[0]
            cause = "settings" if any(name.startswith(same_data) for name in others) else "data"
            raise RunFolderError(
                f"The checkpoint in {self._folder} was made with other {cause}. "
                "Restore them, or start again without resuming."
            )
        try:
            return unpack(self._file.read_bytes())
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            return ()


@dataclass
class _Step:
    """A step that is under way.

    Attributes:
        state: What its loop last kept.
        results: Those of the inner steps that have ended since. One that failed has `None`.
        unfinished: The inner step after those.
        replayed: How many of `results` this process has passed.
    """

    state: Arrays = ()
    results: list[Arrays | None] = field(default_factory=list)
    unfinished: "_Step | None" = None
    replayed: int = 0
    kept_at: float = field(default_factory=time.monotonic)

    @property
    def is_empty(self) -> bool:
        if self.state or self.results:
            return False
        return self.unfinished is None or self.unfinished.is_empty

    def finish(self, result: Arrays | None) -> None:
        self.results.append(result)
        self.unfinished = None
        self.replayed += 1

    def restart_from(self, state: Arrays) -> None:
        self.state = state
        self.results = self.results[self.replayed :]
        self.replayed = 0

    def to_arrays(self) -> Arrays:
        """List the lengths of the state and the results, their arrays, and then the inner step."""
        records = [self.state, *self.results]
        lengths = np.array([-1 if record is None else len(record) for record in records])
        inner = self.unfinished.to_arrays() if self.unfinished else ()
        arrays = [array for record in records if record is not None for array in record]
        return lengths, *arrays, *inner

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "_Step":
        state_length, *lengths = arrays[0]
        rest = iter(arrays[1:])
        state = tuple(islice(rest, state_length))
        results = [None if length < 0 else tuple(islice(rest, length)) for length in lengths]
        inner = tuple(rest)
        return cls(state, results, cls.from_arrays(inner) if inner else None)


def _copy(arrays: Arrays) -> Arrays:
    """Copy a state, since solvers change their arrays in place."""
    return tuple(np.array(array)[()] for array in arrays)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:16]
