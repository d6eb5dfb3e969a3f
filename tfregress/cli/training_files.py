"""How `tfregress fit` reads its files: the target, the features, the task and the rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfregress.cli.new_rows import placer, with_target
from tfregress.cli.suspects import MissingCodeSearch, is_row_id
from tfregress.cli.task import check_labels, decide_task, lookalikes
from tfregress.errors import DataError, Notice, SettingError, listing
from tfregress.families import as_family
from tfregress.families.targets import row_check
from tfregress.formula.formula import Formula
from tfregress.process.forks import cached_property
from tfregress.rows.cache import Cache
from tfregress.rows.ingest import Chunk, ingest
from tfregress.rows.runtime import Runtime
from tfregress.rows.schema import CLUSTER_ROLES, Schema
from tfregress.rows.source import Source
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.spelling import Spelling
from tfregress.tables.table import ARRAY_FORMATS


@dataclass(frozen=True)
class TrainingRows:
    source: Source
    schema: Schema
    notices: list[Notice]
    without_target: int


@dataclass(frozen=True)
class TrainingFiles:
    """The plan for reading some files. Making it reads only their first rows.

    Attributes:
        row_numbers: The numeric columns that are left out as IDs.
        kept: The columns that `--keep` names.
        presumed_text: The columns to leave out if they prove to be text identifiers.
        counts: Whether the weights count copies of their rows.
    """

    paths: list[Path]
    reading: ReadOptions
    table: Table
    schema: Schema
    target: Column
    weights: Column | None
    row_numbers: list[str]
    kept: frozenset[str]
    presumed_text: frozenset[str]
    task: str | None
    formula: Formula | None = None
    counts: bool = False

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
        keep: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
        formula: Formula | None = None,
    ) -> Self:
        """Plan the reading. `roles` names the columns of any exposure, offset and cluster."""
        table = open_table(paths, reading)
        dropped, forced, kept = (frozenset(map(table.find, n)) for n in (drop, categorical, keep))
        if both := sorted(kept & dropped):
            raise SettingError(f"Column {listing(both)} cannot be both kept and dropped.")
        weight = None if weights is None else Column(table.find(weights), Kind.NUMBER)
        roles = {role: table.find(name) for role, name in (roles or {}).items()}
        # A cluster's column is a feature as well if the user says how to read it as one.
        apart = {
            name
            for role, name in roles.items()
            if role not in CLUSTER_ROLES or name not in kept | forced
        }
        apart |= dropped | ({weight.name} if weight else set())
        names = [name for name in table.names if name not in apart]
        if formula and formula.has_left and target is None:
            target = None if formula.target == "y" and "y" not in names else formula.target
        target = names[-1] if target is None and names else table.find(target or table.names[-1])
        if target not in names or target in roles.values():
            others = "".join(f" or the {role.replace('_', ' ')}" for role in roles)
            raise SettingError(
                f"The target {target!r} cannot be dropped or be the weights{others}."
            )
        features = [name for name in names if name != target]
        named_in_formula = frozenset(formula.named if formula else ())
        if formula:
            formula.check_target(target)
            if both := sorted(named_in_formula & dropped):
                raise SettingError(f"Column {listing(both)} is in the formula, and also dropped.")
            taken = {"target": target, **roles} | ({"weights": weight.name} if weight else {})
            features = formula.features([n for n in table.names if n not in dropped], taken)
        if not features:
            raise DataError(f"{paths[0]} has no column to predict {target!r} from.")

        def infer(name: str) -> Column:
            return Column(name, Kind.CATEGORY) if name in forced else table.infer(name)

        columns = {n: formula.column(n, infer) if formula else infer(n) for n in features}
        answer = infer(target)
        arrays = all(path.suffix.lower() in ARRAY_FORMATS for path in paths)
        unnamed = None if arrays or table.has_header else table.names[0]
        counters = [
            name
            for name in features
            if name not in kept
            and name not in named_in_formula
            and is_row_id(table, columns[name], name == unnamed)
        ]
        counters = counters if counters != features else []
        columns = {name: column for name, column in columns.items() if name not in counters}
        if answer.kind == Kind.DATE:
            raise DataError(f"The target {target!r} holds dates. Name another with --target.")
        if answer.kind == Kind.CATEGORY and task == "regression":
            raise DataError(f"The target {target!r} holds text, so it cannot be a regression.")
        named = bool(roles) or not arrays or any(c.kind != Kind.NUMBER for c in columns.values())
        schema = replace(_schema(table, list(columns.values()), named, answer, reading), **roles)  # type: ignore[arg-type]
        presumed_text = frozenset(columns) - forced - kept - named_in_formula
        if formula:
            reader, positions = table.readers[0], table.positions[0]
            booleans = [n for n in schema.number_names if reader.holds_booleans(positions[n])]
            schema = replace(formula.ordered(schema), booleans=frozenset(booleans))
        return cls(
            table.files,
            reading,
            table,
            schema,
            answer,
            weight,
            counters,
            kept,
            presumed_text,
            task,
            formula,
        )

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
            "weights": self.weights and self.weights.name,
        }

    def read(self, cache: Cache, runtime: Runtime, family: str = "gaussian") -> TrainingRows:
        """Parse this worker's share of the rows, once."""
        skipped: list[int] = []
        names = [column.name for column in self.columns]
        self.spelling.check_percentages(self.table, self.columns, names)
        chunks = self._chunks((runtime.team.rank, runtime.team.size), skipped)
        checker = self.formula.row_check if self.formula else row_check
        check = checker(as_family(family), self.schema)
        labelled = self.target.kind == Kind.CATEGORY
        source, schema = ingest(
            chunks, self.schema, labelled, cache, runtime, self.presumed_text, check
        )
        if labelled and not self.task:
            check_labels(source, schema)
        elif not labelled and self.task != "regression":
            source, schema = decide_task(source, schema, self.task)
            target = self.table.positions[0][self.target.name]
            if schema.labels == [0, 1] and self.table.readers[0].holds_booleans(target):
                schema = replace(schema, classes=np.array([False, True]))

        notices = self._notices(schema)
        without_target = int(sum(runtime.team.all_gather(sum(skipped))))
        if without_target:
            wording = f"Left out {without_target:,} row(s) with no {{}}."
            notices.append(Notice.naming(wording, [self.target.name]))
        return TrainingRows(source, schema, notices, without_target)

    def _notices(self, schema: Schema) -> list[Notice]:
        reader, positions = self.table.readers[0], self.table.positions[0]
        findings = {
            "Left out as a row number, an ID or a saved index, whose whole numbers never repeat: "
            "{}. --keep keeps a column.": self.row_numbers,
            "Left out as text that is mostly distinct, like an identifier: {}. "
            "--keep keeps a column.": [
                name for name in self.schema.names if name not in schema.input_names
            ],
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
                if reader.has_zero_dashes(positions[name])
            ],
            "Percentages are read as fractions, so 7% is 0.07: {}.": self.spelling.percentages,
            "Read as quantities, despite leading zeros: {}. For codes, use --categorical.": [
                name for name in schema.number_names if reader.has_leading_zeros(positions[name])
            ],
            "Kept apart, though they differ only in case or spacing: {}.": [
                level for levels in schema.levels.values() for level in lookalikes(levels)
            ],
        }
        return [Notice.naming(notice, found) for notice, found in findings.items() if found]

    def _chunks(self, share: tuple[int, int], skipped: list[int]) -> Iterator[Chunk]:
        matrix = None if self.schema.named else self.table.sparse(self.schema.columns, share)
        columns = self.columns if matrix is None else [self.target]
        search = MissingCodeSearch(
            [c.name for c in columns if c.kind == Kind.NUMBER and c.name not in self.kept]
        )
        clusters = [Column(name, Kind.CATEGORY) for name in self.schema.cluster_names]
        for extra in filter(None, [self.weights, *clusters]):
            columns = columns if extra.name in (c.name for c in columns) else [*columns, extra]
        start = 0
        for rows in self.table.frames(columns, share):
            frame, count = with_target(rows, self.target.name)
            skipped.append(count)
            search.add(frame)
            weight = None if self.weights is None else frame[self.weights.name].to_numpy(copy=True)
            positions = start + frame.index
            features = frame if matrix is None else matrix[positions.to_numpy()]
            place = placer(self.table, positions, share=share)
            yield Chunk(features, frame[self.target.name].array.copy(), weight, place, self.counts)
            start += len(rows)
        search.refuse(self.table.readers[0].file.path)


def _schema(
    table: Table, features: list[Column], named: bool, target: Column, reading: ReadOptions
) -> Schema:
    """Add what the files declare: the order of levels and classes, and how cells are spelled."""
    reader, positions = table.readers[0], table.positions[0]
    categories = [column.name for column in features if column.kind == Kind.CATEGORY]
    orders = {name: reader.declared_order(positions[name]) for name in categories}
    dates = [column.name for column in features if column.kind == Kind.DATE]
    day_first = {name: reader.shows_day_first(positions[name]) for name in dates}
    classes = reader.declared_order(positions[target.name])
    return Schema(
        tuple(features),
        named,
        target.name,
        orders,
        np.array(classes) if classes else None,
        reading.missing,
        "," if categories and table.has_decimal_comma else None,
        {name: order for name, order in day_first.items() if order is not None},
    )
