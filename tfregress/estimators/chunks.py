"""This worker's share of what `fit` is given, be that in memory or a `tf.data.Dataset`."""

import hashlib
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.errors import DataError, Notice, SettingError, as_data_errors
from tfregress.estimators.inputs import are_positions, as_pandas, checked_chunk
from tfregress.estimators.schemas import declared_classes, formula_schema, plain_schema
from tfregress.fitting.spec import Spec
from tfregress.formula.formula import require
from tfregress.rows import sizes
from tfregress.rows.encoding import column_names
from tfregress.rows.ingest import Chunk
from tfregress.rows.runtime import Team
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind

if TYPE_CHECKING:
    import tensorflow as tf


def is_dataset(X: Any) -> bool:
    """Tell a `tf.data.Dataset` without importing TensorFlow: whoever made one has imported it."""
    if "tensorflow" not in sys.modules:
        return False
    import tensorflow as tf

    return isinstance(X, tf.data.Dataset)


def training_chunks(
    X: Any, y: Any, weight: Any, team: Team, settings: Spec
) -> tuple[Iterator[Chunk], Schema, list[str]]:
    """Return this worker's chunks, their schema, and the names of all their columns."""
    roles, formula = settings.roles, settings.parsed
    if is_dataset(X):
        if y is not None or weight is not None:
            raise DataError("A Dataset brings its own targets and weights: call fit(dataset).")
        chunks = _dataset_chunks(X)
        first = next(chunks)
        rest = chunks
    else:
        X, y = as_pandas(X), as_pandas(y)
        if y is None and formula and formula.has_left and isinstance(X, pd.DataFrame):
            require([formula.target], names := column_names(X))
            y = X[X.columns[names.index(formula.target)]]
        first, rest = checked_chunk(X, y, weight, team.size > 1, bool(roles)), iter(())
        if isinstance(first.features, np.ndarray) and are_positions(roles.values()):
            if formula:
                raise SettingError(
                    f"With a formula and {next(iter(roles))}, X must be a DataFrame."
                )
            first = replace(first, features=pd.DataFrame(first.features, copy=False))
    target = getattr(y, "name", None)
    target = None if target is None else str(target)
    features = first.features
    if settings.formula and isinstance(features, pd.DataFrame) and target in column_names(features):
        own = pd.DataFrame(features).rename(columns=str)
        if not np.array_equal(y, own[target]) and target != getattr(formula, "target", None):
            target = None  # `y = np.sin(X.a)` is named "a" too, but is not that column.
        elif not formula:
            features = own.drop(columns=target)
    if formula:
        schema = formula_schema(features, roles, formula, target)
    else:
        schema = replace(plain_schema(features, roles), target="y" if target is None else target)
    schema = replace(schema, classes=declared_classes(y))
    chunks = itertools.chain([first], rest)
    is_frame = isinstance(first.features, pd.DataFrame)
    names = column_names(first.features) if is_frame else list(schema.names)
    if _same_everywhere(first, team):
        chunks = _own_share(chunks, team)
    counts = settings.weight_kind == "counts"
    return (replace(chunk, counts=counts) for chunk in chunks), schema, names


def droppable_text(X: Any, schema: Schema) -> set[str]:
    """List the text columns that may prove to be identifiers. A categorical type never is."""
    if is_dataset(X) or len(schema.columns) == 1:
        return set()
    return {c.name for c in schema.columns if c.kind == Kind.CATEGORY} - set(schema.levels)


def reading_notices(given: Schema, read: Schema) -> list[Notice]:
    """Say what `ingest` made of the columns, where that may surprise."""
    notices = []
    if len(read.columns) < len(given.columns):
        left_out = [name for name in given.names if name not in read.input_names]
        wording = (
            "Left out as text that is mostly distinct, like an identifier: {}. "
            "A categorical type, as from .astype('category'), keeps a column."
        )
        notices.append(Notice.naming(wording, left_out, is_warning=True))
    return notices


def _dataset_chunks(dataset: "tf.data.Dataset") -> Iterator[Chunk]:
    """Regroup `(features, target[, weight])` batches into chunks. There is always one."""
    import tensorflow as tf

    spec = dataset.element_spec
    if not (isinstance(spec, tuple) and len(spec) in (2, 3)) or spec[1].shape.rank == 0:
        raise DataError("A Dataset must give batches of (features, target). Did you call batch()?")
    rows = 0
    for batch in dataset.rebatch(sizes.DATASET).prefetch(1).as_numpy_iterator():
        yield _shifted(chunk := _batch_chunk(*batch), rows)
        rows += len(chunk.target)
    if not rows:
        yield _batch_chunk(*tf.nest.map_structure(_no_rows, spec))


def _shifted(chunk: Chunk, first: int) -> Chunk:
    return replace(chunk, place=lambda row: f"Row {first + row}")


def _no_rows(spec: "tf.TensorSpec") -> np.ndarray:
    return np.empty([0, *(size or 1 for size in spec.shape[1:])], spec.dtype.as_numpy_dtype)


def _batch_chunk(features: Any, target: np.ndarray, weight: np.ndarray | None = None) -> Chunk:
    def column(values: np.ndarray) -> np.ndarray:
        values = values[:, 0] if values.shape[1:] == (1,) else values
        return np.strings.decode(values.astype(bytes)) if values.dtype == object else values

    if isinstance(features, dict):
        with as_data_errors("the Dataset's features"):
            features = pd.DataFrame({name: column(values) for name, values in features.items()})
    return checked_chunk(features, column(target), None if weight is None else column(weight), True)


def _same_everywhere(first: Chunk, team: Team) -> bool:
    """Tell whether every worker was given all the rows, rather than its own share of them."""
    if team.size == 1:
        return False
    head = first.features[:1000]
    cells = pd.DataFrame(head.data if sparse.issparse(head) else head)
    digest = hashlib.sha256()
    for values in (cells, pd.Series(first.target)):
        digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy())
    return len(set(team.all_gather(digest.hexdigest()))) == 1


def _own_share(chunks: Iterator[Chunk], team: Team) -> Iterator[Chunk]:
    def share(chunk: Chunk) -> Chunk:
        start, stop = (len(chunk.target) * edge // team.size for edge in (team.rank, team.rank + 1))
        weight = None if chunk.weight is None else chunk.weight[start:stop]
        features = getattr(chunk.features, "iloc", chunk.features)[start:stop]
        return Chunk(features, chunk.target[start:stop], weight, lambda at: chunk.place(start + at))

    return map(share, chunks)
