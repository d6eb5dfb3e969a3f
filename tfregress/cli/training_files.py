"""What `tfregress fit` makes of its files: the target, the features, the task and the rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tfregress.blocks.block import Block
from tfregress.blocks.cache import Cache
from tfregress.blocks.ingest import Chunk, ingest, is_identifier
from tfregress.blocks.runtime import Arrays, Runtime
from tfregress.blocks.source import Source
from tfregress.errors import DataError, SettingError, listing
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.columns import MAX_CLASSES
from tfregress.tables.schema import Schema
from tfregress.tables.table import ARRAY_FORMATS

# Up to this many repeated whole numbers may be labels or amounts.
_FEW_VALUES = 20


@dataclass(frozen=True)
class TrainingRows:
    source: Source
    schema: Schema
    notices: list[str]
    without_target: int


@dataclass(frozen=True)
class TrainingFiles:
    """The plan for reading some files. Making it reads only their heads."""

    paths: list[Path]
    reading: ReadOptions
    table: Table
    schema: Schema
    target: Column
    weights: Column | None
    indexes: list[str]
    presumed_text: frozenset[str]
    task: str | None

    @classmethod
    def open(
        cls,
        paths: list[Path],
        reading: ReadOptions,
        target: str | None,
        weights: str | None,
        drop: list[str],
        categorical: list[str],
        task: str | None,
    ) -> Self:
        table = open_table(paths, reading)
        dropped, forced = ({table.find(name) for name in names} for names in (drop, categorical))
        weight = None if weights is None else Column(table.find(weights), Kind.NUMBER)
        names = [n for n in table.names if n not in dropped and (not weight or n != weight.name)]
        target = names[-1] if target is None and names else table.find(target or table.names[-1])
        if target not in names:
            raise SettingError(f"The target {target!r} cannot be dropped or be the weights.")
        features = [name for name in names if name != target]
        if not features:
            raise DataError(f"{paths[0]} has no column to predict {target!r} from.")
        columns = {n: Column(n, Kind.CATEGORY) if n in forced else table.infer(n) for n in names}
        answer = columns.pop(target)
        indexes = [name for name in features if _numbers_the_rows(table, columns[name])]
        indexes = indexes if indexes != features else []
        columns = {name: column for name, column in columns.items() if name not in indexes}
        if answer.kind == Kind.DATE:
            raise DataError(f"The target {target!r} holds dates. Name another with --target.")
        if answer.kind == Kind.CATEGORY and task == "regression":
            raise DataError(f"The target {target!r} holds text, so it cannot be a regression.")
        arrays = all(path.suffix.lower() in ARRAY_FORMATS for path in paths)
        named = not arrays or any(column.kind != Kind.NUMBER for column in columns.values())
        schema = Schema(tuple(columns.values()), named, target)
        presumed_text = frozenset(columns) - forced
        return cls(paths, reading, table, schema, answer, weight, indexes, presumed_text, task)

    def describe(self) -> dict[str, Any]:
        """Say how the files are read, for `run.json` and to tell one run from another."""
        return {
            "columns": list(self.table.names),
            "has_header": self.table.has_header,
            "has_decimal_comma": self.table.has_decimal_comma,
            "weights": self.weights and self.weights.name,
        }

    def read(self, cache: Cache, runtime: Runtime) -> TrainingRows:
        """Parse this worker's share of the rows, once."""
        skipped: list[int] = []
        chunks = self._chunks((runtime.team.rank, runtime.team.size), skipped)
        labelled = self.target.kind == Kind.CATEGORY
        source, schema = ingest(chunks, self.schema, labelled, cache, runtime, self.presumed_text)
        if not labelled and self.task != "regression":
            source, schema = self._as_classes_if_so(source, schema)
        if labelled and not self.task and is_identifier(len(schema.labels), source.count_rows()):
            raise DataError(
                f"The target {self.target.name!r} is text that is nearly all distinct: "
                f"{listing(schema.labels)}. Name another with --target, or write it as numbers."
            )

        notices = [f"Left out {name!r}, which numbers the rows." for name in self.indexes]
        if left_out := [name for name in self.schema.names if name not in schema.names]:
            notices.append(
                f"Left out as text that is nearly all distinct: {listing(left_out)}. "
                "--categorical keeps a column."
            )
        without_target = int(np.sum(runtime.team.share(lambda: (sum(skipped),))))
        if without_target:
            notices.append(f"Left out {without_target:,} row(s) with no {self.target.name!r}.")
        return TrainingRows(source, schema, notices, without_target)

    def _chunks(self, share: tuple[int, int], skipped: list[int]) -> Iterator[Chunk]:
        extra = [self.target, *filter(None, [self.weights])]
        for frame in self.table.frames([*self.schema.columns, *extra], share):
            frame, count = with_target(frame, self.target.name)
            skipped.append(count)
            weight = None if self.weights is None else frame[self.weights.name].to_numpy(copy=True)
            yield Chunk(frame, frame[self.target.name].array.copy(), weight)

    def _as_classes_if_so(self, source: Source, schema: Schema) -> tuple[Source, Schema]:
        """Decide the task on all rows, since the head of a sorted file would mislead."""
        most = MAX_CLASSES if self.task else _FEW_VALUES

        def distinct(block: Block) -> Arrays:
            return pd.unique(block.target[block.weight > 0])[: most + 1], len(block)

        def merge(left: Arrays, right: Arrays) -> Arrays:
            return np.union1d(left[0], right[0])[: most + 1], left[1] + right[1]

        values, rows = source.fold(distinct, merge)
        values, name = np.sort(values), self.target.name
        whole = bool((values == values.round()).all() and np.abs(values).max(initial=0) < 2**53)
        if len(values) < 2:
            raise DataError(
                f"The target {name!r} has only one value, so there is nothing to learn."
            )
        if self.task and (len(values) > most or (not whole and len(values) > max(2, rows / 3))):
            raise DataError(
                f"The target {name!r} has too many values to be classes (the limit is {most:,}, "
                "and fractions must repeat). Use --task regression."
            )
        if not self.task and len(values) > 2:
            if whole and len(values) <= min(most, rows / 2):
                raise SettingError(
                    f"The target {name!r} has {len(values)} whole numbers, from {values[0]:g} to "
                    f"{values[-1]:g}, which could be labels or amounts. "
                    "Add --task classification or --task regression."
                )
            return source, schema

        def number_classes(block: Block) -> None:
            block.target[:] = np.searchsorted(values, block.target).clip(max=len(values) - 1)

        source.gather(number_classes)
        source = source.map(lambda block: replace(block, target=block.target.astype(np.int32)))
        classes = values.astype(np.int64) if whole else values
        return source.cut_for(4 * len(classes)), replace(schema, classes=classes)


def _numbers_the_rows(table: Table, column: Column) -> bool:
    """Tell the index that pandas and R save. In a sorted file it would give the target away."""
    if column.kind != Kind.NUMBER or not re.fullmatch(r"unnamed 1|Unnamed: 0[.\d]*", column.name):
        return False
    cells = next(table.frames([column]))[column.name]
    return bool(cells.is_unique and (cells % 1 == 0).all())


def with_target(frame: pd.DataFrame, target: str) -> tuple[pd.DataFrame, int]:
    """Leave out the rows that have no target, and count them."""
    known = frame[target].notna()
    return frame if known.all() else frame[known], int((~known).sum())
