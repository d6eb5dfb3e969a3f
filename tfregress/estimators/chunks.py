"""What `fit` is given, in memory or as a `tf.data.Dataset`, as chunks and a plan of columns."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tfregress.errors import DataError, Notice, SettingError, as_data_errors, listing
from tfregress.estimators.inputs import are_positions, as_pandas, checked_chunk
from tfregress.fitting.planner import Choices, Plan, plan_columns, plan_matrix
from tfregress.fitting.spec import Spec
from tfregress.formula.formula import require
from tfregress.rows import sizes
from tfregress.rows.block import Matrix
from tfregress.rows.ingest import Chunk, own_share, plain_label
from tfregress.rows.runtime import Team
from tfregress.rows.schema import Schema
from tfregress.tables.dataframes import FrameColumns, column_names

if TYPE_CHECKING:
    import tensorflow as tf


def is_dataset(X: Any) -> bool:
    """Tell a `tf.data.Dataset` without importing TensorFlow: whoever made one has imported it."""
    if "tensorflow" not in sys.modules:
        return False
    import tensorflow as tf

    return isinstance(X, tf.data.Dataset)


def training_chunks(
    X: Any, y: Any, weight: Any, team: Team, spec: Spec
) -> tuple[Iterator[Chunk], Plan, list[str]]:
    """Return this worker's chunks, the plan for their columns, and the names of all of those."""
    rest: Iterator[Chunk] = iter(())
    if is_dataset(X):
        if y is not None or weight is not None:
            raise DataError("A Dataset brings its own targets and weights: call fit(dataset).")
        rest = _dataset_chunks(X)
        first = next(rest)
    else:
        X = as_pandas(X)
        y = _formula_target(X, spec) if y is None else as_pandas(y)
        first = checked_chunk(X, y, weight, allow_empty=team.size > 1, by_name=bool(spec.roles))
        if isinstance(first.features, np.ndarray) and are_positions(spec.roles.values()):
            if spec.parsed:
                role = next(iter(spec.roles))
                raise SettingError(f"With a formula and {role}, X must be a DataFrame.")
            first = replace(first, features=pd.DataFrame(first.features, copy=False))

    plan, names = _plan(first.features, y, spec)
    if is_dataset(X) or len(plan.schema.columns) == 1:
        plan = replace(plan, droppable=frozenset())
    counts = spec.weight_kind == "counts"
    return (replace(chunk, counts=counts) for chunk in own_share(first, rest, team)), plan, names


def reading_notices(plan: Plan, read: Schema) -> list[Notice]:
    """Say what `ingest` made of the columns, where that may surprise."""
    left_out = plan.identifiers(read)
    if not left_out:
        return []
    wording = (
        "Left out as text that is mostly distinct, like an identifier: {}. "
        "A categorical type, as from .astype('category'), keeps a column."
    )
    return [Notice.naming(wording, left_out, is_warning=True)]


def _formula_target(X: Any, spec: Spec) -> pd.Series | None:
    """Return the column on the left of the formula, if there is one."""
    formula = spec.parsed
    if not (formula and formula.has_left and isinstance(X, pd.DataFrame)):
        return None
    names = column_names(X)
    require([formula.target], names)
    return X[X.columns[names.index(formula.target)]]


def _plan(features: pd.DataFrame | Matrix, y: Any, spec: Spec) -> tuple[Plan, list[str]]:
    """Plan the columns, and list them all."""
    target = _target_name(features, y, spec)
    # Without a formula, X is all features, even a column that is named like y.
    choices = Choices(target if spec.formula else None, spec.parsed, spec.roles)
    if isinstance(features, pd.DataFrame):
        columns = FrameColumns(features)
        plan = _plan_frame(columns, choices)
        names = columns.names
    else:
        plan = plan_matrix(features, choices)
        names = list(plan.schema.names)
    if target is None:
        target = plan.schema.target
    return plan.declaring(target=target, classes=_declared_classes(y)), names


def _plan_frame(columns: FrameColumns, choices: Choices) -> Plan:
    for role, name in choices.roles.items():
        if name not in columns.names:
            raise DataError(
                f"X has no column {name!r} for {role}. It has {listing(columns.names)}."
            )
    plan = plan_columns(columns, choices)
    if not plan.schema.columns:
        raise DataError(f"X has no column to predict from, other than {listing(columns.names)}.")
    # A column of a categorical type is never an identifier.
    return replace(plan, droppable=plan.droppable - columns.categorical)


def _target_name(features: pd.DataFrame | Matrix, y: Any, spec: Spec) -> str | None:
    """Take the name of `y`, unless a formula would mistake another column for it."""
    if getattr(y, "name", None) is None:
        return None
    name = str(y.name)
    if not (spec.formula and isinstance(features, pd.DataFrame)):
        return name
    if name not in column_names(features) or (spec.parsed and spec.parsed.target == name):
        return name
    # `y = np.sin(X.a)` is named "a" too, but is not that column.
    return name if np.array_equal(y, features.rename(columns=str)[name]) else None


def _declared_classes(y: Any) -> np.ndarray | None:
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    if not isinstance(dtype, pd.CategoricalDtype):
        return None
    return np.array(list(map(plain_label, np.asarray(dtype.categories))), object)


def _dataset_chunks(dataset: "tf.data.Dataset") -> Iterator[Chunk]:
    """Regroup `(features, target[, weight])` batches into chunks. There is always one."""
    import tensorflow as tf

    element = dataset.element_spec
    if not (isinstance(element, tuple) and len(element) in (2, 3)) or element[1].shape.rank == 0:
        raise DataError("A Dataset must give batches of (features, target). Did you call batch()?")
    rows = 0
    for batch in dataset.rebatch(sizes.DATASET).prefetch(1).as_numpy_iterator():
        chunk = _batch_chunk(*batch)
        yield _shifted(chunk, rows)
        rows += len(chunk.target)
    if not rows:
        yield _batch_chunk(*tf.nest.map_structure(_no_rows, element))


def _shifted(chunk: Chunk, first: int) -> Chunk:
    return replace(chunk, place=lambda row: f"Row {first + row}")


def _no_rows(tensor: "tf.TensorSpec") -> np.ndarray:
    return np.empty([0, *(size or 1 for size in tensor.shape[1:])], tensor.dtype.as_numpy_dtype)


def _batch_chunk(features: Any, target: np.ndarray, weight: np.ndarray | None = None) -> Chunk:
    def column(values: np.ndarray) -> np.ndarray:
        values = values[:, 0] if values.shape[1:] == (1,) else values
        return np.strings.decode(values.astype(bytes)) if values.dtype == object else values

    if isinstance(features, dict):
        with as_data_errors("the Dataset's features"):
            features = pd.DataFrame({name: column(values) for name, values in features.items()})
    return checked_chunk(features, column(target), None if weight is None else column(weight), True)
