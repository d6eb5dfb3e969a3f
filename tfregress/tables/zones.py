"""The time zone of a column of times, and the offsets from UTC that a zone's clocks have."""

import contextlib
import datetime
import functools
import zoneinfo
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables.cells import CellError, count, matches, values
from tfregress.tables.dates import parse_dates
from tfregress.tables.files import Cells

_OFFSET = r"[-+]\d\d(?::?\d\d)?"
_DAY = 86_400
_WEEK = 7 * _DAY
_YEAR = 365 * _DAY
# Clocks are followed from 1900 to 2100, in seconds since 1970.
_FIRST, _LAST = -70 * _YEAR, 131 * _YEAR
_ENOUGH_TIMES = 2000


def spread_out(rows: int) -> np.ndarray:
    """Choose enough rows to show a column's offsets, the first and the last among them."""
    return np.linspace(0, rows - 1, min(rows, _ENOUGH_TIMES)).astype(np.intp)


def has_offsets(text: Cells) -> bool:
    return count(_with_offset(values(text))) > 0


def zone_of_text(pieces: Iterable[Cells], day_first: bool | None = None) -> str | None:
    """Find the zone whose clocks show times such as `2024-07-01 08:00-04:00`, if there is one.

    Zones that agree on all those times may differ in later years. The commonest rules then win.
    """
    shown = np.hstack([np.empty((2, 0), np.int64), *(_offsets(one, day_first) for one in pieces)])
    if not shown[1].any():
        return None
    if not np.ptp(shown[1]):
        hours, minutes = divmod(abs(int(shown[1, 0])) // 60, 60)
        return f"{'-' if shown[1, 0] < 0 else '+'}{hours:02}:{minutes:02}"
    pairs = shown[:, spread_out(shown.shape[1])].T.tolist()
    latest = int(shown[0].max())
    rules = {}
    for name in sorted(zoneinfo.available_timezones()):
        zone = zoneinfo.ZoneInfo(name)
        if all(_offset(zone, moment) == offset for moment, offset in pairs):
            rules[name] = tuple(_changes(zone, latest, latest + 3 * _YEAR))
    alike = Counter(rules.values())
    return max(rules, key=lambda name: alike[rules[name]], default=None)


def _with_offset(text: Cells) -> Cells:
    return matches(text, rf".*[T ]\d\d?[:.]\d\d.*{_OFFSET}")


def _offsets(cells: Cells, day_first: bool | None) -> np.ndarray:
    """Return `[2, times]` seconds: some of the times, since 1970 in UTC, and their offsets."""
    text = values(cells.take(spread_out(len(cells))))
    text = text.filter(_with_offset(text))
    with contextlib.suppress(CellError):  # Reading the rows reports it, and says where it is.
        local = parse_dates(pc.replace_substring_regex(text, f" ?{_OFFSET}$", ""), day_first)
        moments = parse_dates(text, day_first)
        seconds = np.array([local, moments], "datetime64[s]").astype(np.int64)
        seconds = seconds[:, (seconds[1] > _FIRST) & (seconds[1] < _LAST)]
        return np.array([seconds[1], seconds[0] - seconds[1]])
    return np.empty((2, 0), np.int64)


@functools.cache
def clock_of(zone: str) -> np.ndarray:
    """Return `[2, changes]` days: when each of a zone's offsets starts, since 1970, and its size.

    Each starts a moment early, so that rounding cannot put a time on the hour before it.
    """
    starts, offsets = np.transpose(_changes(pd.DatetimeTZDtype(tz=zone).tz, _FIRST, _LAST))
    return np.array([starts - 0.001, offsets]) / _DAY


def _changes(zone: datetime.tzinfo, first: int, last: int) -> list[tuple[int, int]]:
    """List the first second of each offset, with that offset. It looks once a week, and bisects."""
    changes = [(first, _offset(zone, first))]
    for after in range(first, last, _WEEK):
        if _offset(zone, after) != changes[-1][1]:
            before = after - _WEEK
            while after - before > 1:
                middle = (before + after) // 2
                if _offset(zone, middle) == changes[-1][1]:
                    before = middle
                else:
                    after = middle
            changes.append((after, _offset(zone, after)))
    return changes


def _offset(zone: datetime.tzinfo, second: int) -> int:
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(seconds=second)
    return int((moment.astimezone(zone).utcoffset() or datetime.timedelta()).total_seconds())


def zone_of_series(cells: pd.Series) -> str | None:
    """Take the zone that a column's type names, or else the one that its times show."""
    zone = getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None)
    name = zone if isinstance(zone, str) else getattr(zone, "key", None)
    if name or (zone is None and cells.dtype.kind == "M"):
        return name
    text = cells.iloc[spread_out(len(cells))].dropna().map(str)
    return zone_of_text([pa.array(text.tolist(), pa.string())])
