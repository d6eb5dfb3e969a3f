"""Find the table among the first rows of a text file or a sheet: titles, header and width."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfregress.errors import DataError, RowError
from tfregress.tables.cells import values
from tfregress.tables.dates import look_like_dates
from tfregress.tables.files import Cells, check_width
from tfregress.tables.numbers import look_like_numbers

#: The rows that are searched for the header.
TOP_ROWS = 60

#: A line that starts with one of these is a note, and not the header.
_NOTES = ("#", "%", "sep=")
_YEAR = r"^(19|20)\d\d$"

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    has_header: bool
    #: The number of rows above the data.
    skip: int


def find_layout(path: Path, rows: Sequence[Row], header: bool | None) -> Layout:
    """Lay out rows of stripped cells. `header` is `None` unless the user has said.

    Raises:
        RowError: For a row that is shorter than those above the data.
    """
    numbered = [index for index, row in enumerate(rows) if any(row)]
    if not numbered:
        raise DataError(f"{path} is empty.")
    top = [rows[index] for index in numbered[:TOP_ROWS]]
    check_width(path, max(map(extent, top)))
    filled, words, numbers = _classify(top)

    first = _first_row(top, filled, words, numbers)
    if _is_data(top[first:], words[first:], numbers[first:]):
        above = [row for row in top[:first] if not row[0].startswith(_NOTES)]
        if header is False:  # Then only a row that has the data's numbers is not a title.
            above = [top[at] for at in range(first) if (numbers[at] >= numbers[first]).all()]
        _refuse_short_rows(rows, numbered[first:], above)
    if header is None:
        header = _is_header(path, top[first:], words[first:], numbers[first:])
        if not header and not all(row[0].startswith(_NOTES) for row in top[:first]):
            raise DataError(
                f"{path}: {_show(top[first - 1])} does not have one name for each cell of "
                f"{_show(top[first])}. If it is a title above a table without names, use "
                "--no-header. Otherwise correct it, or use --separator."
            )
    start = numbered[first]
    # Cells past the usual end of a row are a fault of that row, and make no column.
    width = min(usual([len(row) for row in top[first:]]), max(map(extent, rows[start:])))
    if not header:
        return Layout(tuple(f"x{place + 1}" for place in range(width)), False, start)
    cells = top[first][: max(width, extent(top[first]))]
    names = tuple(cell or f"unnamed {place + 1}" for place, cell in enumerate(cells))
    return Layout(names, True, start + 1)


def extent(row: Row) -> int:
    """Count the cells up to the last that holds something."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def usual(widths: Sequence[int]) -> int:
    """Give the commonest width. A tie goes to the later rows, which are not titles."""
    return Counter(reversed(widths)).most_common(1)[0][0]


def cell_count(cells: int) -> str:
    return f"{cells} cells" if cells > 1 else f"{cells} cell"


def look_like_values(text: Cells) -> Cells:
    """Mark the numbers and the dates."""
    return pc.or_(look_like_numbers(text), look_like_dates(text))


def _grid(rows: Sequence[Row], width: int) -> pa.Array:
    return pa.array([cell for row in rows for cell in (*row, *[""] * (width - len(row)))])


def _classify(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mark the cells that hold anything, those that hold words, and the numbers or dates."""
    width = max(map(len, rows))
    cells = _grid(rows, width)
    text = values(cells)
    numbers = look_like_values(text)
    filled, words, numbers = (
        np.asarray(marks.fill_null(False)).reshape(-1, width)
        for marks in (pc.not_equal(cells, ""), pc.invert(numbers), numbers)
    )
    return filled, words, numbers


def _first_row(
    rows: Sequence[Row], filled: np.ndarray, words: np.ndarray, numbers: np.ndarray
) -> int:
    """Pass over titles and notes, which leave the table's columns unnamed."""
    used = filled[len(rows) // 2 :].mean(axis=0) > 0.5
    if used.sum() > 1:
        used[used.argmax()] = False  # a column of row labels often has no name
    # Spaces split a title into many cells. Without numbers below, it cannot be told from names.
    longest = usual([len(row) for row in rows]) if numbers.any() else filled.shape[1]
    spanning = filled[:, used].all(axis=1) & ~(words.any(axis=1) & filled[:, longest:].any(axis=1))
    index = int(spanning.argmax())
    if words[index].any() and not numbers[index].any():
        return index
    # That row is data, so the rows just above it are data with gaps, or a header with gaps.
    titles = words.any(axis=1) & (filled.sum(axis=1) == 1)
    while index and not titles[index - 1]:
        if extent(rows[index - 1]) > longest or len(rows[index - 1]) < extent(rows[index]):
            break
        index -= 1
        if words[index].any() and not numbers[index].any():
            break
    return index


def _refuse_short_rows(rows: Sequence[Row], data: Sequence[int], above: Sequence[Row]) -> None:
    """Where most rows leave off their last cells, the longer rows above them look like titles.

    Args:
        data: The positions of the rows from the first that is sure to be data.
    """
    longest = max(above, key=extent, default=())
    width = extent(longest)
    if width <= usual([len(rows[at]) for at in data]):
        return
    short = next(at for at in data if len(rows[at]) < width)
    problem = (
        f"{_show(rows[short])} has {cell_count(len(rows[short]))}, and {_show(longest)} has "
        f"{width}. Keep the separator before an empty last cell."
    )
    if sum(extent(row) >= width for row in rows) == 1:
        problem += (
            " If the longer row is a title, which does not have one name for each cell, use "
            "--no-header. Otherwise correct the rows, or use --separator."
        )
    raise RowError(short, problem)


def _is_data(rows: Sequence[Row], words: np.ndarray, numbers: np.ndarray) -> bool:
    """Tell whether nothing suggests that the first row holds names."""
    first = rows[0]
    if not numbers[0].any():
        return not words[0].any()
    # pandas writes 0,1,2 above columns that have no names.
    counts_up = len(first) > 2 and list(first) == [str(n) for n in range(len(first))]
    numbered = counts_up and any("." in "".join(row) for row in rows[1:])
    return not (_names_numbers(words, numbers) or numbered or _names_periods(rows, numbers))


def _names_numbers(words: np.ndarray, numbers: np.ndarray) -> bool:
    """Tell whether the first row has a word above a column of numbers."""
    return bool((words[0] & (numbers[1:].sum(axis=0) > words[1:].sum(axis=0))).any())


def _is_header(path: Path, rows: Sequence[Row], words: np.ndarray, numbers: np.ndarray) -> bool:
    if _is_data(rows, words, numbers):
        return False
    first = rows[0]
    recurs = any(
        cell and cell == name for row in rows[1:] for cell, name in zip(row, first, strict=False)
    )
    if not numbers[0].any() and (_names_numbers(words, numbers) or not recurs):
        return True
    raise DataError(
        f"{path}: the first row, {_show(first)}, may be column names or data. "
        "Use --header or --no-header."
    )


def _names_periods(rows: Sequence[Row], numbers: np.ndarray) -> bool:
    """Tell a row like `country,2019,2020`, whose numbers alone are years or dates."""
    cells = _grid(rows, numbers.shape[1])
    periods = np.asarray(pc.or_(pc.match_substring_regex(cells, _YEAR), look_like_dates(cells)))
    periods = periods.reshape(numbers.shape)[:, numbers[0]]
    return bool(periods[0].all() and 2 * periods[1:].sum() < numbers[1:, numbers[0]].sum())


def _show(row: Row) -> str:
    return repr(", ".join(row[: extent(row)])[:60])
