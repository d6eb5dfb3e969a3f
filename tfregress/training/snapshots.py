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

    def restore(self) -> None:
        write(self._variables, self._values)

    @property
    def is_finite(self) -> bool:
        """Whether the trainable ones were finite."""
        pairs = zip(self._variables, self._values, strict=True)
        return all(np.isfinite(value).all() for variable, value in pairs if variable.trainable)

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
