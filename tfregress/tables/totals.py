"""Rows that are not data and would ruin a fit: a second header, and a last row of sums."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tfregress.errors import DataError
from tfregress.tables.cells import count, is_text, values
from tfregress.tables.files import Piece
from tfregress.tables.kinds import is_identifier
from tfregress.tables.layout import Row, look_like_values

_TOTAL = re.compile(r"(grand )?totals?([ :].*)?|(sum|summe|gesamt|合计|总计|合計):?", re.IGNORECASE)


def refuse_second_header(path: Path, head: Piece) -> None:
    """Catch a first row of words that no other row has, such as a survey's `,Response,Response`."""
    if len(head.columns[0]) < 10 or not all(map(is_text, head.columns)):
        return
    first = values(pa.concat_arrays([cells[:1] for cells in head.columns]))
    if count(look_like_values(first)) or first.null_count == len(first):
        return
    odd_words = gaps = 0
    for cell, cells in zip(first.to_pylist(), head.columns, strict=True):
        below = values(cells[1:]).drop_null()
        distinct = below.unique()
        if 2 * count(look_like_values(below)) > len(below):
            gaps += cell is None
            odd_words += cell is not None
        elif cell is None:
            gaps += is_identifier(len(distinct), len(below))
        elif 1 < len(distinct) <= len(below) / 3:
            if cell in distinct.to_pylist():
                return
            odd_words += 1
    if odd_words and odd_words + gaps > 1:
        row = ", ".join(cell or "" for cell in first.to_pylist())[:60]
        raise DataError(
            f"{path}, {head.place(0)}: {row!r} has no number and only words that no other row "
            "has, so it looks like a second header row. Remove it, or move it down if it is data."
        )


def total_label(row: Row, above: Iterable[Row]) -> str | None:
    """Give the words that mark a last row as a sum of the others, unless they are a level."""
    label = next((cell.strip() for cell in row if cell.strip()), "")
    is_sum = _TOTAL.fullmatch(label) and not any(label in map(str.strip, cells) for cells in above)
    return label if is_sum else None


def totals_error(path: Path, place: str, label: str) -> DataError:
    return DataError(
        f"{path}, {place}: the last row starts with {label!r}, so it looks like a sum of the "
        "others. Remove it, or give it another label if it is data."
    )


def refuse_sums(path: Path, place: Callable[[], str], frame: pd.DataFrame) -> None:
    """Refuse an unlabelled last row that is a column's sum and over three times any part."""
    numbers = frame.select_dtypes(float)
    parts = np.nan_to_num(numbers.to_numpy()[:-1])
    last = numbers.to_numpy()[-1]
    dwarfs = np.abs(last) > 3 * np.abs(parts).max(axis=0, initial=0)
    sums = dwarfs & np.isclose(last, parts.sum(axis=0), rtol=1e-4, atol=0)
    if sums.any():
        raise DataError(
            f"{path}, {place()}: the last row holds the sum of column "
            f"{numbers.columns[sums.argmax()]!r}. Remove it, or move it up if it is data."
        )
