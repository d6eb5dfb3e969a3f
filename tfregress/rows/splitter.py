"""Which rows go together, and which are held out: for a hold-out and for the folds alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tfregress.errors import DataError, RowError, SettingError, as_data_errors
from tfregress.rows import splits
from tfregress.rows.clusters import Clusters
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splits import Dates
from tfregress.tables.columns import Kind


class Split(NamedTuple):
    """The two sides of a hold-out, and what `run.json` says of how it was made."""

    train: Source
    held: Source
    method: dict[str, Any]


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

    def __len__(self) -> int:
        return self.count

    def train(self, fold: int) -> np.ndarray:
        return np.asarray(self.numbers != fold) if self.sides is None else self.sides[fold, 0]

    def held(self, fold: int) -> np.ndarray:
        return np.asarray(self.numbers == fold) if self.sides is None else self.sides[fold, 1]


@dataclass(frozen=True)
class Splitter:
    """Splits the rows of a fit, or any of them that `Source.where` has kept.

    Groups that the user gave always stay whole. Without them a split goes by the schema's clusters,
    or by dates that are in order, or else at random, with the copies of a row on one side.

    Attributes:
        groups: The group of each of this worker's rows, or -1 for a row that is in none.
        column: The column that named those groups, if one did.
        X, labels: What a scikit-learn splitter is shown as `X` and `groups`, if the user gave
            them for the rows of all workers.
    """

    groups: np.ndarray | None = None
    column: str | None = None
    X: Any = None
    labels: np.ndarray | None = None

    @classmethod
    def of(cls, source: Source, X: Any, groups: Any) -> Self:
        """Take the arguments of `fit`, which hold the rows of all workers or of this one alone."""
        rows, own = source.place_in_team()
        if getattr(X, "shape", [None])[0] != rows:
            X = None
        if groups is None:
            return cls(X=X)
        if isinstance(groups, str):
            raise DataError(f"groups takes a label for each row, such as X[{groups!r}].")
        labels = np.asarray(groups)
        if labels.shape not in ((rows,), (sum(source.sizes),)):
            raise DataError(f"There are {rows:,} rows, but groups has shape {labels.shape}.")
        is_whole = len(labels) == rows
        clusters = Clusters()
        met = clusters.add(labels[own] if is_whole else labels)
        if met.min(initial=0) < 0:
            first = own.start if is_whole else 0
            raise RowError(first + int(met.argmin()), "the group is missing.")
        table, _ = clusters.agree(source)
        return cls(table[met], X=X, labels=labels if is_whole else None)

    def hold_out(
        self,
        source: Source,
        schema: Schema,
        fraction: float,
        seed: int,
        dates: Iterable[Dates] = (),
    ) -> Split:
        """Hold out the user's groups, or else the latest rows, or clusters, or rows at random.

        Args:
            dates: The columns that may tell the latest rows, such as `dates_of` the model. One
                does if it is in order, and can be cut near the fraction.
        """
        if self.groups is None:
            for column in dates:
                if column.are_in_order():
                    starts, is_even = column.cut(np.array([1 - fraction, fraction]))
                    if is_even:
                        return _latest(source, schema, column, starts, in_order=True)
        groups = self.together(source, schema)
        if groups is None:
            return self.hold_out_at_random(source, schema, fraction, seed)
        train, held = splits.hold_out_groups(source, groups, fraction, len(schema.labels), seed)
        name = schema.cluster if self.groups is None else self.column
        return Split(train, held, {"method": "groups", "column": name})

    @staticmethod
    def hold_out_at_random(source: Source, schema: Schema, fraction: float, seed: int) -> Split:
        """Hold out rows at random, whatever their dates and clusters."""
        train, held = splits.hold_out(source, fraction, len(schema.labels), seed)
        return Split(train, held, {"method": "random"})

    @staticmethod
    def hold_out_latest(source: Source, schema: Schema, fraction: float, dates: Dates) -> Split:
        """Hold out the latest rows, whatever their order, and however few or many they are."""
        starts, _ = dates.cut(np.array([1 - fraction, fraction]))
        return _latest(source, schema, dates, starts, in_order=False)

    def folds(self, asked: Any, source: Source, schema: Schema, seed: int) -> Folds:
        """Draw `asked` folds, or take them from a splitter or from (train, test) positions."""
        if isinstance(asked, int):
            return Folds(asked, self._fold_numbers(source, schema, asked, seed))
        if hasattr(asked, "split"):
            return self._folds_of_splitter(source, schema, asked)
        return _folds_at(source, lambda: asked)

    def together(self, source: Source, schema: Schema) -> np.ndarray | None:
        """Number the groups that a split keeps whole. By default, the first way's clusters."""
        if self.groups is None and schema.cluster is not None:
            return source.column(lambda block: np.asarray(block.group)[:, 0])
        return self.groups

    def marked(self, source: Source) -> Source:
        """Put the user's groups in the rows, where clusters are, so that a sample has them too."""
        return source if self.groups is None else source.grouped(self.groups)

    def _fold_numbers(self, source: Source, schema: Schema, count: int, seed: int) -> np.ndarray:
        """Deal groups or clusters, or else periods if the rows are in date order, or else rows."""
        classes = len(schema.labels)
        groups = self.together(source, schema)
        if groups is not None:
            return splits.group_folds(source, groups, count, classes, seed)
        in_order = next(filter(Dates.are_in_order, dates_of(source, schema)), None)
        if in_order is not None:
            starts, is_even = in_order.cut(np.full(count, 1 / count))
            if is_even:
                return in_order.periods(starts, classes)
        return splits.fold_numbers(source, count, classes, seed)

    def _folds_of_splitter(self, source: Source, schema: Schema, splitter: Any) -> Folds:
        """Show a scikit-learn splitter the rows of all workers, and clusters if it takes them."""
        target = source.join(source.column(lambda block: block.target))
        X = np.empty((len(target), 0)) if self.X is None else self.X
        labels = self.labels
        groups = self.together(source, schema)
        if groups is not None and (self.groups is not None or _takes_groups(splitter)):
            numbers = source.join(groups)  # Even a worker that has the labels must take part.
            if labels is None:
                labels = numbers

        def positions() -> list[tuple[np.ndarray, ...]]:
            with as_data_errors(f"folds={splitter!r}"):
                return list(splitter.split(X, target, labels))

        return _folds_at(source, positions)


def dates_of(source: Source, schema: Schema) -> list[Dates]:
    """List the model's own date columns."""
    names = [column.name for column in schema.columns if column.kind == Kind.DATE]
    return [Dates(name, source, schema.number_names.index(name)) for name in names]


def refuse_positions(folds: Any, groups: Any) -> None:
    """Workers read a Dataset in turns, so none knows the positions of its rows in the whole."""
    if groups is not None or not isinstance(folds, int):
        raise SettingError(
            "A Dataset on several workers takes no groups and no splitter. "
            "Give a number of folds, and name the groups' column with cluster."
        )


def _latest(
    source: Source, schema: Schema, dates: Dates, starts: np.ndarray, in_order: bool
) -> Split:
    train, held = splits.sides(source, dates.periods(starts, len(schema.labels)))
    first = _iso_date(starts[0])
    return Split(
        train, held, {"method": "latest", "column": dates.name, "from": first, "in_order": in_order}
    )


def _iso_date(day: float) -> str | None:
    if not np.isfinite(day):
        return None
    return str(np.datetime64(round(day * 86400), "s")).removesuffix("T00:00:00")


def _takes_groups(splitter: Any) -> bool:
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is None or bool(routing().consumes("split", ["groups"]))


def _folds_at(source: Source, pairs: Callable[[], Iterable[tuple[np.ndarray, ...]]]) -> Folds:
    """Take pairs of positions among all workers' rows. They may be random, so are drawn once."""
    rows, own = source.place_in_team()

    def times(positions: np.ndarray) -> np.ndarray:
        try:
            counts = np.bincount(np.arange(rows)[positions], minlength=rows)
        except IndexError as error:
            raise SettingError(f"folds must give positions of rows: {error}.") from error
        return counts.astype(np.min_scalar_type(counts.max()))

    def tabulate() -> Arrays:
        return (np.array([[times(train), times(held)] for train, held in pairs()]),)

    (sides,) = source.once(tabulate)
    if not len(sides):
        raise SettingError("folds gave no split.")
    if (sides.sum(axis=1) != 1).any() or sides[:, 1].sum(axis=0).max() > 1:
        return Folds(len(sides), sides=sides[..., own])
    held = sides[:, 1, own]
    return Folds(len(sides), np.where(held.any(axis=0), held.argmax(axis=0), -1))
