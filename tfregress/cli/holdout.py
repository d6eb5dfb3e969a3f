"""Which rows `tfregress fit` holds out."""

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfregress.cli.training_files import TrainingFiles, with_target
from tfregress.errors import DataError, SettingError
from tfregress.rows.block import Block
from tfregress.rows.copies import scramble
from tfregress.rows.periods import first_in_order, period_starts
from tfregress.rows.source import Source
from tfregress.rows.splits import hold_out, period_numbers
from tfregress.tables import Column, Kind
from tfregress.tables.columns import days
from tfregress.tables.schema import Schema


class Split(NamedTuple):
    """The two sides of a hold-out, and what `run.json` says of how it was made."""

    train: Source
    held: Source
    method: dict[str, Any]


@dataclass(frozen=True)
class HoldOut:
    """What the user asked for.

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

    def split(self, source: Source, schema: Schema, seed: int) -> Split:
        if self.by is not None:
            return self._by_column(source, schema, self.files.table.find(self.by), seed)
        if not self.random and (latest := self._latest_if_in_order(source, schema)):
            return latest
        sides = hold_out(source, self.fraction, len(schema.labels), seed)
        return Split(*sides, {"method": "random"})

    def _by_column(self, source: Source, schema: Schema, name: str, seed: int) -> Split:
        if self.files.table.infer(name).kind == Kind.DATE:
            split, _ = self._latest(source, schema, name, *self._dates(source, schema, name))
            return split
        # In the order of a seeded hash of their names, the last groups are a random draw.
        keys = self._beside(source, Column(name, Kind.CATEGORY), seed)
        starts, _ = period_starts(keys, 0, self._shares)
        held = period_numbers(keys, 0, starts, len(schema.labels)) == 1
        return Split(source.where(~held), source.where(held), {"method": "groups", "column": name})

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
        starts, even = period_starts(dates, column, self._shares)
        held = period_numbers(dates, column, starts, len(schema.labels)) == 1
        method: dict[str, Any] = {"method": "latest", "column": name, "from": _iso_date(starts[0])}
        method["in_order"] = self.by is None
        return Split(source.where(~held), source.where(held), method), even

    @property
    def _shares(self) -> np.ndarray:
        return np.array([1 - self.fraction, self.fraction])

    def _date_columns(self, schema: Schema) -> list[str]:
        """List the model's date columns, and then those of the file that it leaves out."""
        names = [column.name for column in schema.columns if column.kind == Kind.DATE]
        used = {schema.target, *schema.names}
        for name in self.files.table.names:
            with contextlib.suppress(DataError):
                if name not in used and self.files.table.infer(name).kind == Kind.DATE:
                    names.append(name)
        return names

    def _dates(self, source: Source, schema: Schema, name: str) -> tuple[Source, int]:
        """Return rows that hold a date column, and its position among their numbers."""
        if name in schema.number_names:
            return source, schema.number_names.index(name)
        return self._beside(source, Column(name, Kind.DATE)), 0

    def _beside(self, source: Source, column: Column, seed: int = 0) -> Source:
        """Read a column of the files as the only feature of the rows of `source`."""
        team, target = source.runtime.team, self.files.target
        pieces = [np.empty(0)]

        def read() -> tuple[()]:
            for frame in self.files.table.frames([column, target], (team.rank, team.size)):
                cells = with_target(frame, target.name)[0][column.name]
                pieces.append(days(cells) if column.kind == Kind.DATE else _keys(cells, seed))
            if sum(map(len, pieces)) != sum(source.sizes):
                raise DataError(f"{self.files.paths[0]} changed while it was being read.")
            return ()

        team.share(read)
        rows = Block.of(np.concatenate(pieces)[:, None])
        if known := source.gather(lambda block: (block.target.copy(), block.weight.copy())):
            targets, weights = map(np.concatenate, zip(*known, strict=True))
            rows = replace(rows, target=targets, weight=weights)
        return replace(Source.of_block(rows), runtime=source.runtime)


def _keys(cells: pd.Series, seed: int) -> np.ndarray:
    """Hash each value to a number. A missing one is in no group."""
    hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy()
    keys = scramble(hashes ^ np.random.default_rng(seed).integers(2**64, dtype=np.uint64)) >> 11
    return np.where(cells.isna(), np.nan, keys)


def _iso_date(day: float) -> str | None:
    if not np.isfinite(day):
        return None
    return str(np.datetime64(round(day * 86400), "s")).removesuffix("T00:00:00")
