"""CSV in which users' text stays text when a spreadsheet opens it."""

import io
import re

import pandas as pd
import pyarrow as pa
from pyarrow import csv

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def to_csv(frame: pd.DataFrame, header: bool = True) -> bytes:
    columns = [
        cells if cells.dtype.kind in "biuf" else cells.astype("category").map(_defuse)
        for _, cells in frame.items()
    ]
    arrays = [pa.array(cells, from_pandas=True) for cells in columns]
    table = pa.table(arrays, [_defuse(name) for name in frame.columns])
    buffer = io.BytesIO()
    if header:
        buffer.write(
            table.slice(0, 0).to_pandas().to_csv(index=False, lineterminator="\n").encode()
        )
    csv.write_csv(table, buffer, csv.WriteOptions(include_header=False))
    return buffer.getvalue()


def _defuse(text: str) -> str:
    """Put an apostrophe, the spreadsheets' own mark for text, before a would-be formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
