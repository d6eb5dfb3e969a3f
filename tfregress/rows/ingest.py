"""The one pass that reads users' rows: check them, learn the vocabularies, and cache the blocks."""

import hashlib
import itertools
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.errors import DataError, RowError, listing
from tfregress.rows.block import Block, Matrix, are_ones, ones
from tfregress.rows.cache import Cache
from tfregress.rows.clusters import Clusters, pair_keys
from tfregress.rows.encoding import encode, offsets
from tfregress.rows.runtime import Arrays, Runtime, Team
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.tables.columns import MAX_CLASSES, MAX_LEVELS, MISSING_LEVEL, Kind, level_name
from tfregress.tables.kinds import is_identifier

_NO_TARGET = "the target y holds a missing value (NaN) or an infinity."


@dataclass(frozen=True)
class Chunk:
    """Some rows as the user gave them. `target` and `weight` have one value a row.

    Attributes:
        place: Tells the user where a row of this chunk is, given its position.
        counts: Whether the weights count copies of their rows.
    """

    features: pd.DataFrame | Matrix
    target: np.ndarray
    weight: np.ndarray | None = None
    place: Callable[[int], str] = "Row {}".format
    counts: bool = False

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Make an error in one of these rows say where that row is."""
        try:
            yield
        except RowError as error:
            raise error.at(self.place(error.row)) from None


def own_share(first: Chunk, rest: Iterable[Chunk], team: Team) -> Iterator[Chunk]:
    """Return this worker's part of each chunk if all workers were given the same rows.

    Otherwise each was given its own share, and keeps all of it.
    """
    chunks = itertools.chain([first], rest)
    if team.size == 1 or len(set(team.all_gather(_digest(first)))) > 1:
        return chunks

    def share(chunk: Chunk) -> Chunk:
        start = len(chunk.target) * team.rank // team.size
        stop = len(chunk.target) * (team.rank + 1) // team.size
        return replace(
            chunk,
            features=getattr(chunk.features, "iloc", chunk.features)[start:stop],
            target=chunk.target[start:stop],
            weight=None if chunk.weight is None else chunk.weight[start:stop],
            place=lambda row: chunk.place(start + row),
        )

    return map(share, chunks)


def _digest(chunk: Chunk) -> str:
    head = chunk.features[:1000]
    cells = pd.DataFrame(head.data if sparse.issparse(head) else head)
    digest = hashlib.sha256()
    for values in (cells, pd.Series(chunk.target)):
        digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy())
    return digest.hexdigest()


def ingest(
    chunks: Iterable[Chunk],
    schema: Schema,
    classify: bool,
    cache: Cache,
    runtime: Runtime,
    droppable: Collection[str] = (),
    check: Callable[[Block], None] = lambda block: None,
) -> tuple[Source, Schema]:
    """Encode this worker's rows, and agree with the other workers on the levels and classes.

    Args:
        schema: The columns. Levels that it lists come first, in its order. The other levels
            and all classes are sorted.
        droppable: The text columns to leave out if they prove to be identifiers.
        check: Raises a `RowError` for a row that the model cannot take.
    """
    encoder = _Encoder(schema, classify, droppable)

    def read() -> Arrays:
        for chunk in chunks:
            if len(chunk.target):
                with chunk.blamed():
                    block = encoder.encode(chunk)
                    check(block)
                cache.add(block)
                runtime.progress.rows_done(len(block))
        return (np.frombuffer(json.dumps(encoder.findings()).encode(), np.uint8),)

    findings = [json.loads(found.tobytes()) for (found,) in runtime.team.share(read)]
    runtime.progress.pass_done()
    final = _agree(schema, findings, classify, droppable)
    source = encoder.renumber(cache.source(final.outputs, runtime), final)
    return source, replace(final, clusters=encoder.renumber_clusters(source))


class _Encoder:
    """Numbers levels and classes as it meets them, and renumbers them once all are known."""

    def __init__(self, schema: Schema, classify: bool, droppable: Collection[str]) -> None:
        self.schema = schema
        self.classify = classify
        self.droppable = droppable
        categorical = [column.name for column in schema.columns if column.kind == Kind.CATEGORY]
        self.levels: dict[str, dict[str, int]] = {name: {} for name in categorical}
        self.filled = dict.fromkeys(categorical, 0.0)
        self.abandoned: set[str] = set()
        self.labels: dict[Any, int] = {}
        self.clusters = [Clusters() for _ in range(2 ** len(schema.cluster_names) - 1)]
        self.rows = 0

    def encode(self, chunk: Chunk) -> Block:
        weight = ones(len(chunk.target)) if chunk.weight is None else checked_weights(chunk.weight)
        given = chunk.target
        target = self._classes(given, weight) if self.classify else numeric_target(given)
        self.rows += len(weight)
        if not isinstance(chunk.features, pd.DataFrame):
            return replace(Block.of(chunk.features, target), weight=weight)
        numbers, codes = encode(chunk.features, self.schema, self._code)
        copies = np.maximum(weight, 1) if chunk.counts else None
        for (name, levels), column in zip(self.levels.items(), codes.T, strict=True):
            filled = column != levels.get(MISSING_LEVEL, -1)
            self.filled[name] += float(
                np.count_nonzero(filled) if copies is None else copies @ filled
            )
            too_many = name in self.droppable and len(levels) > MAX_LEVELS
            if too_many and is_identifier(len(levels), self.filled[name]):
                self.abandoned.add(name)
                levels.clear()
            _check_levels(name, len(levels))
        offset = offsets(chunk.features, self.schema)
        group = self._groups(chunk.features)
        log_exposure = offsets(chunk.features, replace(self.schema, offset=None))
        return Block(numbers, codes, target, weight, offset, log_exposure, group)

    def findings(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "filled": self.filled,
            "abandoned": sorted(self.abandoned),
            "labels": list(self.labels),
            "zones": self.schema.zones,
        }

    def renumber(self, source: Source, final: Schema) -> Source:
        kept = [index for index, name in enumerate(self.levels) if name in final.levels]
        tables = [
            np.array([codes[level] for level in self.levels[name]], np.int32)
            for name, codes in final.level_codes.items()
        ]
        classes = final.labels
        labels = np.array([classes.index(label) for label in self.labels] or [0], np.int32)
        relabels = (labels != np.arange(len(labels))).any()

        def in_place(block: Block) -> None:
            for index, table in zip(kept, tables, strict=True):
                block.codes[:, index] = table.take(block.codes[:, index])
            if relabels:
                block.target[:] = labels.take(block.target)

        if kept or self.classify:
            _without_progress(source).gather(in_place)
        if len(kept) == len(self.levels):
            return source
        return source.map(lambda block: replace(block, codes=block.codes[:, kept]))

    def renumber_clusters(self, source: Source) -> tuple[int, ...]:
        """Number the clusters of each way from 0, and count them."""
        if not self.clusters:
            return ()
        agreed = [clusters.agree(source) for clusters in self.clusters]

        def in_place(block: Block) -> None:
            for numbers, (table, _) in zip(np.asarray(block.group).T, agreed, strict=True):
                numbers[:] = table[numbers]

        _without_progress(source).gather(in_place)
        return tuple(count for _, count in agreed)

    def _groups(self, frame: pd.DataFrame) -> np.ndarray | None:
        if not self.clusters:
            return None
        binding = Schema(self.schema.cluster_columns).bind(frame.columns.tolist())
        cells = {name: frame.iloc[:, binding.position(name)] for name in self.schema.cluster_names}
        ways = []
        for name, clusters in zip(self.schema.cluster_names, self.clusters, strict=False):
            numbers = clusters.add(cells[name])
            if numbers.min() < 0:
                raise RowError(int(numbers.argmin()), f"the cluster {name!r} is missing.")
            ways.append(numbers)
        if len(ways) == 2:
            first, second = self.schema.cluster_names
            ways.append(self.clusters[2].add(pair_keys(cells[first], cells[second])))
        return np.column_stack(ways)

    def _code(self, column: str, level: str) -> int:
        levels = self.levels[column]
        return 0 if column in self.abandoned else levels.setdefault(level, len(levels))

    def _classes(self, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Number the labels. One that only rows of weight zero have is no class."""
        local, labels = _factorized(target)
        if local.min() < 0:
            raise RowError(int(local.argmin()), _NO_TARGET)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise RowError(int(np.isinf(labels)[local].argmax()), _NO_TARGET)
        used = np.bincount(local, None if are_ones(weight) else weight) > 0
        table = [
            self.labels.setdefault(plain_label(label), len(self.labels)) if is_used else 0
            for label, is_used in zip(labels, used, strict=True)
        ]
        _check_classes(self.labels, self.rows + len(target))
        return np.array(table, np.int32).take(local)


def _without_progress(source: Source) -> Source:
    return replace(source, runtime=Runtime(source.runtime.team))


def _factorized(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factorize the labels as pandas does. Small whole numbers are their own codes."""
    if target.dtype.kind == "i" and target.min() >= 0:
        highest = int(target.max())
        if highest < 256:
            return target, np.arange(highest + 1)
    return pd.factorize(target)


def _agree(
    schema: Schema, findings: list[dict[str, Any]], classify: bool, droppable: Collection[str]
) -> Schema:
    """Merge what the workers have found into the final levels and classes."""
    rows = sum(found["rows"] for found in findings)
    if not rows:
        raise DataError("There are no rows to fit.")
    zones = {name: zone for found in findings for name, zone in found["zones"].items()}
    schema = replace(schema, zones=zones)
    levels = {}
    for name in findings[0]["levels"]:
        seen = {level for found in findings for level in found["levels"][name]}
        filled = sum(found["filled"][name] for found in findings)
        abandoned = any(name in found["abandoned"] for found in findings)
        if not (abandoned or (name in droppable and is_identifier(len(seen), filled))):
            seen.update(schema.orders.get(name, ()))  # Each needs its place, even without rows.
            _check_levels(name, len(seen))
            listed = [level for level in schema.levels.get(name, ()) if level in seen]
            levels[name] = (*listed, *sorted(seen.difference(listed), key=_level_order))
    columns = tuple(c for c in schema.columns if c.kind != Kind.CATEGORY or c.name in levels)
    if not columns:
        raise DataError("No column is left to predict from: the text is nearly all distinct.")
    if not classify:
        return replace(schema, columns=columns, levels=levels, classes=None)
    labels = list(dict.fromkeys(label for found in findings for label in found["labels"]))
    _check_classes(labels, rows)
    if len(labels) < 2:
        found = f"only one class, {labels[0]!r}" if labels else "no class: every weight is zero"
        raise DataError(f"A classifier needs at least two classes, but the target has {found}.")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise DataError("The labels mix text and numbers. Make them all one or the other.")
    labels.sort()
    return replace(schema, columns=columns, levels=levels, classes=np.array(labels))


def plain_label(label: Any) -> bool | int | float | str:
    """Reduce a label to a type that JSON and a SavedModel can hold."""
    if isinstance(label, np.generic) and label.dtype.kind in "biuf":
        label = label.item()
    if isinstance(label, bytes):
        return label.decode()
    return label if isinstance(label, int | float) else str(label)


def _level_order(level: str) -> tuple[bool, int, str]:
    """Whole numbers by value, then text, then the missing level."""
    return level == MISSING_LEVEL, len(level) if level.isdecimal() else 2**31, level


def _check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise DataError(
            f"Column {name!r} has more than {MAX_LEVELS:,} levels, which is the limit. "
            "Drop it, or group its rare values."
        )


def _check_classes(labels: Collection[Any], rows: int) -> None:
    fractions = any(isinstance(label, float) and not label.is_integer() for label in labels)
    if fractions and len(labels) > max(2, min(rows / 3, MAX_CLASSES)):
        raise DataError("Unknown label type: the target is continuous. Fit a regression instead.")
    if len(labels) > MAX_CLASSES:
        raise DataError(f"The target has more than {MAX_CLASSES:,} classes, which is the limit.")


def numeric_target(target: np.ndarray) -> np.ndarray:
    try:
        if target.dtype.kind in "mM":
            raise TypeError(f"it holds {target.dtype}")
        numbers = np.asarray(target, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"A regression needs numbers in the target y: {error}") from error
    finite = np.isfinite(numbers)
    if not finite.all():
        raise RowError(int(finite.argmin()), _NO_TARGET)
    return numbers


def known_target(target: np.ndarray, labels: list[Any], holder: str) -> np.ndarray:
    """Encode the target of a fitted model: as numbers, or as positions among its labels.

    Args:
        holder: What holds the target, for a message.
    """
    if not labels:
        return numeric_target(target)
    codes, distinct = pd.factorize(target)
    if (codes < 0).any():
        raise RowError(int(codes.argmin()), "the target y is missing.")
    # A model that was fitted to a file may know the number 1 as text.
    known: dict[Any, int] = {level_name(label): at for at, label in enumerate(labels)}
    known |= {label: at for at, label in enumerate(labels)}
    found = list(map(plain_label, distinct))
    positions = [known.get(label, known.get(level_name(label), -1)) for label in found]
    unknown = [level_name(label) for label, at in zip(found, positions, strict=True) if at < 0]
    if unknown:
        raise DataError(
            f"{holder} has labels that the model does not: {listing(unknown)}. "
            f"The model's are {listing(labels)}."
        )
    return np.array(positions, np.int32)[codes]


def checked_weights(weight: np.ndarray) -> np.ndarray:
    if not np.isfinite(weight).all():
        raise DataError("The sample weights hold a missing value or an infinity.")
    if weight.min() < 0:
        raise DataError(f"Negative values in the sample weights, such as {weight.min():g}.")
    return weight
