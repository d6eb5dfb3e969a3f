"""This worker's share of what `fit` is given, be that in memory or a `tf.data.Dataset`."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from tfregress.blocks.block import Matrix
from tfregress.blocks.encoding import describe
from tfregress.blocks.ingest import Chunk
from tfregress.blocks.runtime import Team
from tfregress.errors import DataError
from tfregress.estimators.inputs import as_data_errors, checked_chunk
from tfregress.tables.columns import level_name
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
        first, rest = checked_chunk(X, y, weight, allow_empty=team.size > 1), iter(())
    target = getattr(y, "name", None)
    schema = replace(_schema(first.features), target="y" if target is None else str(target))
    chunks = itertools.chain([first], rest)
    return _own_share(chunks, team) if _same_everywhere(first, team) else chunks, schema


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
