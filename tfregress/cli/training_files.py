"""How `tfregress fit` reads its files: the target, the rules that only files need, and the task."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tfregress.cli.new_rows import placer, with_target
from tfregress.cli.suspects import MissingCodeSearch, is_row_id
from tfregress.errors import DataError, Notice, SettingError, listing
from tfregress.families import as_family
from tfregress.families.family import row_check
from tfregress.fitting.planner import Choices, ColumnPlan, plan_columns
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.cache import Cache
from tfregress.rows.ingest import Chunk, ingest
from tfregress.rows.runtime import Arrays, Runtime
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.columns import MAX_CLASSES, loose
from tfregress.tables.kinds import is_identifier
from tfregress.tables.spelling import Spelling
from tfregress.tables.table import ARRAY_FORMATS

# Up to this many repeated whole numbers may be labels or amounts.
_FEW_VALUES = 20


@dataclass(frozen=True)
class TrainingRows:
    source: Source
    schema: Schema
    notices: list[Notice]
    without_target: int


@dataclass(frozen=True)
class TrainingFiles:
    """Some files, and the plan for reading them. Making it reads only their first rows.

    Attributes:
        choices: What the user has said, with each column named as the table names it.
        counts: Whether the weights count copies of their rows.
    """

    table: Table
    reading: ReadOptions
    choices: Choices
    plan: ColumnPlan
    target: Column
    task: str | None
    counts: bool

    @classmethod
    def open(
        cls,
        paths: list[Path],
        reading: ReadOptions,
        asked: Choices,
        task: str | None = None,
        counts: bool = False,
    ) -> Self:
        table = open_table(paths, reading)
        choices = _in_table(table, asked)
        name = _target_name(table, choices)
        choices = replace(choices, target=name)
        are_arrays = all(path.suffix.lower() in ARRAY_FORMATS for path in paths)
        first_unnamed = None if are_arrays or table.has_header else table.names[0]
        plan = plan_columns(
            table, choices, lambda column: is_row_id(table, column, column.name == first_unnamed)
        )
        if not plan.schema.columns:
            raise DataError(f"{paths[0]} has no column to predict {name!r} from.")
        target = choices.column(table, name)
        if target.kind == Kind.DATE:
            raise DataError(f"The target {name!r} holds dates. Name another with --target.")
        if target.kind == Kind.CATEGORY and task == "regression":
            raise DataError(f"The target {name!r} holds text, so it cannot be a regression.")
        are_numbers = all(column.kind == Kind.NUMBER for column in plan.schema.columns)
        is_matrix = are_arrays and are_numbers and not choices.roles
        plan = _with_spelling(plan, table, reading).declaring(named=not is_matrix)
        return cls(table, reading, choices, plan, target, task, counts)

    @property
    def paths(self) -> list[Path]:
        return self.table.files

    @property
    def schema(self) -> Schema:
        return self.plan.schema

    @property
    def columns(self) -> list[Column]:
        """The model's inputs and the target."""
        return [*self.schema.inputs, self.target]

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling.of(self.table, self.columns)

    def describe(self) -> dict[str, Any]:
        """Say how the files are read, for `run.json` and to tell one run from another."""
        return {
            "columns": list(self.table.names),
            "has_header": self.table.has_header,
            "spelling": asdict(self.spelling),
            "weights": self.choices.weights,
        }

    def read(self, cache: Cache, runtime: Runtime, family: str = "gaussian") -> TrainingRows:
        """Parse this worker's share of the rows, once."""
        names = [column.name for column in self.columns]
        self.spelling.check_percentages(self.table, self.columns, names)
        team = runtime.team
        skipped: list[int] = []
        chunks = self._chunks((team.rank, team.size), skipped)
        checker = self.choices.formula.row_check if self.choices.formula else row_check
        check = checker(as_family(family), self.schema)
        labelled = self.target.kind == Kind.CATEGORY
        source, schema = ingest(
            chunks, self.schema, labelled, cache, runtime, self.plan.droppable, check
        )
        if labelled and not self.task:
            _check_labels(source, schema)
        elif not labelled and self.task != "regression":
            source, schema = _decide_task(source, schema, self.task)
            if schema.labels == [0, 1] and self.table.holds_booleans(self.target.name):
                schema = replace(schema, classes=np.array([False, True]))

        notices = self._notices(schema)
        without_target = int(sum(team.all_gather(sum(skipped))))
        if without_target:
            wording = f"Left out {without_target:,} row(s) with no {{}}."
            notices.append(Notice.naming(wording, [self.target.name]))
        return TrainingRows(source, schema, notices, without_target)

    def _notices(self, schema: Schema) -> list[Notice]:
        findings = {
            "Left out as a row number, an ID or a saved index, whose whole numbers never repeat: "
            "{}. --keep keeps a column.": self.plan.suspects,
            "Left out as text that is mostly distinct, like an identifier: {}. "
            "--keep keeps a column.": self.plan.identifiers(schema),
            "Read as missing in every column, also by the exported model: {}.": schema.missing,
            "NA stands beside two-letter codes, so it is a level of {}. "
            "--missing NA makes it a missing value.": [
                name
                for name, levels in (schema.levels | {schema.target: schema.labels}).items()
                if "NA" in levels
            ],
            "A padded dash is read as 0, as accountants write it: {}.": [
                name
                for name in (*schema.number_names, schema.target)
                if self.table.column(name).has_zero_dashes()
            ],
            "Percentages are read as fractions, so 7% is 0.07: {}.": self.spelling.percentages,
            "Read as quantities, despite leading zeros: {}. For codes, use --categorical.": [
                name for name in schema.number_names if self.table.column(name).has_leading_zeros()
            ],
            "Kept apart, though they differ only in case or spacing: {}.": [
                level for levels in schema.levels.values() for level in _lookalikes(levels)
            ],
        }
        return [Notice.naming(notice, found) for notice, found in findings.items() if found]

    def _chunks(self, share: tuple[int, int], skipped: list[int]) -> Iterator[Chunk]:
        """Yield the rows that have a target, and add to `skipped` how many have none."""
        matrix = None if self.schema.named else self.table.sparse(self.schema.columns, share)
        columns = self.columns if matrix is None else [self.target]
        search = MissingCodeSearch(
            [c.name for c in columns if c.kind == Kind.NUMBER and c.name not in self.choices.kept]
        )
        weights = self.choices.weights
        extras = [] if weights is None else [Column(weights, Kind.NUMBER)]
        for extra in (*extras, *self.schema.cluster_columns):
            if all(extra.name != column.name for column in columns):
                columns.append(extra)
        start = 0
        for rows in self.table.frames(columns, share):
            frame, count = with_target(rows, self.target.name)
            skipped.append(count)
            search.add(frame)
            weight = None if weights is None else frame[weights].to_numpy(copy=True)
            positions = start + frame.index
            features = frame if matrix is None else matrix[positions.to_numpy()]
            place = placer(self.table, positions, share=share)
            yield Chunk(features, frame[self.target.name].array.copy(), weight, place, self.counts)
            start += len(rows)
        search.refuse(self.table.path)


def _in_table(table: Table, asked: Choices) -> Choices:
    """Name the columns of the options as the table does. The target is found afterwards."""
    dropped = frozenset(map(table.find, sorted(asked.dropped)))
    categorical = frozenset(map(table.find, sorted(asked.categorical)))
    kept = frozenset(map(table.find, sorted(asked.kept)))
    if both := sorted(kept & dropped):
        raise SettingError(f"Column {listing(both)} cannot be both kept and dropped.")
    monotone: dict[str, int] = {}
    for name, way in asked.monotone.items():
        if monotone.setdefault(table.find(name), way) != way:
            raise SettingError(f"Column {name!r} cannot be both increasing and decreasing.")
    return replace(
        asked,
        monotone=monotone,
        dropped=dropped,
        categorical=categorical,
        kept=kept,
        weights=None if asked.weights is None else table.find(asked.weights),
        roles={role: table.find(name) for role, name in asked.roles.items()},
    )


def _target_name(table: Table, choices: Choices) -> str:
    """Take the column that `--target` or the formula names, or else the last that is free."""
    available = choices.available(table.names)
    formula = choices.formula
    if choices.target is not None:
        target = table.find(choices.target or table.names[-1])
    elif formula and formula.has_left and (formula.target != "y" or "y" in available):
        target = table.find(formula.target)
    else:
        target = available[-1] if available else table.names[-1]
    if target not in available or target in choices.roles.values():
        others = "".join(f" or the {role.replace('_', ' ')}" for role in choices.roles)
        raise SettingError(f"The target {target!r} cannot be dropped or be the weights{others}.")
    return target


def _with_spelling(plan: ColumnPlan, table: Table, reading: ReadOptions) -> ColumnPlan:
    """Add what the files declare: the order of the classes, and how cells are spelled."""
    dates = [column.name for column in plan.schema.columns if column.kind == Kind.DATE]
    day_first = {name: table.column(name).shows_day_first() for name in dates}
    classes = table.declared_order(plan.schema.target)
    return plan.declaring(
        classes=np.array(classes) if classes else None,
        missing=reading.missing,
        decimal="," if plan.schema.levels and table.has_decimal_comma else None,
        day_first={name: order for name, order in day_first.items() if order is not None},
    )


def _decide_task(source: Source, schema: Schema, task: str | None) -> tuple[Source, Schema]:
    """Turn a numeric target into classes if it has two values, or if `--task` asks for that.

    It looks at all rows, since the head of a sorted file would mislead.
    """
    most = MAX_CLASSES if task else _FEW_VALUES

    def distinct(block: Block) -> Arrays:
        return pd.unique(block.target[block.weight > 0])[: most + 1], len(block)

    def merge(left: Arrays, right: Arrays) -> Arrays:
        return np.union1d(left[0], right[0])[: most + 1], left[1] + right[1]

    values, rows = source.fold(distinct, merge)
    values = np.sort(values)
    name = schema.target
    whole = bool((values == values.round()).all() and np.abs(values).max(initial=0) < 2**53)
    if len(values) < 2:
        raise DataError(f"The target {name!r} has only one value, so there is nothing to learn.")
    if task and (len(values) > most or (not whole and len(values) > max(2, rows / 3))):
        raise DataError(
            f"The target {name!r} has too many values to be classes (the limit is {most:,}, "
            "and fractions must repeat). Use --task regression."
        )
    if not task and len(values) > 2:
        if whole and len(values) <= min(most, rows / 2):
            raise SettingError(
                f"The target {name!r} has {len(values)} whole numbers, from {values[0]:g} to "
                f"{values[-1]:g}, which could be labels or amounts. "
                "Add --task classification or --task regression, or for counts --family poisson."
            )
        return source, schema

    def number_classes(block: Block) -> None:
        block.target[:] = np.searchsorted(values, block.target).clip(max=len(values) - 1)

    source.gather(number_classes)
    source = source.map(lambda block: replace(block, target=block.target.astype(np.int32)))
    classes = values.astype(np.int64) if whole else values
    return source.cut_for(outputs=len(classes)), replace(schema, classes=classes)


def _check_labels(source: Source, schema: Schema) -> None:
    """Refuse labels that are nearly all distinct, or that differ only in case or spacing."""
    if is_identifier(len(schema.labels), source.count_rows()):
        raise DataError(
            f"The target {schema.target!r} is text that is nearly all distinct: "
            f"{listing(schema.labels)}. Name another with --target, or write it as numbers."
        )
    if twins := _lookalikes(schema.labels):
        raise DataError(
            f"The target {schema.target!r} has labels that differ only in case or spacing: "
            f"{listing(twins)}. Spell them alike, or add --task classification to keep them apart."
        )


def _lookalikes(levels: Sequence[str]) -> list[str]:
    spellings = Counter(map(loose, levels))
    return [level for level in levels if spellings[loose(level)] > 1]
