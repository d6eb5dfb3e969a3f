"""Reading a file that holds the target as each of some models needs it, and assessing them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from tfregress.cli.new_rows import (
    columns_of,
    network_rows,
    open_model,
    outputs_for,
    rows_for,
    rows_of,
    table_for,
)
from tfregress.cli.segment_column import read_segments
from tfregress.diagnostics.assessment import Assessment, assess
from tfregress.diagnostics.paired import BASELINE
from tfregress.diagnostics.segments import Segments
from tfregress.errors import DataError, RowError, SettingError, listing
from tfregress.families import LINKS, Family, family_for
from tfregress.families.family import row_check
from tfregress.prediction.predictor import Predictor
from tfregress.reports.terminal import warn
from tfregress.rows.block import Block
from tfregress.rows.cache import Cache
from tfregress.rows.ingest import Chunk, checked_weights
from tfregress.rows.runtime import Runtime
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.network_table import Arrays
from tfregress.tables import Column, Kind, ReadOptions, Table, open_table
from tfregress.tables.columns import level_name, loose
from tfregress.terms.basis import Basis, primed
from tfregress.terms.number import Number

# Keras's losses, in lower case and without underscores.
_OF_NUMBERS = {
    *("mse", "mae", "mape", "msle", "huber", "logcosh", "poisson"),
    *("meansquarederror", "meanabsoluteerror"),
    *("meanabsolutepercentageerror", "meansquaredlogarithmicerror"),
}
_OF_TWO_CLASSES = {"bce", "binarycrossentropy", "binaryfocalcrossentropy"}
_OF_CLASSES = {
    "categoricalcrossentropy",
    "categoricalfocalcrossentropy",
    "sparsecategoricalcrossentropy",
}
#: Keras keeps a probability this far from 0 and 1.
_LEAST_CHANCE = 1e-7


def target_in(network: Network, table: Table) -> str:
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
        raise DataError(f"{path} has only the network's inputs, and no target to score it on.")
    raise SettingError(f"Name the target with --target. In {path} it may be {listing(others)}.")


def pass_through(network: Network, target: str) -> Predictor:
    """Return the model that takes `linear_predictor`'s block, and changes nothing."""
    table = columns_of(network)
    if table.family and table.response:
        return _identity(table.response, target, table.family)
    outputs = network.layout["outputs"]
    loss = network.record["settings"].get("loss")
    cannot = f"evaluate cannot score the network in {network.folder}"
    if len(outputs) > 1:
        names = listing(part["name"] for part in outputs)
        raise SettingError(f"{cannot}, which has several outputs: {names}.")
    kind = str(loss).lower().replace("_", "")
    shape = outputs[0]["shape"][1:] or [1]
    if kind not in _OF_NUMBERS | _OF_TWO_CLASSES | _OF_CLASSES:
        raise SettingError(
            f"{cannot}: its loss, {loss!r}, does not tell what its output means. It scores "
            "those trained on Keras's regression losses and cross-entropies."
        )
    if len(shape) > 1 or shape[0] is None or (shape[0] > 1) != (kind in _OF_CLASSES):
        raise SettingError(
            f"{cannot}: under the loss {loss!r}, its output of shape {tuple(shape)} for each row "
            "does not predict one column."
        )
    classes = None if kind in _OF_NUMBERS else np.arange(max(shape[0], 2))
    fitted = table.fitted
    is_same_target = fitted.target in (table.schema.target, Schema.target)
    if classes is not None and is_same_target and len(fitted.labels) == len(classes):
        return _identity(fitted, target, family_for(fitted))
    response = Schema((), classes=classes)
    return _identity(response, target, family_for(response))


def _identity(response: Schema, target: str, family: Family) -> Predictor:
    width = response.outputs
    decision = {"positive": response.positive, "threshold": response.threshold}
    schema = Schema.of_matrix(width, target=target, classes=response.classes, **decision)
    basis = Basis((Number.on(schema, schema.names),), np.zeros(width))
    return Predictor(schema, basis, np.eye(width + 1)[:, 1:], family)


def linear_predictor(network: Network, schema: Schema, chunk: Chunk) -> Block:
    """Return the network's numbers, or its logits. Two classes have one: the second's log odds."""
    outputs = outputs_for(network, chunk)
    family = columns_of(network).family
    if family is not None:
        return Block.of(_from_answers(outputs, family))
    (values,) = outputs.values()
    eta = values.astype(np.float64).reshape(len(values), -1)
    _refuse(np.isinf(eta), "the network's answer is infinite.")
    are_logits = network.record["settings"].get("from_logits")
    if schema.labels and (not are_logits or network.layout["outputs"][0].get("probabilities")):
        problem = "the network's answer is not a probability, but its loss had no from_logits=True."
        _refuse((eta < 0) | (eta > 1), problem)
        chances = eta.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        eta = special.logit(chances) if eta.shape[1] == 1 else np.log(chances)
    return Block.of(np.diff(eta) if eta.shape[1] == 2 else eta)


def _from_answers(outputs: Arrays, family: Family) -> np.ndarray:
    """Recover the linear predictor from a family's means, or from its probabilities."""
    if "probabilities" in outputs:
        logs = np.log(outputs["probabilities"].clip(np.finfo(np.float64).tiny))
        return np.diff(logs) if logs.shape[1] == 2 else logs
    link = LINKS[family.link]
    # The mean of a logged target has a factor, which shifts the predictor.
    eta = (link.eta(outputs["prediction"]) - link.eta(family.mean(np.zeros(1))))[:, None]
    _refuse(np.isinf(eta), "the network's answer is at the very end of its family's range.")
    return eta


def _refuse(marks: np.ndarray, problem: str) -> None:
    if marks.any():
        raise RowError(int(marks.any(axis=1).argmax()), problem)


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
    weighting = _Weighting.of(models, file, reading, weights)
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
        return pass_through(model, target or target_in(model, open_table([file], reading)))
    schema = model.predictor.schema
    return replace(model.predictor, schema=replace(schema, target=target or schema.target))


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


@dataclass(frozen=True)
class _Weighting:
    """One column of weights for all the models, so that their scores compare.

    Attributes:
        model: One that was fitted with that column, if any was.
    """

    column: str
    model: Model | None

    @classmethod
    def of(
        cls, models: Sequence[Model | Network], file: Path, reading: ReadOptions, asked: str | None
    ) -> Self | None:
        """Take the column that was asked for, or else the one that the models were fitted with."""
        by_column = {
            model.record.data["weights"]: model
            for model in models
            if isinstance(model, Model) and model.record.data.get("weights")
        }
        if asked is not None:
            return cls(asked, by_column.get(asked))
        if not by_column:
            return None
        if len(by_column) > 1:
            raise SettingError(
                f"The models were fitted with different weights: {listing(by_column)}. "
                "Choose one column with --weights."
            )
        ((column, model),) = by_column.items()
        if not _has_column(model, column, file, reading):
            warn(f"{file} lacks {column!r}, the weights of the fit, so all rows count equally.")
            return None
        return cls(column, model)

    @property
    def counts(self) -> bool:
        return self.model is not None and self.model.record.settings.get("weight_kind") == "counts"

    def read(self, file: Path, reading: ReadOptions, target: Column) -> np.ndarray:
        """Return the weight of each row that has a target."""
        schema = Schema((Column(self.column, Kind.NUMBER),), target=target.name)
        if self.model is None:
            chunks = rows_of(schema, {}, open_table([file], reading), target)
        else:
            schema = replace(schema, named=self.model.predictor.schema.named)
            table = table_for(self.model, file, reading)
            chunks = rows_of(schema, self.model.record.data, table, target)
        weights = np.concatenate([np.empty(0), *(one.features[self.column] for one, _ in chunks)])
        if len(weights) and not checked_weights(weights).any():
            raise DataError(f"All the weights in {self.column!r} are zero.")
        return weights


def _has_column(model: Model, column: str, file: Path, reading: ReadOptions) -> bool:
    """Without names on either side, only a file that is laid out as in training has it."""
    table = table_for(model, file, reading)
    trained = model.record.data
    if table.has_header and trained["has_header"]:
        return loose(column) in map(loose, table.names)
    return len(table.names) == len(trained["columns"])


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
    weighting: _Weighting | None,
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
        answers = _encode_target(chunk.target, schema.labels, file)
        with chunk.blamed():
            if isinstance(model, Network):
                block = linear_predictor(model, schema, chunk)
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


def _encode_target(cells: pd.Series, labels: list[object], file: Path) -> np.ndarray:
    if not labels:
        return cells.to_numpy(copy=True)
    codes = pd.Index(labels, float if cells.dtype == float else str).get_indexer(cells)
    unknown = [level_name(label) for label in cells[codes < 0].unique()]
    if unknown:
        raise DataError(
            f"{file} has labels that the model does not: {listing(unknown)}. "
            f"The model's are {listing(labels)}."
        )
    return codes.astype("int32")
