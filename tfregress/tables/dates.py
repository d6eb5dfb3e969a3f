"""Dates as people write them: 2024-01-31 and 31/01/2024 and Jan 31, 2024 9:30 PM."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables.cells import count, matches, refuse, values
from tfregress.tables.files import Cells

TIMESTAMP = pa.timestamp("us")
#: The types to which Arrow casts ISO dates, without a zone and with one.
ISO_FORMS = (TIMESTAMP, pa.timestamp("us", "UTC"))

_YEAR = r"(?:\d{4}|\d\d)"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(MONTHS)})[a-zA-Z]*\.?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
# A version such as 1.2.10 is not a date, so a short year needs slashes or a padded day and month.
_YEAR_LAST = rf"\d\d?[-.]\d\d?[-.]\d{{4}}|\d\d?/\d\d?/{_YEAR}|\d\d[-.]\d\d[-.]\d\d"
_NAMED = rf"\d\d?\.?[- ]{_MONTH},?[- ]{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
_NO_DAY = rf"(?:19|20)\d\d-(?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d|{_MONTH}[- ]\d{{4}}"
_TIME = r"\d\d?[:.]\d\d(?:[:.]\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_DOTTED_TIME = r"([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d)"
SHORT_MONTH = (
    rf"(?P<month>(?i:{'|'.join(MONTHS)}))"
    r"(?i:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?(?:[-/ ']| ')(?P<year>\d\d)"
)
_ZONE = r"Z|UTC|[-+]\d\d(?::?\d\d)?"
DATE = (
    rf"(?P<day>{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}|{_NO_DAY})"
    rf"(?:(?:T|,? +)(?P<time>{_TIME}) ?(?P<zone>{_ZONE})?)?"
)

_CLEAR_DAYS = (
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
    *("%Y %m", "%m %Y", "%b %Y", "%B %Y"),
)
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_TIMES = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p")


def look_like_dates(text: Cells) -> Cells:
    return matches(text, DATE)


def are_dotted_times(text: Cells) -> bool:
    """Tell times such as 18.00.00 from dates such as 18.01.24, by one that cannot be a date."""
    day = r"(?:0[1-9]|[12]\d|3[01])"
    month = r"(?:0[1-9]|1[0-2])"
    dates = matches(text, rf"(?:{day}\.{month}|{month}\.{day})\.\d\d")
    return count(dates) < len(text) == count(matches(text, _DOTTED_TIME))


def with_colons(text: Cells) -> Cells:
    return pc.replace_substring_regex(text, f"^{_DOTTED_TIME}$", r"\1:\2:\3")


def are_short_months(text: Cells) -> Cells:
    return matches(text, SHORT_MONTH)


def refuse_unclear_months(text: Cells) -> None:
    """Refuse cells such as Jan-15, unless the column shows that 15 is a year and not a day."""
    parts = pc.extract_regex(text, f"^{SHORT_MONTH}$").drop_null()
    years = np.unique(pc.struct_field(parts, "year").cast(pa.int8()))
    months = len(pc.ascii_lower(pc.struct_field(parts, "month")).unique())
    if not len(years) or years[0] == 0 or years[-1] > 31:
        return
    if not np.ptp(years) + 1 == len(years) < 2 * (months - 1):
        refuse(
            are_short_months(text),
            "may be a month and a year, or a month and a day. Write the year in four digits",
        )


def shows_day_first(text: Cells) -> bool | None:
    """Tell the order of day and month from the numbers above 12, if there are any."""
    above_12 = r"(?:1[3-9]|2\d|3[01])"
    first = count(matches(text, rf"{above_12}[-/.]\d\d?[-/.].*"))
    second = count(matches(text, rf"\d\d?[-/.]{above_12}[-/.].*"))
    return first >= second if first or second else None


def parse_dates(cells: Cells, day_first: bool | None) -> np.ndarray:
    """Turn text into datetime64, in UTC where a zone is given, with NaT for missing."""
    text = values(cells)
    for iso in ISO_FORMS:
        with contextlib.suppress(pa.ArrowInvalid):
            return np.asarray(text.cast(iso))

    text = pc.replace_substring_regex(text, f"^{SHORT_MONTH}$", r"1 \1 \2")
    parts = pc.extract_regex(text, f"^{DATE}$")
    day, time, zone = (pc.struct_field(parts, name) for name in ("day", "time", "zone"))
    day = pc.replace_substring_regex(day, "[-/., ]+", " ")
    day = pc.replace_substring_regex(day, r"(?i)\bsept\b", "Sep")
    by_day, by_month = (_parse(day, _CLEAR_DAYS + order) for order in (_DAY_FIRST, _MONTH_FIRST))
    if day_first is None:
        refuse(
            (by_day < by_month) | (by_day > by_month),
            "may have the day or the month first",
            option="Use --day-first or --month-first.",
        )
        dates = np.where(np.isnat(by_day), by_month, by_day)
    else:
        dates = by_day if day_first else by_month
        refuse(
            np.isnat(dates) & ~(np.isnat(by_day) & np.isnat(by_month)),
            f"does not have the {'day' if day_first else 'month'} first",
            option="Correct it, or use --day-first or --month-first.",
        )
    dates = dates + _since_midnight(time, zone)
    refuse(
        np.isnat(dates) & np.asarray(text.is_valid()),
        "is not a date. Write it like 2024-01-31, or leave it empty",
    )
    return dates


def _since_midnight(time: Cells, zone: Cells) -> np.ndarray:
    time = pc.replace_substring(pc.if_else(pc.equal(time, ""), "0:00", time), " ", "")
    time = pc.replace_substring_regex(time, r"^(\d+)\.(\d+)", r"\1:\2")
    time = pc.replace_substring_regex(time, r"^(\d+:\d+)\.", r"\1:")
    zone = pc.if_else(matches(zone, "|UTC"), "Z", zone)
    zone = pc.replace_substring_regex(zone, r"^([-+]\d\d)$", r"\1:00")
    midnight = np.datetime64("1900-01-01")  # the day that strptime gives to a bare time
    return (_parse(time, _TIMES) - midnight) + (_parse(zone, ["%z"]) - midnight)


def _parse(text: Cells, formats: Sequence[str]) -> np.ndarray:
    """Read each distinct cell by the first format that fits it."""
    codes, distinct = pd.factorize(text.fill_null("").to_pandas())
    parsed = np.full(len(distinct), "NaT", dtype="datetime64[us]")
    for form in formats:
        left = np.isnat(parsed)
        if left.any():
            found = pd.to_datetime(distinct[left], format=form, errors="coerce", utc=True)
            parsed[left] = found.tz_localize(None).as_unit("us")
    return parsed[codes]
