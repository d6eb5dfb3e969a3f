"""Which rows `tfregress fit` holds out."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfregress.cli.new_rows import with_target
from tfregress.cli.training_files import TrainingFiles
from tfregress.errors import DataError, SettingError
from tfregress.rows.block import Block
from tfregress.rows.clusters import Clusters
from tfregress.rows.periods import first_in_order, period_starts
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splits import hold_out, hold_out_groups, period_numbers
from tfregress.tables import Column, Kind
from tfregress.tables.columns import days


class Split(NamedTuple):
    """The two sides of a hold-out, and what `run.json` says of how it was made."""

    train: Source
    held: Source
    method: dict[str, Any]


@dataclass(frozen=True)
class HoldOut:
    """The hold-out options.

    Attributes:
        by: A column whose latest dates, or else whole groups, are held out.
        random: Whether to draw at random even from a file in date order.
    """

    files: TrainingFiles = field(repr=False)
    fraction: float
    by: str | None = None
    random: bool = False

    def __post_init__(self) -> None:
        if self.by is None:
            return
        if self.random or not self.fraction:
            other = "--holdout-random" if self.random else "--holdout 0"
            raise SettingError(f"--holdout-by does not go with {other}.")
        if self.files.table.find(self.by) == self.files.target.name:
            raise SettingError(f"--holdout-by cannot name the target, {self.by!r}.")

    def groups(self, source: Source) -> np.ndarray | None:
        """Number this worker's rows by the groups of `by`, unless that holds dates."""
        if self.by is None or self.files.table.infer(self.by).kind == Kind.DATE:
            return None
        clusters = Clusters()
        met = self._read(
            source, Column(self.files.table.find(self.by), Kind.CATEGORY), clusters.add
        )
        table, _ = clusters.agree(source.runtime.team)
        return np.append(table, -1)[met]

    def split(self, source: Source, schema: Schema, seed: int, groups: np.ndarray | None) -> Split:
        """Hold out the latest rows, or `groups`, or clusters, or else rows at random."""
        name = None if self.by is None else self.files.table.find(self.by)
        if name is not None and groups is None:
            return self._latest(source, schema, name, *self._dates(source, schema, name))[0]
        if name is None and not self.random:
            if latest := self._latest_if_in_order(source, schema):
                return latest
            if (name := schema.cluster) is not None:
                groups = source.column(lambda block: np.asarray(block.group)[:, 0])
        draw = self.fraction, len(schema.labels), seed
        if groups is None:
            return Split(*hold_out(source, *draw), {"method": "random"})
        return Split(*hold_out_groups(source, groups, *draw), {"method": "groups", "column": name})

    def _latest_if_in_order(self, source: Source, schema: Schema) -> Split | None:
        for name in self._date_columns(schema):
            with contextlib.suppress(DataError):  # A column may be dropped for its bad cells.
                dates, column = self._dates(source, schema, name)
                if first_in_order(dates, [column]) is not None:
                    split, even = self._latest(source, schema, name, dates, column)
                    if even:
                        return split
        return None

    def _latest(
        self, source: Source, schema: Schema, name: str, dates: Source, column: int
    ) -> tuple[Split, bool]:
        """Hold out the latest period, and say whether it has about the asked share of the rows."""
        starts, even = period_starts(dates, column, np.array([1 - self.fraction, self.fraction]))
        held = period_numbers(dates, column, starts, len(schema.labels)) == 1
        method: dict[str, Any] = {"method": "latest", "column": name, "from": _iso_date(starts[0])}
        method["in_order"] = self.by is None
        return Split(source.where(~held), source.where(held), method), even

    def _date_columns(self, schema: Schema) -> list[str]:
        """List the model's date columns, and then those of the file that it leaves out."""
        names = [column.name for column in schema.columns if column.kind == Kind.DATE]
        used = {schema.target, *schema.input_names}
        for name in self.files.table.names:
            with contextlib.suppress(DataError):
                if name not in used and self.files.table.infer(name).kind == Kind.DATE:
                    names.append(name)
        return names

    def _dates(self, source: Source, schema: Schema, name: str) -> tuple[Source, int]:
        """Return rows that hold a date column, and its position among their numbers."""
        if name in schema.number_names:
            return source, schema.number_names.index(name)
        rows = replace(
            Block.of(self._read(source, Column(name, Kind.DATE), days)[:, None]),
            target=source.column(lambda block: block.target.copy()),
            weight=source.column(lambda block: block.weight.copy()),
        )
        return replace(Source.of_block(rows), runtime=source.runtime), 0

    def _read(
        self, source: Source, column: Column, encode: Callable[[pd.Series], np.ndarray]
    ) -> np.ndarray:
        """Read a column of the files again, as one number for each row of `source`."""
        team, target = source.runtime.team, self.files.target
        pieces = [np.empty(0, np.int8)]

        def read() -> tuple[()]:
            for frame in self.files.table.frames([column, target], (team.rank, team.size)):
                pieces.append(encode(with_target(frame, target.name)[0][column.name]))
            if sum(map(len, pieces)) != sum(source.sizes):
                raise DataError(f"{self.files.paths[0]} changed while it was being read.")
            return ()

        team.share(read)
        return np.concatenate(pieces)


def _iso_date(day: float) -> str | None:
    if not np.isfinite(day):
        return None
    return str(np.datetime64(round(day * 86400), "s")).removesuffix("T00:00:00")
