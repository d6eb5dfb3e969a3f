"""Columns of numbers that would spoil a fit: row numbers, and codes for a missing value."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfregress.errors import DataError, listing
from tfregress.tables import Column, Kind, Table
from tfregress.tables.columns import level_name

_SAVED_INDEX = re.compile(r"unnamed 1|Unnamed: 0[.\d]*")
_IDS = {"id", "uid", "rowid", "userid", "customerid", "patientid", "subjectid", "recordid"}
_COUNTERS = {
    *("#", "№", "n°", "no", "nr", "num", "number", "sn", "s/n", "sno", "slno", "serial", "seq"),
    *("index", "idx", "row", "rownames", "obs", "observation", "record", "case", "sample", "key"),
    *("subject", "patient", "respondent", "participant", "person", "student", "customer"),
}
_TIMES = {"year", "quarter", "month", "week", "day", "hour", "time", "period"}
_NINES = re.compile(r"9+[6-9](\.9+)?")
_SAMPLE_CELLS = 1_000_000


def is_row_id(table: Table, column: Column, is_first_unnamed: bool) -> bool:
    """Tell whether a column is an ID or a counter, which leaks the target of a sorted file."""
    name = column.name
    words = re.findall(r"[#№]|[^\W_]+°?", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())
    last = words[-1] if words and _TIMES.isdisjoint(words) else ""
    is_index = bool(_SAVED_INDEX.fullmatch(name))
    is_id = last in _IDS
    abbreviates = last.endswith(("id", "nr")) or name.lower().startswith("id")  # patid, idcase
    is_named = abbreviates or last in _COUNTERS or name.lower() in _COUNTERS
    if column.kind != Kind.NUMBER or not (is_index or is_named or is_first_unnamed):
        return False
    cells = np.sort(next(table.frames([column]), {name: []})[name])
    cells = cells[~np.isnan(cells)]
    steps = np.diff(cells)
    if not (len(cells) and (cells % 1 == 0).all() and steps.all()):
        return False
    if is_index or len(cells) <= 4:
        return is_index
    return bool(is_id or (np.median(steps) == 1 and (is_named or cells[0] in (0, 1))))


class MissingCodeSearch:
    """Samples some columns as they are read, and looks for codes such as -999 in the sample."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        self._rate = 1.0
        self._random = np.random.default_rng(0)
        self._sample = np.empty((0, len(names)))
        self._most = min(max(_SAMPLE_CELLS // max(len(names), 1), 500), 50_000)

    def add(self, frame: pd.DataFrame) -> None:
        expected = len(self._sample) + self._rate * len(frame)
        if expected > self._most:
            share = self._most / expected
            self._rate *= share
            self._sample = self._sample[self._random.random(len(self._sample)) < share]
        rows = frame[self._random.random(len(frame)) < self._rate]
        self._sample = np.concatenate([self._sample, rows[self._names].to_numpy(np.float64)])

    def refuse(self, path: object) -> None:
        found = {
            name: missing_codes(cells)
            for name, cells in zip(self._names, self._sample.T, strict=True)
        }
        if names := [name for name, codes in found.items() if codes]:
            codes = sorted({code for name in names for code in found[name]}, key=float)
            more = " and so on" if len(names) > 1 else ""
            raise DataError(
                f"{path}: the repeated value {listing(codes, str)} lies far outside the rest of "
                f"column {listing(names)}, so it looks like a code for a missing value. If it is, "
                f"add {' '.join(f'--missing {code}' for code in codes[:12])}. "
                f"If it is data, add --keep {names[0]!r}{more}."
            )


def missing_codes(cells: np.ndarray) -> list[str]:
    """Find up to three repeated values at either end of a column's range, far from the rest."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    fewest = max(3, counts.sum() / 500)
    codes = []
    for size in range(1, min(4, len(values) - 2)):
        low = values[:size]
        if counts[:size].max() >= fewest and _are_low_codes(low, values[size:], counts[size:]):
            codes += low.tolist()
        if counts[-size:].max() >= fewest and _are_high_codes(values[-size:], values[:-size]):
            codes += values[-size:].tolist()
    return list(dict.fromkeys(map(level_name, codes)))


def _are_low_codes(codes: np.ndarray, rest: np.ndarray, counts: np.ndarray) -> bool:
    gap = rest[0] - codes[-1]
    if codes[-1] >= 0 or not all(code % 1 == 0 or _is_nines(-code) for code in codes):
        return False
    if gap > 3 * np.ptp(rest):
        return True
    if gap <= 10 * np.median(np.diff(rest)):
        return False
    if rest[0] >= 0 and len(rest) > 20:
        return True
    # A few high values widen the range, and must not hide a code far below most of the rows.
    middle = np.quantile(rest, [0.1, 0.9], weights=counts, method="inverted_cdf")
    looks_like_a_code = rest[0] >= 0 or _is_nines(-codes[-1])
    return bool(looks_like_a_code and gap > 3 * np.ptp(middle))


def _are_high_codes(codes: np.ndarray, rest: np.ndarray) -> bool:
    gap = codes[0] - rest[-1]
    if all(map(_is_nines, codes)):
        return bool(gap > 3 * np.ptp(rest))
    return bool(codes[0] > 0 and (codes % 1 == 0).all() and gap > 100 * np.ptp(rest))


def _is_nines(code: float) -> bool:
    return bool(_NINES.fullmatch(level_name(code)))
