"""This worker's share of what `fit` is given, be that in memory or a `tf.data.Dataset`."""

import hashlib
import itertools
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.errors import DataError, SettingError, as_data_errors, listing
from tfregress.estimators.inputs import are_positions, as_pandas, checked_chunk
from tfregress.estimators.settings import Settings
from tfregress.rows import sizes
from tfregress.rows.block import Matrix
from tfregress.rows.encoding import column_names, describe
from tfregress.rows.ingest import Chunk, plain_label
from tfregress.rows.runtime import Team
from tfregress.tables.columns import Column, Kind, level_name
from tfregress.tables.schema import Schema
from tfregress.terms.formula import Formula, require

if TYPE_CHECKING:
    import tensorflow as tf


def is_dataset(X: Any) -> bool:
    """Tell a `tf.data.Dataset` without importing TensorFlow: whoever made one has imported it."""
    if "tensorflow" not in sys.modules:
        return False
    import tensorflow as tf

    return isinstance(X, tf.data.Dataset)


def training_chunks(
    X: Any, y: Any, weight: Any, team: Team, settings: Settings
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
            target = None  # Arithmetic hands a column's name on, as in `y = np.sin(X.a) + noise`.
        elif not formula:
            features = own.drop(columns=target)
    if formula:
        schema = _formula_schema(features, roles, formula, target)
    else:
        schema = replace(_schema(features, roles), target="y" if target is None else target)
    schema = replace(schema, classes=_declared_classes(y))
    chunks = itertools.chain([first], rest)
    is_frame = isinstance(first.features, pd.DataFrame)
    names = column_names(first.features) if is_frame else list(schema.names)
    return _own_share(chunks, team) if _same_everywhere(first, team) else chunks, schema, names


def droppable_text(X: Any, schema: Schema) -> set[str]:
    """List the columns that may prove to be identifiers. A categorical type is the user's word."""
    if is_dataset(X) or len(schema.columns) == 1:
        return set()
    return {c.name for c in schema.columns if c.kind == Kind.CATEGORY} - set(schema.levels)


def reading_notices(given: Schema, read: Schema) -> list[str]:
    """Say what `ingest` made of the columns and the classes, where that may surprise."""
    notices = []
    if len(read.columns) < len(given.columns):
        left_out = [name for name in given.names if name not in read.input_names]
        notices.append(
            f"Left out as text that is mostly distinct, like an identifier: {listing(left_out)}. "
            "A categorical type, as from .astype('category'), keeps a column."
        )
    if read.labels != sorted(read.labels):
        notices.append(
            f"classes_ has the order of the target's categorical type: {listing(read.labels)}. "
            "scikit-learn's roc_auc_score and log_loss assume sorted labels, so for those, "
            "fit y.astype(str)."
        )
    return notices


def _declared_classes(y: Any) -> np.ndarray | None:
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    if not isinstance(dtype, pd.CategoricalDtype):
        return None
    return np.array(list(map(plain_label, np.asarray(dtype.categories))), object)


def _schema(features: pd.DataFrame | Matrix, roles: Mapping[str, Any]) -> Schema:
    if not isinstance(features, pd.DataFrame):
        if roles:
            raise SettingError(
                f"{next(iter(roles))} names a column, so X must be a DataFrame. In a dense array, "
                "give the column's position, counted from 0."
            )
        return Schema.of_matrix(features.shape[1])
    if roles:
        _check_roles(names := features.columns.map(str), roles)
        features = features.drop(columns=features.columns[names.isin(roles.values())])
        if not features.shape[1]:
            raise DataError(f"X has no column to predict from, other than {listing(names)}.")
    columns = describe(features)
    return Schema(columns, levels=_declared_levels(features, columns), **roles)


def _formula_schema(
    features: pd.DataFrame | Matrix, roles: Mapping[str, Any], formula: Formula, target: str | None
) -> Schema:
    """Describe only the columns that a formula uses. A matrix is always taken whole."""
    if target is not None:
        formula.check_target(target)
    elif formula.target != "y":
        target = formula.target
    if not isinstance(features, pd.DataFrame):
        schema = replace(_schema(features, roles), target=target or "y")
        formula.features(schema.names, {})
        if formula.categorical:
            raise DataError("C() makes a column a category, so X must be a DataFrame.")
        return schema
    _check_roles(present := column_names(features), roles)
    names = formula.features(present, roles if target is None else {**roles, "target": target})
    described = {c.name: c for c in describe(features, set(names) - set(formula.categorical))}

    def infer(name: str) -> Column:
        return described.get(name) or describe(features, [name])[0]

    columns = tuple(formula.column(name, infer) for name in names)
    orders = _declared_levels(features, columns)
    return formula.ordered(Schema(columns, target=target or "y", levels=orders, **roles))


def _check_roles(names: Collection[str], roles: Mapping[str, Any]) -> None:
    for role, name in roles.items():
        if name not in names:
            raise DataError(f"X has no column {name!r} for {role}. It has {listing(names)}.")


def _declared_levels(frame: pd.DataFrame, columns: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    if not (categories := {column.name for column in columns if column.kind == Kind.CATEGORY}):
        return {}
    return {
        name: tuple(dict.fromkeys(map(level_name, dtype.categories)))
        for name, dtype in zip(column_names(frame), frame.dtypes, strict=True)
        if name in categories and isinstance(dtype, pd.CategoricalDtype)
    }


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
    return len(set(team.share(lambda: (digest.hexdigest(),)))) == 1


def _own_share(chunks: Iterator[Chunk], team: Team) -> Iterator[Chunk]:
    def share(chunk: Chunk) -> Chunk:
        start, stop = (len(chunk.target) * edge // team.size for edge in (team.rank, team.rank + 1))
        weight = None if chunk.weight is None else chunk.weight[start:stop]
        features = getattr(chunk.features, "iloc", chunk.features)[start:stop]
        return Chunk(features, chunk.target[start:stop], weight, lambda at: chunk.place(start + at))

    return map(share, chunks)
