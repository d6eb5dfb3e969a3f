"""The reader's rules for levels and dates, as TensorFlow operations that need nothing else.

A cell is read as `tables.levels.respell` reads it. All columns share one hash table, whose keys
start with the column's number, so the graph does not grow with the columns.
"""

import unicodedata
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfregress.layers.term_effect import checked
from tfregress.rows.schema import Schema
from tfregress.tables.cells import NO_VALUE
from tfregress.tables.dates import DATE, MONTHS, SHORT_MONTH
from tfregress.tables.levels import fraction_pattern, missing_levels, spellings_of

_SPACE = r"[\s\p{Z}\x0b\x1c-\x1f\x85]"
_ABSENT = -2


def strip(text: tf.Tensor) -> tf.Tensor:
    """Remove the padding that Python's `str.strip` does."""
    return tf.strings.regex_replace(text, f"^{_SPACE}+|{_SPACE}+$", "")


class LevelLookup(tf.Module):
    """Maps `[batch, columns]` text to each level's position, or to -1 for an unseen level."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._fraction = fraction_pattern(schema.decimal)
        self._columns = len(schema.levels)
        entries: dict[str, int] = {}
        for column, codes in enumerate(schema.level_codes.values()):
            spellings, numbers = spellings_of(codes, missing_levels(schema.missing))
            entries |= {f"{column}:{text}": code for text, code in spellings.items()}
            entries |= {f"{column}#{_bits(number)}": code for number, code in numbers.items()}
        self._table = _table(entries, np.int64(_ABSENT))
        letters = _decompositions(level for levels in schema.levels.values() for level in levels)
        self._letters = _table(letters, "") if letters else None

    def __call__(self, cells: tf.Tensor) -> tf.Tensor:
        codes = self._find(":", cells)
        return tf.cond(
            tf.reduce_any(codes == _ABSENT), lambda: self._respell(cells, codes), lambda: codes
        )

    def _find(self, mark: str, cells: tf.Tensor) -> tf.Tensor:
        prefixes = tf.constant([f"{column}{mark}" for column in range(self._columns)])
        return self._table.lookup(prefixes + cells)

    def _respell(self, cells: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        text = tf.strings.regex_replace(strip(cells), r"\xa0", " ")
        if self._letters is not None:
            letters = tf.strings.unicode_split(tf.reshape(text, [-1]), "UTF-8")
            parts = self._letters.lookup(letters.values)
            letters = letters.with_values(tf.where(parts == "", letters.values, parts))
            text = tf.reshape(tf.strings.reduce_join(letters, axis=1), tf.shape(cells))
        codes = tf.where(codes == _ABSENT, self._find(":", text), codes)

        is_fraction = tf.strings.regex_full_match(text, self._fraction)
        digits = tf.strings.regex_replace(tf.where(is_fraction, text, "0"), ",", ".")
        numbers = tf.strings.to_number(digits, tf.float64)
        bits = tf.bitcast(tf.where(numbers == 0, tf.zeros_like(numbers), numbers), tf.int64)
        by_value = self._find("#", tf.strings.as_string(bits))
        return tf.maximum(tf.where((codes == _ABSENT) & is_fraction, by_value, codes), -1)


def _decompositions(levels: Iterable[str]) -> dict[str, str]:
    """Give the Unicode form NFD of each character that could be part of these levels."""
    text = "".join(levels)
    if text.isascii():
        return {}
    used = set(unicodedata.normalize("NFD", text))
    composed = filter(lambda c: not unicodedata.is_normalized("NFD", c), map(chr, range(0x2FA1E)))
    forms = {letter: unicodedata.normalize("NFD", letter) for letter in composed}
    return {letter: form for letter, form in forms.items() if used.issuperset(form)}


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def _table(entries: dict[str, int] | dict[str, str], default: object) -> tf.lookup.StaticHashTable:
    """Unlike `StringLookup`, a plain table reserves no text, so any text can be a level."""
    values = tf.constant(list(entries.values()), tf.constant(default).dtype)
    pairs = tf.lookup.KeyValueTensorInitializer(list(entries), values)
    return tf.lookup.StaticHashTable(pairs, default)


_ISO = (
    r"^(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:Z|([+-])(\d\d):?(\d\d)?)?)?$"
)
# A leading zero makes a number of a part that is absent. The zone's sign goes on both its parts.
_PARTS = r"\1 \2 \3 0\4 0\5 0\6 \70\8 \70\9"


def iso_days(
    text: tf.Tensor, name: str, missing: tuple[str, ...] = (), day_first: bool | None = None
) -> tf.Tensor:
    """Convert `[batch]` text such as `2024-03-01` or `2024-03-01T12:30Z`. Missing text is NaN.

    The other spellings of a file are read too, and `31/01/2024` only if the order is known.
    """
    text = strip(text)
    coded = tf.reduce_any(text[:, None] == ["", *missing], axis=1)
    absent = coded | tf.reduce_any(tf.strings.lower(text)[:, None] == sorted(NO_VALUE), axis=1)
    all_iso = tf.reduce_all(absent | tf.strings.regex_full_match(text, _ISO))
    written = text
    text = tf.cond(all_iso, lambda: written, lambda: _as_iso(written, day_first))
    matches = tf.strings.regex_full_match(text, _ISO)
    spaced = tf.strings.regex_replace(tf.where(matches, text, "1970-01-01"), _ISO, _PARTS)
    numbers = tf.strings.to_number(tf.compat.v1.string_split(spaced).values, tf.float64)
    year, month, day, hour, minute, second, zone_hour, zone_minute = tf.unstack(
        tf.reshape(numbers, [-1, 8]), axis=1
    )
    days = _days_before(year, month) + day - 1
    valid = (matches & (days < _days_before(year, month + 1))) | absent
    message = f"Input {name} must be an ISO date such as 2024-03-01, or empty."
    days += ((hour - zone_hour) * 3600 + (minute - zone_minute) * 60 + second) / 86400
    days = tf.where(matches & ~absent, days, tf.constant(np.nan, tf.float64))
    return checked(days, valid, message)


def _as_iso(written: tf.Tensor, day_first: bool | None) -> tf.Tensor:
    """Rewrite what `tables.dates` reads, by way of `day|time|zone`. Other text stays as it is."""
    order = {True: r"\3-\2-\1|", False: r"\3-\1-\2|", None: "?"}[day_first]
    rewrites = [
        (f"^{DATE}$", r"\1|\2|\3"),
        (r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)\|", order),
        *((rf"(?i){name}[a-z]*", f"m{number + 1}") for number, name in enumerate(MONTHS)),
        (r"^m?(\d+)\W+(\d{4})\|", r"\2-\1-1|"),
        (r"^m(\d+)\W+(\d\d?)\W+(\d{4})\|", r"\3-\1-\2|"),
        (r"^(\d\d?)\W+m(\d+)\W+(\d+)\|", r"\3-\2-\1|"),
        (r"^(\d{4})[-/.](\d\d?)[-/.]", r"\1-\2-"),
        (r"^(\d{4}-\d\d)\|", r"\1-1|"),
        (r"^(69|[7-9]\d)-", r"19\1-"),
        (r"^(\d\d)-", r"20\1-"),
        (r"([-|])(\d)\b", r"\10\2"),
        (r"(\|\d\d)\.", r"\1:"),
        (r"(\|\d\d:\d\d)\.", r"\1:"),
        (r"(?i)\|12(:[\d:.]+) ?am", r"|00\1"),
        *((rf"(?i)\|{hour:02}(:[\d:.]+) ?pm", rf"|{hour % 12 + 12}\1") for hour in range(1, 13)),
        (r"(?i)(\|(?:0[1-9]|1[01]):[\d:.]+) ?am", r"\1"),
        (r"UTC$", "Z"),
        (r"\|\|$", ""),
        (r"\|(.*)\|", r"T\1"),
    ]
    text = tf.strings.regex_replace(written, f"^{SHORT_MONTH}$", r"1 \1 \2")
    is_date = tf.strings.regex_full_match(text, DATE)
    for pattern, rewrite in rewrites:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return tf.where(is_date, text, written)


def _days_before(year: tf.Tensor, month: tf.Tensor) -> tf.Tensor:
    """Count the days from 1970 to a month. Years start in March, so a leap day comes last."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 - 719468
