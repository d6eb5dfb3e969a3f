"""Reading a file that holds the target as each of some models needs it, and assessing them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfregress.cli.new_rows import (
    columns_of,
    network_rows,
    open_model,
    outputs_for,
    rows_for,
    table_for,
)
from tfregress.cli.segment_column import read_segments
from tfregress.cli.weight_column import Weighting
from tfregress.diagnostics.assessment import Assessment, assess
from tfregress.diagnostics.paired import BASELINE
from tfregress.diagnostics.segments import Segments
from tfregress.errors import DataError, SettingError, listing
from tfregress.families.family import row_check
from tfregress.prediction.predictor import Predictor
from tfregress.reports.terminal import warn
from tfregress.rows.cache import Cache
from tfregress.rows.ingest import known_target
from tfregress.rows.runtime import Runtime
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.network_scores import as_block, pass_through
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.columns import loose
from tfregress.terms.basis import primed

#: Rows beyond this many bytes wait on disk.
_MEMORY = 2**28


@dataclass(frozen=True)
class Scored:
    """Some models' scores on the rows of one file.

    Attributes:
        models: By their paths, which are made distinct from each other and from the baseline.
        weights: The column that weighted the rows, if any did.
        opened: The models themselves, in the same order.
    """

    models: dict[str, Assessment]
    rows: int
    weights: str | None
    opened: Sequence[Model | Network]
    segments: Segments | None

    @property
    def first_is_network(self) -> bool:
        return isinstance(self.opened[0], Network)


def score_file(
    paths: Sequence[Path],
    file: Path,
    reading: ReadOptions,
    target: str | None,
    weights: str | None,
    by: str | None = None,
) -> Scored:
    """Assess the models in some folders. The target and weights default to those of training."""
    names = list(map(str, paths))
    models = list(map(open_model, paths))
    predictors = [_predictor(model, file, reading, target) for model in models]
    _check_comparable(names, predictors)
    weighting = Weighting.of(models, file, reading, weights)
    segments = None
    if by is not None:
        schema = predictors[0].schema
        table = table_for(models[0], file, reading)
        segments = read_segments(by, table, models[0], _target_column(schema), schema.labels)

    read, assessments = [], []
    for model, predictor in zip(models, predictors, strict=True):
        rows = _read(model, predictor, file, reading, _MEMORY / len(models), weighting, segments)
        shares = None if isinstance(model, Network) else model.record.class_shares
        read.append(rows)
        assessments.append(assess(predictor, rows.source, shares))

    first = read[0]
    if first.skipped:
        warn(f"Left out {first.skipped:,} row(s) with no {predictors[0].schema.target!r}.")
    for name, rows in zip(names, read, strict=True):
        if rows.targets != first.targets:
            raise DataError(
                f"{names[0]} and {name} read different targets from the file, in "
                f"{first.kept:,} and {rows.kept:,} rows. Fit both with the same --missing."
            )
    distinct = primed([BASELINE, *names])[1:]
    return Scored(
        dict(zip(distinct, assessments, strict=True)),
        first.kept,
        None if weighting is None else weighting.column,
        models,
        segments,
    )


def _predictor(
    model: Model | Network, file: Path, reading: ReadOptions, target: str | None
) -> Predictor:
    """Return the model as the scores see it, with the name of its target in a file."""
    if isinstance(model, Network):
        return pass_through(model, target or _target_in(model, open_table([file], reading)))
    schema = model.predictor.schema
    return replace(model.predictor, schema=replace(schema, target=target or schema.target))


def _target_in(network: Network, table: Table) -> str:
    """Name the target: as in training, or else the file's only column that is not an input."""
    columns = columns_of(network)
    if columns.target or not table.has_header:
        return columns.schema.target
    inputs = set(map(table.find, columns.schema.names))
    others = [name for name in table.names if name not in inputs]
    if len(others) == 1:
        return others[0]
    path = table.path
    if not others:
        raise DataError(f"{path} has only the model's inputs, and no target to score it on.")
    raise SettingError(f"Name the target with --target. In {path} it may be {listing(others)}.")


def _check_comparable(names: Sequence[str], predictors: Sequence[Predictor]) -> None:
    """Refuse models that do not predict the same target, or the same classes."""

    def kind(schema: Schema) -> str:
        return f"the classes {listing(schema.labels)}" if schema.labels else "a number"

    first = predictors[0].schema
    for name, predictor in zip(names, predictors, strict=True):
        other = predictor.schema
        if loose(other.target) != loose(first.target):
            mine, theirs = repr(first.target), repr(other.target)
        elif set(other.labels) != set(first.labels):
            mine, theirs = kind(first), kind(other)
        else:
            continue
        raise SettingError(
            f"These models do not compare: {names[0]} predicts {mine}, and {name} {theirs}."
        )


class _FileRows(NamedTuple):
    """The rows of a file as one model reads them.

    Attributes:
        kept, skipped: How many rows have a target, and how many have none.
        targets: A hash of the targets in order, which tells whether two models read the same rows.
    """

    source: Source
    kept: int
    skipped: int
    targets: bytes


def _read(
    model: Model | Network,
    predictor: Predictor,
    file: Path,
    reading: ReadOptions,
    memory: float,
    weighting: Weighting | None,
    segments: Segments | None,
) -> _FileRows:
    """Encode the rows for a model's `_predictor`. Those beyond `memory` bytes wait on disk."""
    schema = predictor.schema
    target = _target_column(schema)
    if isinstance(model, Network):
        chunks = network_rows(model, table_for(model, file, reading), target)
    else:
        chunks = rows_for(model, table_for(model, file, reading), target)
    weights = None if weighting is None else weighting.read(file, reading, target)
    check = row_check(predictor.family, schema)
    ranks = np.argsort(np.argsort(schema.labels))

    cache = Cache(memory)
    targets = hashlib.sha256()
    kept = skipped = 0
    for chunk, without_target in chunks:
        skipped += without_target
        if not len(chunk.target):
            continue
        with chunk.blamed():
            answers = known_target(np.array(chunk.target), schema.labels, str(file))
            if isinstance(model, Network):
                block = as_block(model, schema, chunk.features, outputs_for(model, chunk))
            else:
                block = predictor.encode(chunk.features)
            block = replace(block, target=answers)
            check(block)
        if weights is not None:
            block = replace(block, weight=weights[kept : kept + len(answers)])
        if segments is not None:
            block = replace(block, group=segments.codes[kept : kept + len(answers), None])
        cache.add(block)
        targets.update((ranks[answers] if schema.labels else answers).tobytes())
        kept += len(answers)

    if not kept:
        raise DataError(f"{file} has no row with a {target.name!r}.")
    if weights is not None and len(weights) != kept:
        raise DataError(
            f"The models read different targets from {file}, in {len(weights):,} and "
            f"{kept:,} rows. Fit them with the same --missing."
        )
    counts = weighting is not None and weighting.counts
    source = replace(cache.source(schema.outputs, Runtime()), counts=counts)
    return _FileRows(source, kept, skipped, targets.digest())


def _target_column(schema: Schema) -> Column:
    numeric = schema.classes is None or schema.classes.dtype.kind in "biuf"
    return Column(schema.target, Kind.NUMBER if numeric else Kind.CATEGORY)
