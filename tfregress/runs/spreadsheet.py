"""CSV in which users' text stays text when a spreadsheet opens it."""

import io
import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
from pyarrow import csv

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def to_csv(frame: pd.DataFrame, with_header: bool = True) -> bytes:
    columns = [
        cells if cells.dtype.kind in "biuf" else cells.astype("category").map(_defuse)
        for _, cells in frame.items()
    ]
    arrays = [pa.array(cells, from_pandas=True) for cells in columns]
    table = pa.table(arrays, list(frame.columns))
    buffer = io.BytesIO()
    if with_header:
        buffer.write(header(frame.columns))
    csv.write_csv(table, buffer, csv.WriteOptions(include_header=False))
    return buffer.getvalue()


def header(names: Iterable[str]) -> bytes:
    return (",".join(_quote(_defuse(name)) for name in names) + "\n").encode()


def _quote(name: str) -> str:
    """Quote a name with any mark that some spreadsheet takes for the end of a cell or a row."""
    return '"' + name.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', name) else name


def _defuse(text: str) -> str:
    """Put an apostrophe, the spreadsheets' own mark for text, before a would-be formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
