"""Dividing rows into segments by the values of one column."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from tfregress.errors import DataError
from tfregress.tables.columns import MISSING_LEVEL, Kind, level_name, shown_level

#: The labels of all the rows, of those that have no value, and of those in the smallest segments.
ALL, MISSING, OTHER = "(all)", shown_level(MISSING_LEVEL), "(other)"
_MOST_SEGMENTS = 10_000
# Numbers are labels if they are this few. Those of a column that the model does not use may be
# codes, if they are whole and have so many rows on average.
_FEW_NUMBERS, _ROWS_FOR_A_CODE = 20, 10
_MOST_PERIODS = 36


@dataclass(frozen=True)
class Segments:
    """The segment of each row.

    Attributes:
        name: That of the column.
        labels: Those of the segments, in order. They are distinct, and none is `ALL`.
        codes: Each row's position among them.
    """

    name: str
    labels: list[Any]
    codes: np.ndarray

    @classmethod
    def of(
        cls, name: str, cells: pd.Series, missing: Collection[str] = (), kind: Kind | None = None
    ) -> Self:
        """Take labels as they are, cut a quantity into tenths, and dates into periods.

        Args:
            missing: The user's codes for a missing value.
            kind: What the model takes the column as, if it uses it.
        """
        try:
            codes, distinct = pd.factorize(cells, sort=True)
        except TypeError as error:
            raise DataError(f"Cannot tell the segments of {name!r} apart: {error}.") from error
        values = pd.Index(distinct)
        is_known = np.ones(len(values), bool)
        if missing or values.dtype.kind == "O":
            is_known = np.array([level_name(v) not in ("", *missing) for v in values], bool)
        rows = np.bincount(codes + 1, minlength=len(values) + 1)[1:]

        if kind == Kind.CATEGORY or isinstance(cells.dtype, pd.CategoricalDtype):
            places, labels = _by_label(values[is_known], rows[is_known])
        else:
            places, labels = _by_content(values[is_known], rows[is_known], kind is None)
        lookup = np.full(len(values) + 1, len(labels), np.int32)
        lookup[np.flatnonzero(is_known)] = places
        if rows[is_known].sum() < len(codes):
            labels.append(MISSING)
        return cls(name, _distinct(labels), lookup[codes])


def _by_content(
    values: pd.Index, rows: np.ndarray, may_be_codes: bool
) -> tuple[np.ndarray, list[Any]]:
    """Return the segment of each of some sorted values, and the segments' labels."""
    kind = types.infer_dtype(values)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        numbers = values.to_numpy(np.float64)
        are_whole = bool((numbers == np.floor(numbers)).all() and np.isfinite(numbers).all())
        most_codes = min(rows.sum() / _ROWS_FOR_A_CODE, _MOST_SEGMENTS)
        are_codes = may_be_codes and are_whole and len(numbers) <= most_codes
        if len(numbers) > _FEW_NUMBERS and not are_codes:
            return _by_tenth(numbers, rows)
        if are_whole:
            values = pd.Index([int(value) for value in values])
    is_iso = kind == "string" and bool(values.str.match(r"\d{4}-\d\d-\d\d").all())
    if len(values) and (is_iso or kind in ("date", "datetime", "datetime64")):
        with suppress(ValueError):  # Then they are labels after all.
            return _by_period(pd.to_datetime(values.str[:10] if is_iso else values))
    return _by_label(values, rows)


def _by_label(values: pd.Index, rows: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if len(values) <= _MOST_SEGMENTS:
        return np.arange(len(values)), values.tolist()
    kept = np.sort(np.argsort(-rows, kind="stable")[:_MOST_SEGMENTS])
    places = np.full(len(values), len(kept))
    places[kept] = np.arange(len(kept))
    return places, [*values[kept].tolist(), OTHER]


def _by_tenth(numbers: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Equal numbers stay together, so there may be fewer than ten segments."""
    before = rows.cumsum() - rows
    _, firsts, places = np.unique(before * 10 // rows.sum(), return_index=True, return_inverse=True)
    lasts = np.append(firsts[1:], len(numbers)) - 1
    ends = np.column_stack([numbers[firsts], numbers[lasts]])
    for digits in range(4, 18):  # The fewest that keep neighbours apart.
        spelled = [[_spell(end, digits) for end in pair] for pair in ends]
        if all(below[1] != above[0] for below, above in pairwise(spelled)):
            break
    return places, [low if low == high else f"{low} to {high}" for low, high in spelled]


def _spell(number: float, digits: int) -> str:
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e17 else f"{number:.{digits}g}"


def _by_period(times: pd.DatetimeIndex) -> tuple[np.ndarray, list[Any]]:
    """Take days, months, quarters or years: the shortest of which there are not too many."""
    local = times.tz_localize(None)
    for length in "DMQY":
        places, periods = pd.factorize(local.to_period(length), sort=True)
        if len(periods) <= _MOST_PERIODS:
            break
    return places, list(map(str, periods))


def _distinct(labels: list[Any]) -> list[Any]:
    """Add a prime to a label that is taken, such as a region that is called `(all)`."""
    taken: dict[Any, None] = {ALL: None}
    for label in labels:
        while label in taken:
            label = f"{label}'"
        taken[label] = None
    return list(taken)[1:]
