"""Copying variables' values, and putting them back."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np


def read(variables: Sequence[Any]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def write(variables: Sequence[Any], values: Iterable[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


class Snapshot:
    """The values that some variables had when it was made."""

    def __init__(self, variables: Sequence[Any]) -> None:
        self._variables, self._values = variables, read(variables)

    def restore(self, only: Sequence[Any] | None = None) -> None:
        chosen = set(map(id, self._variables if only is None else only))
        for variable, value in zip(self._variables, self._values, strict=True):
            if id(variable) in chosen:
                variable.assign(value)

    @property
    def not_finite(self) -> int:
        """How many trainable numbers were NaN or infinite."""
        pairs = zip(self._variables, self._values, strict=True)
        return sum(int((~np.isfinite(value)).sum()) for own, value in pairs if own.trainable)

    def still_holds(self, among: Sequence[Any]) -> bool:
        """Tell whether some of its variables still have those values."""
        values = dict(zip(map(id, self._variables), self._values, strict=True))
        return all(np.array_equal(own.numpy(), values.get(id(own), ())) for own in among)


@contextlib.contextmanager
def preserved(variables: Sequence[Any]) -> Iterator[None]:
    """Undo what the block does to some variables."""
    before = Snapshot(variables)
    try:
        yield
    finally:
        before.restore()
