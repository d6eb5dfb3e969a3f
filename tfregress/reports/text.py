"""Laying out users' text, of any length and script, within the width of a screen."""

import functools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from tfregress.errors import Notice
from tfregress.reports.terminal import printable

WIDTH = 100
# The widths to which a name is cut, alone and where a message quotes it.
_NAME, _QUOTE = 32, 44
_MOST_LINES = 8
_FEW_NAMES = 3


def width(text: str) -> int:
    """Count a terminal's cells: two for a Chinese character, and none for an accent."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def height(text: str) -> int:
    """Count the lines that a text fills on a screen, which folds the long ones."""
    return sum(max(1, -(-width(line) // WIDTH)) for line in text.split("\n"))


def cut(name: object, most: int = _NAME) -> str:
    """Fit a name on one line of `most` cells. Its middle goes, since names often share a start."""
    text = printable(name).replace("\n", r"\n")
    if len(text) <= 2 * most and width(text) <= most:
        return text
    end = _start(text[::-1], most // 3)[::-1]
    return f"{_start(text, most - 1 - width(end))}…{end}"


def _start(text: str, most: int) -> str:
    text = text[:most]
    while width(text) > most:
        text = text[:-1]
    return text


def quoted(name: object) -> str:
    """Quote a name, or a class's label, in a sentence."""
    return cut(repr(name), _QUOTE)


def note(notice: Notice, brief: bool = False) -> str:
    """Word a notice with its names cut. A brief one keeps only the first few of each list."""
    shorten = functools.partial(cut, most=_QUOTE)
    return notice.shortened(shorten, _FEW_NAMES) if brief else notice.shortened(shorten)


def wrap(text: str, indent: int = 2) -> str:
    """Break a text at its spaces into a few lines, and cut off any more."""
    lines = [""]
    for space, word in re.findall(r"( *)([^ ]+)", text):
        word = cut(word, WIDTH - indent)
        if width(lines[-1] + space + word) <= WIDTH:
            lines[-1] += space + word
        elif len(lines) < _MOST_LINES:
            lines.append(" " * indent + word)
        else:
            return "\n".join([*lines[:-1], _start(lines[-1], WIDTH - 2) + " …"])
    return "\n".join(lines)


def table(rows: Iterable[Sequence[str]]) -> str:
    """Align cells in columns: the first to the left, and the others to the right."""
    rows = list(rows)
    widths = [max(map(width, cells)) for cells in zip(*rows, strict=True)]

    def padded(cell: str, column: int) -> str:
        padding = " " * (widths[column] - width(cell))
        return padding + cell if column else cell + padding

    return "\n".join("  ".join(map(padded, row, range(len(row)))).rstrip() for row in rows)


def number(value: float | None, digits: int = 6) -> str:
    if value is None or value != value:
        return "-"
    whole = 10**digits - 0.5 <= abs(value) < 1e9  # Easier to read than with an exponent.
    return f"{value:.0f}" if whole else f"{value + 0.0:.{digits}g}"


def p_value(value: float) -> str:
    return "<1e-16" if value < 1e-16 else number(value, 3)


def ratio(value: float) -> str:
    """Give enough digits to tell a ratio from 1."""
    gap = abs(value - 1)
    return number(value, min(2 - math.floor(math.log10(gap)), 9) if 0 < gap < 0.01 else 4)


def tick(value: float) -> str:
    return f"{value + 0.0:{',' if abs(value) >= 10_000 else ''}.10g}".replace("-", "−")


def short(value: float) -> str:
    """Spell a number in few letters, as 20k."""
    for size, letter in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if size <= abs(value) < 1e12:
            return tick(value / size) + letter
    return tick(value)
