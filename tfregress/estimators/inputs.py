"""What `fit` and `predict` are given, checked and turned into chunks."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from tfregress.blocks.block import Matrix
from tfregress.blocks.encoding import describe
from tfregress.blocks.ingest import Chunk
from tfregress.blocks.runtime import Team
from tfregress.errors import DataError, DataTypeError, TFRegressError
from tfregress.tables.columns import Kind, level_name
from tfregress.tables.schema import Schema

_DATASET_CHUNK_ROWS = 2**14


def training_chunks(X: Any, y: Any, weight: Any, team: Team) -> tuple[Iterator[Chunk], Schema]:
    """Return this worker's chunks, and the columns that they have."""
    if isinstance(X, tf.data.Dataset):
        if y is not None or weight is not None:
            raise DataError("A Dataset brings its own targets and weights: call fit(dataset).")
        chunks = _dataset_chunks(X)
        first = next(chunks)
        rest = chunks
    else:
        first, rest = _chunk(X, y, weight, allow_empty=team.size > 1), iter(())
    target = getattr(y, "name", None)
    schema = replace(_schema(first.features), target="y" if target is None else str(target))
    chunks = itertools.chain([first], rest)
    return _own_share(chunks, team) if _same_everywhere(first, team) else chunks, schema


def prediction_features(X: Any, schema: Schema, estimator: str) -> pd.DataFrame | Matrix:
    """Leave a DataFrame to be matched by name, and check that anything else has the right width."""
    if isinstance(X, pd.DataFrame) and schema.named:
        return X
    if schema.levels or any(column.kind == Kind.DATE for column in schema.columns):
        raise DataError("This model has text or date columns, so it needs a DataFrame.")
    matrix = _matrix(X, allow_empty=True)
    if matrix.shape[1] != len(schema.columns):
        raise DataError(
            f"X has {matrix.shape[1]} features, but {estimator} is expecting "
            f"{len(schema.columns)} features as input."
        )
    return matrix


@contextmanager
def _as_data_errors(what: str) -> Iterator[None]:
    try:
        yield
    except TFRegressError:
        raise
    except (TypeError, ValueError) as error:
        kind = DataTypeError if isinstance(error, TypeError) else DataError
        hint = (
            " Pass text columns in a DataFrame." if what == "X" and "string" in str(error) else ""
        )
        raise kind(f"Cannot use {what}: {error}{hint}") from error


def _matrix(X: Any, allow_empty: bool) -> Matrix:
    with _as_data_errors("X"):
        matrix = check_array(
            X, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=int(not allow_empty)
        )
        if not sparse.issparse(matrix):
            return (
                matrix
                if matrix.dtype.kind in "biuf"
                else matrix.astype(
                    np.float64, casting="unsafe" if matrix.dtype.kind == "O" else "safe"
                )
            )
    if not np.isfinite(matrix.data).all():
        raise DataError("A sparse X cannot hold NaN or an infinity.")
    return sparse.csr_array(matrix)


def _chunk(X: Any, y: Any, weight: Any, allow_empty: bool) -> Chunk:
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    framed = isinstance(X, pd.DataFrame) and X.shape[1] > 0
    if framed and isinstance(X.columns, pd.RangeIndex):
        framed = not all(dtype.kind in "biuf" for dtype in X.dtypes)
    features = X if framed else _matrix(X, allow_empty)
    with _as_data_errors("y"):
        flat = np.asarray(y)
        target = column_or_1d(flat, warn=True) if flat.ndim != 1 or flat.dtype.kind == "c" else flat
    with _as_data_errors("sample_weight"):
        weight = None if weight is None else np.asarray(weight, np.float64)
    rows = features.shape[0]
    for name, values in (("y", target), ("sample_weight", weight)):
        if values is not None and values.shape != (rows,):
            raise DataError(
                f"X has {rows:,} rows, but {name} has shape {values.shape}: "
                "their lengths are inconsistent."
            )
    return Chunk(features, target, weight)


def _schema(features: pd.DataFrame | Matrix) -> Schema:
    if not isinstance(features, pd.DataFrame):
        return Schema.of_matrix(features.shape[1])
    orders = {
        str(name): tuple(dict.fromkeys(map(level_name, dtype.categories)))
        for name, dtype in features.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    return Schema(describe(features), levels=orders)


def _dataset_chunks(dataset: tf.data.Dataset) -> Iterator[Chunk]:
    """Regroup `(features, target[, weight])` batches into chunks. There is always one."""
    spec = dataset.element_spec
    if not (isinstance(spec, tuple) and len(spec) in (2, 3)) or spec[1].shape.rank == 0:
        raise DataError("A Dataset must give batches of (features, target). Did you call batch()?")
    empty = True
    for batch in dataset.rebatch(_DATASET_CHUNK_ROWS).prefetch(1).as_numpy_iterator():
        empty = False
        yield _batch_chunk(*batch)
    if empty:
        yield _batch_chunk(*tf.nest.map_structure(_no_rows, spec))


def _no_rows(spec: tf.TensorSpec) -> np.ndarray:
    return np.empty([0, *(size or 1 for size in spec.shape[1:])], spec.dtype.as_numpy_dtype)


def _batch_chunk(features: Any, target: np.ndarray, weight: np.ndarray | None = None) -> Chunk:
    def column(values: np.ndarray) -> np.ndarray:
        values = values[:, 0] if values.shape[1:] == (1,) else values
        return np.strings.decode(values.astype(bytes)) if values.dtype == object else values

    if isinstance(features, dict):
        with _as_data_errors("the Dataset's features"):
            features = pd.DataFrame({name: column(values) for name, values in features.items()})
    return _chunk(features, column(target), None if weight is None else column(weight), True)


def _same_everywhere(first: Chunk, team: Team) -> bool:
    """Tell whether every worker was given all the rows, rather than its own share of them."""
    if team.size == 1:
        return False
    head = first.features[:1000]
    cells = pd.DataFrame(head.data if sparse.issparse(head) else head)
    digest = hashlib.sha256()
    for values in (cells, pd.Series(first.target)):
        digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy())
    return len(set(team.share(lambda: (digest.hexdigest(),)))) == 1


def _own_share(chunks: Iterator[Chunk], team: Team) -> Iterator[Chunk]:
    for chunk in chunks:
        rows = slice(
            *(len(chunk.target) * edge // team.size for edge in (team.rank, team.rank + 1))
        )
        weight = None if chunk.weight is None else chunk.weight[rows]
        features = (
            chunk.features.iloc if isinstance(chunk.features, pd.DataFrame) else chunk.features
        )
        yield Chunk(features[rows], chunk.target[rows], weight)
