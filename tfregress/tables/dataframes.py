"""What the columns of a user's DataFrame hold, told from their types."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from tfregress.errors import DataError, DataTypeError, TFRegressWarning
from tfregress.tables.cells import count, matches, values
from tfregress.tables.columns import Column, Kind, level_name
from tfregress.tables.kinds import text_kind
from tfregress.tables.numbers import are_mostly_numbers, look_like_numbers
from tfregress.tables.zones import zone_of_series

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime", "datetime64", "date", "period"}
_ISO_DATE = r"\d{4}-(?:\d\d-\d\d.*|0[1-9]|1[0-2])"


class FrameColumns:
    """Answers for a DataFrame what a `Table` answers for files.

    Attributes:
        categorical: The columns that have a categorical type.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.names = column_names(frame)
        self._frame = frame
        self._dtypes = dict(zip(self.names, frame.dtypes, strict=True))
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._positions.setdefault(name, []).append(position)
        self.categorical = {
            name for name, dtype in self._dtypes.items() if isinstance(dtype, pd.CategoricalDtype)
        }

    def infer(self, name: str) -> Column:
        if len(self._positions[name]) > 1:
            raise DataError(f"Column {name!r} appears more than once.")
        if name in self.categorical:
            return Column(name, Kind.CATEGORY)
        if self._dtypes[name].kind in "biuf":
            return Column(name, Kind.NUMBER)
        return Column(name, _kind(name, self._cells(name)))

    def declared_order(self, name: str) -> tuple[str, ...]:
        if name not in self.categorical:
            return ()
        return tuple(dict.fromkeys(map(level_name, self._dtypes[name].categories)))

    def is_ordered(self, name: str) -> bool:
        return name in self.categorical and bool(self._dtypes[name].ordered)

    def holds_booleans(self, name: str) -> bool:
        """A column of true and false that has gaps may have the type `object`."""
        return self._dtypes[name].kind in "bO" and types.infer_dtype(self._cells(name)) == "boolean"

    def zone(self, name: str) -> str | None:
        return zone_of_series(self._cells(name))

    def _cells(self, name: str) -> pd.Series:
        return self._frame.iloc[:, self._positions[name][0]]


def column_names(frame: pd.DataFrame) -> list[str]:
    return list(map(str, frame.columns.tolist()))


def _kind(name: str, cells: pd.Series) -> Kind:
    content = types.infer_dtype(cells)
    if content in _NUMBERS:
        return Kind.NUMBER
    if content in _DATES:
        return Kind.DATE
    if content in ("complex", "timedelta", "timedelta64"):
        raise DataTypeError(f"Column {name!r} holds {content} values. Convert them to numbers.")
    head = cells.dropna().head(1000)
    return Kind.CATEGORY if head.empty else _text_kind(name, head)


def _text_kind(name: str, cells: pd.Series) -> Kind:
    """Infer the kind of text. ISO dates are dates; other dates, and numbers, are reported."""
    text = pa.array(list(map(str.strip, cells.astype(str).tolist())), pa.string())
    otherwise = "or with .astype('category') if it holds categories."
    kind = text_kind(text)
    if kind is Kind.CATEGORY:
        return kind
    if kind is Kind.DATE:
        if count(matches(text, _ISO_DATE)) + values(text).null_count == len(text):
            return Kind.DATE
        raise DataError(
            f"Column {name!r} holds dates as text. Convert it with pd.to_datetime, {otherwise}"
        )
    numeric = np.asarray(look_like_numbers(text))
    advice = f"Convert it with pd.to_numeric, {otherwise}"
    if numeric.all():
        message = f"Column {name!r} holds numbers as text, and is taken as categories. {advice}"
        warnings.warn(message, TFRegressWarning, stacklevel=2)
    elif are_mostly_numbers(text):
        row = numeric.argmin()
        raise DataError(
            f"Column {name!r} holds mostly numbers, but row {cells.index[row]} holds "
            f"{cells.iloc[row]!r}. {advice}"
        )
    return Kind.CATEGORY
