"""Categories, spelled alike whichever format they come from."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables.cells import MISSING, NULL_TEXT, is_text, matches
from tfregress.tables.columns import level_name, tidy
from tfregress.tables.source import Cells

_MISSING = pa.array(MISSING)


def parse_levels(cells: Cells, decimal: str | None) -> pd.Categorical:
    """Name each distinct cell once, so that long columns of few levels are cheap."""
    encoded = cells.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    names = _respell(_spell(encoded.dictionary), decimal).dictionary_encode()
    codes = names.indices.take(encoded.indices).fill_null(-1)
    levels = pd.Index(names.dictionary.to_pandas(), dtype="str")
    read = pd.Categorical.from_codes(np.asarray(codes), categories=levels, validate=False)
    return read.remove_unused_categories() if pa.types.is_dictionary(cells.type) else read


def _spell(distinct: pa.Array) -> pa.Array:
    if is_text(distinct) or pa.types.is_integer(distinct.type):
        return distinct.cast(pa.string())
    # NumPy's scalars spell a float32 as it was typed, and Python's do not.
    items = np.asarray(distinct) if pa.types.is_floating(distinct.type) else distinct.to_pylist()
    names = [level_name(item).removesuffix(" 00:00:00") for item in items]
    return pc.if_else(distinct.is_valid(), pa.array(names, pa.string()), NULL_TEXT)


def _respell(names: pa.Array, decimal: str | None) -> pa.Array:
    names = pc.utf8_trim_whitespace(names)
    # Only cells with a decimal mark are respelled: 007 and 12E3 are codes.
    fraction = rf"-?(?:0|[1-9]\d*)[.{decimal or ''}]\d+(?:[eE][-+]?\d+)?"
    fractions = matches(names, fraction).fill_null(False)
    numbers = [float(name.replace(",", ".")) for name in names.filter(fractions).to_pylist()]
    names = _replace(names, fractions, [level_name(number) for number in numbers])

    accented = pc.invert(pc.string_is_ascii(names)).fill_null(False)
    names = _replace(names, accented, [tidy(name) for name in names.filter(accented).to_pylist()])
    return pc.if_else(pc.is_in(names, _MISSING), NULL_TEXT, names)


def _replace(names: pa.Array, marks: pa.Array, new: list[str]) -> pa.Array:
    return pc.replace_with_mask(names, marks, pa.array(new, pa.string())) if new else names
