"""What `fit` and `predict` are given, checked."""

from collections.abc import Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from tfregress.errors import DataError, as_data_errors
from tfregress.rows.block import Matrix, dense
from tfregress.rows.ingest import Chunk
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind, code_values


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
    if schema.levels or any(column.kind == Kind.DATE for column in schema.columns):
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
