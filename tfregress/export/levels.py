"""Text to the positions of levels, as TensorFlow operations that need nothing else to run.

A cell is read as `tables.levels.respell` reads it. All columns share one hash table, whose keys
start with the column's number, so the graph does not grow with the columns.
"""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfregress.tables.columns import MISSING_LEVEL, level_name
from tfregress.tables.levels import fraction_pattern, missing_levels
from tfregress.tables.schema import Schema

_SPACE = r"[\s\p{Z}\x0b\x1c-\x1f\x85]"
_ABSENT = -2


def strip(text: tf.Tensor) -> tf.Tensor:
    """Remove the padding that Python's `str.strip` does."""
    return tf.strings.regex_replace(text, f"^{_SPACE}+|{_SPACE}+$", "")


class LevelLookup(tf.Module):
    """Maps `[batch, columns]` text to each level's position, or to -1 for an unseen level."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._fraction, self._columns = fraction_pattern(schema.decimal), len(schema.levels)
        entries: dict[str, int] = {}
        for column, codes in enumerate(schema.level_codes.values()):
            spellings, numbers = _spellings(codes, missing_levels(schema.missing))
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


def _spellings(codes: dict[str, int], absent: list[str]) -> tuple[dict[str, int], dict[float, int]]:
    """List the texts, and the numbers, that mean each level of one column."""
    exact = dict.fromkeys(absent, codes.get(MISSING_LEVEL, -1)) | codes
    others, numbers = {}, {}
    for level, code in exact.items():
        if unicodedata.is_normalized("NFC", level):
            others[unicodedata.normalize("NFD", level)] = code
        if re.fullmatch(r"\d\d?:\d\d:\d\d", level):
            others[level.replace(":", ".")] = code
        is_number = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?", level)
        if is_number and level_name(float(level)) == level:
            numbers[float(level)] = code
    return others | exact, numbers


def _decompositions(levels: Iterable[str]) -> dict[str, str]:
    """Give the Unicode form NFD of each character that could be part of these levels."""
    used = set(unicodedata.normalize("NFD", text := "".join(levels)))
    if text.isascii():
        return {}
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
