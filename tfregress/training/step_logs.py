"""What a step reports: one row of numbers, so that a compiled call can return thousands."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import tensorflow as tf

Logs: TypeAlias = dict[str, Any]


class Names(NamedTuple):
    """A row holds the batch's size, then the values of these names, then any tracked weights.

    Attributes:
        of_batch: Values for the batch alone, which the loop averages.
        so_far: Keras's logs, which cover the epoch up to this batch.
    """

    of_batch: tuple[str, ...] = ()
    so_far: tuple[str, ...] = ()


def as_row(rows: tf.Tensor, of_batch: Logs, so_far: Logs) -> tuple[Names, tf.Tensor]:
    of_batch, so_far = as_scalars(of_batch), as_scalars(so_far)
    row = tf.stack([tf.cast(rows, tf.float64), *of_batch.values(), *so_far.values()])
    return Names(tuple(of_batch), tuple(so_far)), row


def as_scalars(logs: Mapping[str, Any] | None) -> Logs:
    """Flatten a dict of tensors and dicts. A tensor with axes is reported by its mean."""
    scalars = {}
    for name, value in (logs or {}).items():
        if isinstance(value, Mapping):
            scalars.update(as_scalars(value))
        else:
            value = tf.cast(value, tf.float64)
            scalars[name] = value if value.shape.rank == 0 else tf.reduce_mean(value)
    return scalars


def as_numbers(logs: Mapping[str, Any]) -> dict[str, float]:
    """Do what `as_scalars` does outside a graph, and leave out what is not a number."""
    numbers = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            numbers.update(as_numbers(value))
        else:
            with contextlib.suppress(TypeError, ValueError):
                numbers[name] = float(np.asarray(value, np.float64).mean())
    return numbers


@dataclass(frozen=True)
class Records:
    """The rows of some steps."""

    names: Names
    table: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return replace(parts[0], table=np.concatenate([part.table for part in parts]))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> np.ndarray:
        return self.table[:, 0]

    @property
    def of_batch(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names.of_batch, self.table.T[1:], strict=False))

    @property
    def so_far(self) -> dict[str, float]:
        """The logs of the last step."""
        values = self.table[-1, 1 + len(self.names.of_batch) :].tolist()
        return dict(zip(self.names.so_far, values, strict=False))

    @property
    def weights(self) -> np.ndarray:
        return self.table[:, 1 + sum(map(len, self.names)) :]

    @property
    def losses(self) -> np.ndarray:
        """Each step's loss. Steps that report none have 0, or NaN once anything else is NaN."""
        names = [*self.names.of_batch, *self.names.so_far]
        if "loss" in names:
            return self.table[:, 1 + names.index("loss")]
        return np.where(np.isfinite(self.table).all(axis=1), 0, np.nan)

    def means(self, values: np.ndarray, epochs: int = 1) -> np.ndarray:
        """Average over each epoch's batches, counting each by its size, as Keras does."""
        rows = self.rows.reshape(epochs, -1)
        with np.errstate(invalid="ignore", over="ignore"):
            return (rows * values.reshape(epochs, -1)).sum(axis=1) / rows.sum(axis=1)
