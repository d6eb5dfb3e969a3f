"""What a column can be, and how its cells become the numbers and levels that a model sees."""

import enum
import functools
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

MAX_COLUMNS = 20_000
MAX_LEVELS = 100_000
MAX_CLASSES = 1_000

#: The level of a category whose cell is empty.
MISSING_LEVEL = ""


class Kind(enum.StrEnum):
    NUMBER = "number"
    DATE = "date"
    CATEGORY = "category"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind


def tidy(name: str) -> str:
    """Give one spelling to names that look the same on a screen."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip()


def loose(name: str) -> str:
    """Give one spelling to column names that differ only in letter case and spacing."""
    return " ".join(tidy(name).casefold().split())


def shown_level(level: str) -> str:
    return "(missing)" if level == MISSING_LEVEL else level


def level_name(value: object) -> str:
    """Spell a value as a level, so that 3, 3.0 and "3" are one level."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def days(dates: pd.Series) -> np.ndarray:
    """Count days since 1970-01-01 UTC, with NaN for a missing date. A period is its start."""
    if pd.api.types.infer_dtype(dates) == "period":
        dates = pd.Series(pd.PeriodIndex(dates).start_time)
    epoch = pd.Timestamp(0, unit="s", tz="UTC")
    elapsed = pd.to_datetime(dates, utc=True, format="ISO8601") - epoch
    return np.asarray(elapsed / pd.Timedelta(days=1).as_unit("s"), dtype=np.float64)


@functools.cache
def code_values(codes: tuple[str, ...], kind: Kind) -> np.ndarray:
    """Give the numbers, or the days, that the user's codes for a missing value spell."""
    text = pd.Series(codes, dtype=str)
    if kind is Kind.DATE:
        iso = text[text.str.match(r"\d{4}-\d\d-\d\d")]
        found = days(pd.to_datetime(iso, utc=True, format="ISO8601", errors="coerce"))
    else:
        found = text[text.str.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")].map(float)
    return np.array(found[np.isfinite(found.astype(float))], np.float64)
