"""Telling a last row that sums up the others, which would ruin a fit."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress.errors import DataError
from tfregress.tables.layout import Row

_TOTAL = re.compile(r"(grand )?totals?([ :].*)?|(sum|summe|gesamt|合计|总计|合計):?", re.IGNORECASE)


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
    """Catch a sum without a label. It dwarfs every part, as the 3 of 1, 2, 3 does not."""
    numbers = frame.select_dtypes(float)
    parts, last = np.nan_to_num(numbers.to_numpy()[:-1]), numbers.to_numpy()[-1]
    dwarfs = np.abs(last) > 3 * np.abs(parts).max(axis=0, initial=0)
    if (sums := dwarfs & np.isclose(last, parts.sum(axis=0), rtol=1e-4, atol=0)).any():
        raise DataError(
            f"{path}, {place()}: the last row holds the sum of column "
            f"{numbers.columns[sums.argmax()]!r}. Remove it, or move it up if it is data."
        )
