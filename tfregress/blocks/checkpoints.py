"""Resuming a run by replaying it.

A run is a fixed sequence of costly steps: folds, and spans of gradient descent. Saving their
results is enough to bring any solver back to the very state that it was in.
"""

import base64
import contextlib
import shutil
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
import tensorflow as tf

from tfregress.blocks.runtime import Arrays, Journal, Team, pack, unpack
from tfregress.errors import RunFolderError


class Checkpoints(Journal):
    """Saves the new results every few seconds. Of several workers, the chief does.

    Leaving the `with` block without an error removes the checkpoint.

    Args:
        parent: Holds a folder for each unfinished run.
        identify: Returns digests of the data and of the settings. It is called only when needed.
    """

    def __init__(
        self, parent: Path, identify: Callable[[], tuple[str, str]], team: Team, seconds: float
    ) -> None:
        self._parent, self._identify, self._team, self._seconds = parent, identify, team, seconds
        self._replay: deque[bytes] = deque()
        self._unsaved = _Results()
        self._saved, self._saved_at = 0, time.monotonic()

    def resume(self) -> int:
        """Load this run's checkpoint, and return how many steps it holds."""
        results = self._team.share(lambda: self._load() if self._team.rank == 0 else ())[0]
        self._replay.extend(result.tobytes() for result in results)
        self._saved = len(results)
        return self._saved

    def remember(self, compute: Callable[[], Arrays]) -> Arrays:
        if self._replay:
            return unpack(self._replay.popleft())
        result = compute()
        if self._team.rank == 0:
            self._unsaved.packed.append(np.frombuffer(pack(result), np.uint8))
            if time.monotonic() - self._saved_at >= self._seconds or self._unsaved.is_large:
                self._save()
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt and self._unsaved.packed:
            self._save()
        elif kind is None and self._team.rank == 0 and self._parent.exists():
            shutil.rmtree(self._folder, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._parent.rmdir()

    @property
    def _folder(self) -> Path:
        return self._parent / "-".join(digest[:16] for digest in self._identify())

    def _save(self) -> None:
        """Each part is named for its first step. TensorFlow writes a part's index last."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tf.train.Checkpoint(results=self._unsaved).write(self._folder / f"from-{self._saved}")
        except (OSError, tf.errors.OpError) as error:
            raise RunFolderError(f"Cannot write a checkpoint in {self._parent}: {error}") from error
        self._saved, self._saved_at = self._saved + len(self._unsaved.packed), time.monotonic()
        self._unsaved = _Results()

    def _load(self) -> Arrays:
        folder, others = self._folder, [path.name for path in self._parent.glob("*-*")]
        if others and not folder.exists():
            same_data = any(name.startswith(folder.name[:16]) for name in others)
            raise RunFolderError(
                f"The checkpoint in {self._parent} was made with other "
                f"{'settings' if same_data else 'data'}. Restore them, or run without --resume."
            )
        results: list[np.ndarray] = []
        while (folder / f"from-{len(results)}.index").exists():
            part = _Results()
            try:
                tf.train.Checkpoint(results=part).read(
                    folder / f"from-{len(results)}"
                ).assert_consumed()
            except (AssertionError, tf.errors.OpError):
                break  # A damaged part is computed again.
            results += part.packed
        return tuple(results)


class _Results(tf.train.experimental.PythonState):
    """Plain Python state: a variable made in a strategy's scope would involve every worker."""

    def __init__(self) -> None:
        self.packed: list[np.ndarray] = []

    @property
    def is_large(self) -> bool:
        return sum(map(len, self.packed)) > 2**25

    def serialize(self) -> str:
        return base64.b64encode(pack(tuple(self.packed))).decode()

    def deserialize(self, string_value: str) -> None:
        self.packed = list(unpack(base64.b64decode(string_value)))
