"""From the columns of a DataFrame to the numbers and codes of a block."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from tfregress.errors import DataError, RowError
from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.tables.cells import CellError, count, matches, values
from tfregress.tables.columns import MISSING_LEVEL, Column, Kind, code_values, days, level_name
from tfregress.tables.dates import parse_dates
from tfregress.tables.levels import LevelStyle, respell


def encode(
    frame: pd.DataFrame, schema: Schema, code_of: Callable[[str, str], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a frame's numbers and codes, given `code_of(column, level)`."""
    places = _places(frame, schema.columns, schema)
    numeric = [place for place in places if place[0].kind != Kind.CATEGORY]
    categorical = [place for place in places if place[0].kind == Kind.CATEGORY]
    codes = np.empty((len(frame), len(categorical)), np.int32)
    for index, (column, position) in enumerate(categorical):
        local, distinct = _factorize(frame.iloc[:, position])
        levels = _levels(list(map(level_name, distinct)), column.name, schema)
        if local.min(initial=0) < 0:
            levels.append(MISSING_LEVEL)
        codes[:, index] = np.array([code_of(column.name, level) for level in levels])[local]
    return _numbers(frame, numeric, schema), codes


def _factorize(cells: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Number the values that occur, with -1 for a missing one. A categorical is not hashed."""
    array = cells.array
    if not isinstance(array, pd.Categorical):
        local, distinct = pd.factorize(cells)
        return local, distinct.tolist()
    shifted = np.add(array.codes, 1, dtype=np.intp)
    occurs = np.bincount(shifted, minlength=len(array.categories) + 1)[1:] > 0
    distinct = array.categories if occurs.all() else array.categories[occurs]
    return np.append(-1, occurs.cumsum() - 1)[shifted], distinct.tolist()


def offsets(frame: pd.DataFrame, schema: Schema) -> np.ndarray | None:
    """Return what each row adds to its linear predictor: the offset plus the log exposure."""
    if not schema.offset_columns:
        return None
    numbers = _numbers(frame, _places(frame, schema.offset_columns, schema), schema)
    return total_offset(numbers, schema, frame.index)


def with_offsets(block: Block, frame: pd.DataFrame, schema: Schema) -> Block:
    """Give new rows any offset, and apart from that the log of any exposure."""
    block = replace(block, offset=offsets(frame, schema))
    if schema.exposure is None:
        return block
    return replace(block, log_exposure=offsets(frame, replace(schema, offset=None)))


def total_offset(numbers: np.ndarray, schema: Schema, labels: pd.Index | range) -> np.ndarray:
    """Add up the numbers of `schema.offset_columns`. An error names its row by `labels`."""
    total = np.zeros(len(numbers))
    for column, cells in zip(schema.offset_columns, numbers.T.astype(np.float64), strict=True):
        is_exposure = column.name == schema.exposure
        with np.errstate(divide="ignore", invalid="ignore"):
            total += np.log(cells) if is_exposure else cells
        valid = np.isfinite(total)
        if not valid.all():
            role = "exposure" if is_exposure else "offset"
            rule = "a number above 0" if is_exposure else "a number"
            row = int(valid.argmin())
            found = "missing" if np.isnan(cells[row]) else f"{cells[row]:g}"
            problem = f"the {role} {column.name!r} is {found}, but it must be {rule}."
            raise RowError(row, problem, f"Row {labels[row]}")
    return total


def _places(
    frame: pd.DataFrame, columns: Sequence[Column], schema: Schema
) -> list[tuple[Column, int]]:
    binding = schema.bind(frame.columns.tolist())
    return [(column, binding.position(column.name)) for column in columns]


def _levels(names: list[str], column: str, schema: Schema) -> list[str]:
    """Respell unknown levels as the file reader would, so that ` EU` matches `EU`."""
    known = schema.level_codes.get(column)
    if not known or all(name in known for name in names):
        return names
    style = LevelStyle(schema.decimal, schema.missing, schema.levels[column])
    respelled = respell(pa.array(names, pa.string()), style).fill_null(MISSING_LEVEL).to_pylist()
    return [new if new in known else name for name, new in zip(names, respelled, strict=True)]


def _numbers(frame: pd.DataFrame, places: list[tuple[Column, int]], schema: Schema) -> np.ndarray:
    positions = [position for _, position in places]
    missing = schema.missing
    if positions != list(range(frame.shape[1])):
        frame = frame.iloc[:, positions]
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes)
    if plain and not missing and all(column.kind == Kind.NUMBER for column, _ in places):
        return frame.to_numpy()  # A view, where the frame holds one array.
    numbers = np.empty(frame.shape, order="F")
    for index, (column, _) in enumerate(places):
        cells = frame.iloc[:, index]
        if cells.dtype.kind == "O" and missing:
            text = cells.astype(str).str.strip()
            cells = cells.astype(object).mask(text.isin(missing))
        if column.kind == Kind.DATE and types.infer_dtype(cells) == "string":
            cells = _written_dates(column.name, cells, schema.day_first.get(column.name))
        read = column_numbers(column, cells)
        numbers[:, index] = read
        if missing:
            numbers[np.isin(read, code_values(missing, column.kind)), index] = np.nan
    return numbers


def _written_dates(name: str, cells: pd.Series, day_first: bool | None) -> pd.Series:
    """Read dates in a file's spellings. ISO dates are left for pandas, which knows more of them."""
    text = values(pa.array(cells, pa.string(), from_pandas=True))
    if count(matches(text, r"\d{4}-?\d\d-?\d\d.*")) + text.null_count == len(text):
        return text.to_pandas()
    try:
        return pd.Series(parse_dates(text, day_first))
    except CellError as error:
        raise DataError(
            f"Column {name!r} must hold dates, and {cells.iloc[error.row]!r} is not clearly one. "
            "Convert the column with pd.to_datetime."
        ) from None


def column_numbers(column: Column, cells: pd.Series) -> np.ndarray:
    try:
        if cells.dtype.kind in "mMc" and column.kind == Kind.NUMBER:
            raise TypeError(f"it holds {cells.dtype}")
        if column.kind == Kind.DATE:
            return days(cells)
        return cells.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].removesuffix(" You might want to try:")
        raise DataError(f"Column {column.name!r} must hold {column.kind}s: {cause}") from error
