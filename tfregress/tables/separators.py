"""Tell what separates the cells of a text file."""

import csv
import re
from itertools import islice

from tfregress.tables.layout import TOP_ROWS, extent, usual
from tfregress.tables.lines import records

#: Ties go to the earlier: cells often hold commas, and seldom tabs.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?<!,)(?:[eE][-+]?\d+)?")


def find_separator(text: str) -> str:
    """Pick the mark that splits the most rows into the same number of cells."""
    if declared := re.match(r'"?sep=([\t -~])"?[\r\n]', text):
        return declared[1]
    rows = {mark: _top(text, mark) if mark in text else [] for mark in _SEPARATORS}
    best = max(rows, key=lambda mark: _agreement(rows[mark]))
    spaced = _top(text, " ")
    if _agreement(rows[best]):
        # 1,5 2,5 is two numbers with decimal commas, and not three cells.
        commas_are_decimal = (
            best == ","
            and _agreement(spaced)
            and all(
                re.fullmatch(r"[-+]?\d+(,\d+)?", cell)
                for row in spaced[1:] or spaced
                for cell in row
            )
        )
        tabs_are_padding = best == "\t" and _pads_with_tabs(rows[best], spaced)
        return " " if commas_are_decimal or tabs_are_padding else best
    # Spaces also lie inside the cells of a single column, such as names, or dates with times.
    has_numbers = any(_NUMBER.fullmatch(cell) for row in spaced for cell in row)
    if _agreement(spaced) and has_numbers and len(spaced[0]) > 1:
        return " "
    return ","


def _pads_with_tabs(tabbed: list[list[str]], spaced: list[list[str]]) -> bool:
    """Tell whether tabs only help spaces to line up the columns."""
    gain = _agreement(spaced) - _agreement(tabbed)
    if gain > 0 and all(_NUMBER.fullmatch(cell) for row in spaced[1:] for cell in row):
        return True
    crowded = sum(any(_holds_several_values(cell.strip()) for cell in row) for row in tabbed)
    return gain >= 0 and 2 * crowded >= len(tabbed)


def _holds_several_values(cell: str) -> bool:
    """Tell `8   307.0` from one value with spaces, such as `1 234,5` or `31 Jan 2024`."""
    parts = cell.split()
    numbers = sum(bool(_NUMBER.fullmatch(part)) for part in parts)
    if numbers < 2 or re.fullmatch(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?", cell):
        return False
    return numbers == len(parts) or cell.count("  ") > 1


def _top(text: str, separator: str) -> list[list[str]]:
    try:
        return [row for _, row in islice(records(text, separator), TOP_ROWS)]
    except csv.Error:  # the wrong separator makes one cell of a very long line
        return []


def _agreement(rows: list[list[str]]) -> int:
    """Count the rows of the usual width, give or take a trailing separator."""
    width = usual([len(row) for row in rows]) if rows else 0
    if width < 2:
        return 0
    return sum(extent(row) <= width <= len(row) + 1 and len(row) > 1 for row in rows)
