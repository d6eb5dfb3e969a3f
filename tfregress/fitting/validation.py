"""From an estimator's `folds`, and the `groups` of a fit, to the rows of each fold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfregress.errors import DataError, RowError, SettingError, as_data_errors
from tfregress.rows.clusters import Clusters
from tfregress.rows.folds import Folds
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source


@dataclass(frozen=True)
class Grouping:
    """What a fit knows of how its rows may be split.

    Attributes:
        numbers: The group of each of this worker's rows, or -1 for a row that is in none.
        X, groups: What a splitter is shown, if the user gave them for the rows of all workers.
    """

    numbers: np.ndarray | None = None
    X: Any = None
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, source: Source, X: Any, groups: Any) -> Self:
        """Take the arguments of `fit`, which hold the rows of all workers or of this one alone."""
        rows, own = source.place_in_team()
        X = X if getattr(X, "shape", [None])[0] == rows else None
        if groups is None:
            return cls(X=X)
        groups, clusters = np.asarray(groups), Clusters()
        if groups.shape not in ((rows,), (sum(source.sizes),)):
            raise DataError(f"There are {rows:,} rows, but groups has shape {groups.shape}.")
        whole = len(groups) == rows
        if (met := clusters.add(groups[own] if whole else groups)).min(initial=0) < 0:
            raise RowError(int(met.argmin()) + whole * own.start, "the group is missing.")
        table, _ = clusters.agree(source.runtime.team)
        return cls(table[met], X, groups if whole else None)

    def together(self, source: Source, schema: Schema) -> np.ndarray | None:
        """Number the groups that a split keeps whole. By default, the first way's clusters."""
        if self.numbers is None and schema.cluster is not None:
            return source.column(lambda block: np.asarray(block.group)[:, 0])
        return self.numbers

    def folds(self, asked: Any, source: Source, schema: Schema, seed: int) -> Folds:
        """Draw `asked` folds, or take them from a splitter or from (train, test) positions."""
        numbers = self.together(source, schema)
        if isinstance(asked, int):
            return Folds.draw(source, schema, asked, seed, numbers)
        if not hasattr(asked, "split"):
            return Folds.of_splits(lambda: asked, source)

        team, groups = source.runtime.team, self.groups
        target = np.concatenate(team.all_gather(source.column(lambda block: block.target)))
        if numbers is not None and (self.numbers is not None or _takes_groups(asked)):
            shared = np.concatenate(team.all_gather(numbers))
            groups = shared if groups is None else groups
        X = np.empty((len(target), 0)) if self.X is None else self.X

        def splits() -> list[tuple[np.ndarray, ...]]:
            with as_data_errors(f"folds={asked!r}"):
                return list(asked.split(X, target, groups))

        return Folds.of_splits(splits, source)


def refuse_positions(folds: Any, groups: Any) -> None:
    """Workers read a Dataset in turns, so none knows the positions of its rows in the whole."""
    if groups is not None or not isinstance(folds, int):
        raise SettingError(
            "A Dataset on several workers takes no groups and no splitter. "
            "Give a number of folds, and name the groups' column with cluster."
        )


def _takes_groups(splitter: Any) -> bool:
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is None or bool(routing().consumes("split", ["groups"]))
