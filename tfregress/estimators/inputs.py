"""What `fit` and `predict` are given, in memory or as a Dataset: checked, and cut into chunks."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from tfregress.errors import DataError, Notice, SettingError, as_data_errors, listing
from tfregress.fitting.monotone import directions_by_column
from tfregress.fitting.planner import Choices, ColumnPlan, plan_columns, plan_matrix
from tfregress.fitting.spec import Spec
from tfregress.formula.formula import AUTO, require
from tfregress.rows import sizes
from tfregress.rows.block import Matrix, dense
from tfregress.rows.ingest import Chunk, own_share, plain_label
from tfregress.rows.runtime import Team
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind, code_values
from tfregress.tables.dataframes import FrameColumns, column_names


def as_pandas(data: Any) -> Any:
    """Convert a frame or a series of Polars, Arrow and the like. Anything else stays as it is."""
    if data is None or isinstance(data, np.ndarray | pd.DataFrame | pd.Series | list):
        return data
    if isinstance(data, pa.RecordBatch | pa.Array):
        data = pa.table(data) if isinstance(data, pa.RecordBatch) else pa.chunked_array([data])
    with as_data_errors("the frame"):
        wrapped = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.Series):
            column = as_pandas(wrapped.to_frame().to_native()).iloc[:, 0]
            return column.rename(wrapped.name or None)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        if not isinstance(wrapped, nw.DataFrame):
            return data
        frame = wrapped.to_pandas()
    for name, dtype in frame.dtypes.items():
        # The order of an unordered dictionary is only that in which its values were met.
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
    return frame


def prediction_features(X: Any, schema: Schema, estimator: str) -> pd.DataFrame | Matrix:
    """Leave a DataFrame to be matched by name, and check that anything else has the right width."""
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame) and schema.named:
        return X
    roles = [*(column.name for column in schema.offset_columns), *schema.cluster_names]
    numbered = are_positions(roles) and are_positions(schema.names)
    if schema.offset_columns and not numbered:
        raise DataError(f"This model needs a DataFrame, with {schema.offset_columns[0].name!r}.")
    if schema.levels or schema.date_names:
        raise DataError("This model has text or date columns, so it needs a DataFrame.")
    matrix = _matrix(X, allow_empty=True)
    width = len({*schema.names, *roles}) if numbered else len(schema.columns)
    if matrix.shape[1] != width:
        raise DataError(
            f"X has {matrix.shape[1]} features, but {estimator} is expecting "
            f"{width} features as input."
        )
    if numbered:
        return pd.DataFrame(dense(matrix), copy=False)
    return _blank_codes(matrix, code_values(schema.missing, Kind.NUMBER))


def are_positions(names: Collection[str]) -> bool:
    """Tell whether some columns are known by their positions, as those of an array are."""
    return bool(names) and all(map(str.isdecimal, names))


def _blank_codes(matrix: Matrix, codes: np.ndarray) -> Matrix:
    if not len(codes):
        return matrix
    if sparse.issparse(matrix) and not (0 in codes or np.isin(matrix.data, codes).any()):
        return matrix
    matrix = dense(matrix)
    return np.where(np.isin(matrix, codes), np.nan, matrix)


def _unmasked(values: Any) -> Any:
    return values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else values


def _matrix(X: Any, allow_empty: bool) -> Matrix:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # `check_array` would take a tenth of a small fit's time.
    with as_data_errors("X"):
        matrix = check_array(
            _unmasked(X),
            accept_sparse="csr",
            ensure_all_finite=False,
            ensure_min_samples=int(not allow_empty),
        )
        if not sparse.issparse(matrix):
            kind = matrix.dtype.kind
            if kind in "biuf":
                return matrix
            return matrix.astype(np.float64, casting="unsafe" if kind == "O" else "safe")
    if not np.isfinite(matrix.data).all():
        raise DataError("A sparse X cannot hold NaN or an infinity.")
    return sparse.csr_array(matrix)


def checked_chunk(X: Any, y: Any, weight: Any, allow_empty: bool, by_name: bool = False) -> Chunk:
    """Check the rows. A frame of numbered columns is a matrix, unless some are wanted by name."""
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    framed = isinstance(X, pd.DataFrame) and X.shape[1] > 0
    if framed and isinstance(X.columns, pd.RangeIndex) and not by_name:
        framed = not all(dtype.kind in "biuf" for dtype in X.dtypes)
    features = X if framed else _matrix(X, allow_empty)
    with as_data_errors("y"):
        flat = np.asarray(_unmasked(y))
        if flat.dtype.kind == "U" and isinstance(y, list | tuple):
            flat = np.asarray(y, object)  # Or a NaN among the labels would become the text "nan".
        target = column_or_1d(flat, warn=True) if flat.ndim != 1 or flat.dtype.kind == "c" else flat
    with as_data_errors("sample_weight"):
        weight = None if weight is None else np.asarray(weight, np.float64)
    rows = features.shape[0]
    for name, values in (("y", target), ("sample_weight", weight)):
        if values is not None and values.shape != (rows,):
            raise DataError(
                f"X has {rows:,} rows, but {name} has shape {values.shape}: "
                "their lengths are inconsistent."
            )
    labels = X.index if isinstance(X, pd.DataFrame) else range(rows)
    return Chunk(features, target, weight, lambda row: f"Row {labels[row]}")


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
) -> tuple[Iterator[Chunk], ColumnPlan, list[str]]:
    """Return this worker's chunks, the plan for their columns, and the names of all of those."""
    rest: Iterator[Chunk] = iter(())
    if is_dataset(X):
        if y is not None or weight is not None:
            raise DataError("A Dataset brings its own targets and weights: call fit(dataset).")
        rest = _dataset_chunks(X)
        first = next(rest)
    else:
        X = as_pandas(X)
        _refuse_index(X, spec)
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


def reading_notices(plan: ColumnPlan, read: Schema) -> list[Notice]:
    """Say what `ingest` made of the columns, where that may surprise."""
    left_out = plan.identifiers(read)
    if not left_out:
        return []
    wording = (
        "Left out as text that is mostly distinct, like an identifier: {}. "
        "A categorical type, as from .astype('category'), keeps a column."
    )
    return [Notice.naming(wording, left_out, is_warning=True)]


def _refuse_index(X: Any, spec: Spec) -> None:
    """A series often has its dates in the index, and a model reads only columns."""
    if not isinstance(X, pd.DataFrame):
        return
    advice = "X.reset_index() makes a column of its index, which a model does not read."
    if X.columns.empty:
        raise DataError(f"X has no columns. {advice}")
    for name in X.index.names:
        if spec.parsed and name in spec.parsed.named and name not in column_names(X):
            raise DataError(f"The formula names {name!r}, which is not a column. {advice}")


def _formula_target(X: Any, spec: Spec) -> pd.Series | None:
    """Return the column on the left of the formula, if there is one."""
    formula = spec.parsed
    if not (formula and formula.has_left and isinstance(X, pd.DataFrame)):
        return None
    names = column_names(X)
    require([formula.target], names)
    return X[X.columns[names.index(formula.target)]]


def _plan(features: pd.DataFrame | Matrix, y: Any, spec: Spec) -> tuple[ColumnPlan, list[str]]:
    """Plan the columns, and list them all."""
    target = _target_name(features, y, spec)
    # Without a formula, X is all features, even a column that is named like y.
    choices = Choices(
        target if spec.formula else None, spec.parsed, spec.roles, is_auto=spec.formula == AUTO
    )
    if isinstance(features, pd.DataFrame):
        columns = FrameColumns(features)
        names = columns.names
        monotone = directions_by_column(spec.monotonic_cst, names, named=True)
        plan = _plan_frame(columns, replace(choices, monotone=monotone))
    else:
        plan = plan_matrix(features, choices)
        names = list(plan.schema.names)
        if spec.monotonic_cst is not None:
            monotone = directions_by_column(spec.monotonic_cst, names, named=False)
            plan = plan.declaring(monotone=monotone)
    if target is None:
        target = plan.schema.target
    return plan.declaring(target=target, classes=_declared_classes(y)), names


def _plan_frame(columns: FrameColumns, choices: Choices) -> ColumnPlan:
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
