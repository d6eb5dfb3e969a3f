"""From a user's columns to the float64 numbers and the text that a TensorFlow graph can take."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfregress.errors import DataError, listing
from tfregress.rows.encoding import encode
from tfregress.rows.schema import Schema


def by_name(x: Any) -> dict[str, Any]:
    """Split a dict, a frame or a matrix into its columns. Those of a matrix are numbered from 0."""
    if isinstance(x, Mapping | pd.DataFrame):
        return {str(name): cells for name, cells in x.items()}
    if hasattr(x, "columns"):  # A frame of Polars, or the like.
        return {name: x[name] for name in getattr(x, "column_names", x.columns)}
    if len(getattr(x, "shape", ())) != 2:
        raise DataError(f"Pass a DataFrame or a dict of columns by name, not a {type(x).__name__}.")
    return {str(position): x[:, position] for position in range(x.shape[1])}


def as_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Put columns of shape `(rows,)` or `(rows, 1)` side by side, whatever their index."""
    series = {name: _as_series(name, cells) for name, cells in columns.items()}
    lengths = {len(cells) for cells in series.values()}
    if len(lengths) > 1:
        raise DataError(f"The columns have different numbers of rows: {listing(sorted(lengths))}.")
    return pd.DataFrame(series)


def check_shape(name: str, shape: tuple[int | None, ...]) -> None:
    if not shape or shape[1:] not in [(), (1,)]:
        raise DataError(f"Column {name!r} must have shape (rows,) or (rows, 1), not {shape}.")


def _as_series(name: str, cells: Any) -> pd.Series:
    if not isinstance(cells, pd.Series):
        # A list of text and NaN would otherwise become all text.
        array = np.asarray(cells, object if isinstance(cells, list | tuple) else None)
        check_shape(name, array.shape)
        cells = pd.Series(array.reshape(-1))
    if cells.dtype.kind in "OS" and pd.api.types.infer_dtype(cells) == "bytes":
        cells = cells.astype(object).str.decode("utf-8", errors="replace")
    return cells.reset_index(drop=True)


def read_cells(frame: pd.DataFrame, schema: Schema, names: Collection[str]) -> dict[str, Any]:
    """Read some inputs as `predict` does: as numbers, as days, or as the texts of their levels."""
    columns = tuple(column for column in schema.inputs if column.name in names)
    schema = replace(schema, columns=columns, exposure=None, offset=None)
    texts: dict[str, dict[str, int]] = {
        name: {} for name in schema.names if name not in schema.number_names
    }

    def code_of(column: str, level: str) -> int:
        return texts[column].setdefault(level, len(texts[column]))

    numbers, codes = encode(frame, schema, code_of)
    cells = dict(zip(schema.number_names, numbers.T.astype(np.float64), strict=True))
    for (name, levels), positions in zip(texts.items(), codes.T, strict=True):
        cells[name] = np.array(list(levels), object)[positions]
    return cells


def iso_text(days: np.ndarray) -> np.ndarray:
    """Spell days since 1970 to the microsecond. A gap is the empty text."""
    times = np.round(np.nan_to_num(days) * 86_400e6).astype("datetime64[us]")
    return np.where(np.isnan(days), "", np.datetime_as_string(times)).astype(object)
