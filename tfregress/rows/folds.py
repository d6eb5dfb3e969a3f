"""The folds of a cross-validation, whether they are drawn here or by a scikit-learn splitter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.errors import SettingError
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splits import fold_numbers, group_folds
from tfregress.tables.columns import Kind


@dataclass(frozen=True)
class Folds:
    """Which of this worker's rows each fold trains on and is scored on, for `Source.where`.

    Attributes:
        numbers: Each row's fold, or -1 for a row that is never held out. It is `None` unless no
            row is held out twice and each fold trains on all the rows that it does not hold out.
        sides: Otherwise, how often each row is on each side, `[folds, 2, rows]`.
    """

    count: int
    numbers: np.ndarray | None = None
    sides: np.ndarray | None = None

    @classmethod
    def draw(
        cls, source: Source, schema: Schema, count: int, seed: int, groups: np.ndarray | None = None
    ) -> Self:
        """Deal whole groups, or else periods if the rows are in date order, or else rows."""
        classes = len(schema.labels)
        if groups is not None:
            return cls(count, group_folds(source, groups, count, classes, seed))
        kinds = [column.kind for column in schema.columns if column.kind != Kind.CATEGORY]
        dates = [position for position, kind in enumerate(kinds) if kind == Kind.DATE]
        return cls(count, fold_numbers(source, count, classes, seed, dates))

    @classmethod
    def of_splits(
        cls, splits: Callable[[], Iterable[tuple[np.ndarray, ...]]], source: Source
    ) -> Self:
        """Take pairs of positions among all workers' rows. The chief draws them for all."""
        team, (rows, own) = source.runtime.team, source.place_in_team()

        def times(positions: np.ndarray) -> np.ndarray:
            try:
                counts = np.bincount(np.arange(rows)[positions], minlength=rows)
            except IndexError as error:
                raise SettingError(f"folds must give positions of rows: {error}.") from error
            return counts.astype(np.min_scalar_type(counts.max()))

        def tabulate() -> Arrays:
            return (np.array([[times(train), times(held)] for train, held in splits()]),)

        (sides,), *_ = team.share(tuple if team.rank else tabulate)
        if not len(sides):
            raise SettingError("folds gave no split.")
        if (sides.sum(axis=1) != 1).any() or sides[:, 1].sum(axis=0).max() > 1:
            return cls(len(sides), sides=sides[..., own])
        held = sides[:, 1, own]
        return cls(len(sides), np.where(held.any(axis=0), held.argmax(axis=0), -1))

    def __len__(self) -> int:
        return self.count

    def train(self, fold: int) -> np.ndarray:
        return np.asarray(self.numbers != fold) if self.sides is None else self.sides[fold, 0]

    def held(self, fold: int) -> np.ndarray:
        return np.asarray(self.numbers == fold) if self.sides is None else self.sides[fold, 1]
