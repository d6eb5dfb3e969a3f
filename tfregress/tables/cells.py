"""What text cells of every kind have in common: padding, missing values and errors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables.files import Cells

#: Missing in any column. Letter case counts, since Na is an element and Nan is a name.
MISSING = (
    *("", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NaT", "null", "NULL", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
#: Missing among numbers and dates, in any letter case. As a category, "none" is an answer.
NO_VALUE = frozenset(
    {marker.lower() for marker in MISSING}
    | {"none", "nil", "missing", "n.a.", "-nan", ".", "..", "-", "--", "---", "–", "—"}
)
_NO_VALUE = pa.array(sorted(NO_VALUE))
NULL_TEXT = pa.scalar(None, pa.string())


class CellError(Exception):
    """A cell that cannot be read. The caller knows the file, the line and the column.

    Attributes:
        option: A sentence that names the option of a command that would settle it, if one would.
    """

    def __init__(self, row: int, problem: str, option: str = "") -> None:
        self.row = row
        self.problem = problem
        self.option = option


def refuse(invalid: Cells | np.ndarray, problem: str, option: str = "") -> None:
    """Raise for the first cell that is marked, if there is one."""
    marks = invalid if isinstance(invalid, np.ndarray) else np.asarray(invalid.fill_null(False))
    if marks.any():
        raise CellError(int(marks.argmax()), problem, option)


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def values(cells: Cells) -> Cells:
    """Strip the padding from would-be numbers or dates, and make the missing ones null."""
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _NO_VALUE), NULL_TEXT, text)


def matches(text: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def count(marks: Cells) -> int:
    return pc.sum(marks).as_py() or 0
