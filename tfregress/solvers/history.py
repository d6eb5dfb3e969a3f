"""The losses that a solver or the training loop records on its way, and why it stopped."""

import enum
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class StopReason(enum.StrEnum):
    CONVERGED = "converged"
    EPOCHS = "ran all epochs"
    EARLY_STOP = "stopped early"
    INTERRUPTED = "was interrupted"
    DIVERGED = "diverged"
    ITERATION_LIMIT = "did not converge: reached the iteration limit"
    STALLED = "did not converge: no step lowers the objective"
    WORSE = "did not converge: the loss ended above its start, so lower the learning rate"

    @property
    def failed(self) -> bool:
        return self in (StopReason.ITERATION_LIMIT, StopReason.STALLED, StopReason.WORSE)


class History:
    """Values by step. Several calls may give the columns of one step, and the last word counts."""

    def __init__(self) -> None:
        self._columns: dict[str, list[tuple[ArrayLike, ArrayLike]]] = {}

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """Undo `to_frame`."""
        history = cls()
        columns = {str(name): column.to_numpy() for name, column in table.items()}
        history.record(columns.pop("step"), **columns)
        return history

    def __bool__(self) -> bool:
        return bool(self._columns)

    def record(self, step: ArrayLike, /, **values: ArrayLike) -> None:
        """Add the values at one step, or at an array of steps."""
        for name, value in values.items():
            self._columns.setdefault(name, []).append((step, value))

    def to_frame(self) -> pd.DataFrame:
        recorded = {
            name: [np.hstack(part) for part in zip(*records, strict=True)]
            for name, records in self._columns.items()
        }
        steps = np.sort(np.hstack([steps for steps, _ in recorded.values()]), kind="stable")
        steps = steps[np.append(True, steps[1:] != steps[:-1])]
        columns = {"step": steps}
        for name, (own_steps, values) in recorded.items():
            if np.array_equal(own_steps, steps):
                columns[name] = values
            else:
                columns[name] = np.full(len(steps), np.nan)
                columns[name][np.searchsorted(steps, own_steps)] = values
        return pd.DataFrame(columns, copy=False)


def thin(history: pd.DataFrame, rows: int = 1000) -> pd.DataFrame:
    """Keep about `rows` evenly spaced values of each column, with its first few and its last."""
    kept = np.zeros(len(history), bool)
    for name in history:
        filled = np.flatnonzero(history[name].notna())
        stride = max(1, round(len(filled) / rows))
        kept[np.r_[filled[::stride], filled[:10], filled[-1:]]] = True
    return history[kept]


def write_history(history: pd.DataFrame, folder: Path) -> None:
    thin(history).to_csv(folder / "history.csv", index=False, lineterminator="\n")
