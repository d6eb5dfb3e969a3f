"""Categories, spelled alike whichever format they come from."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables.cells import MISSING, NULL_TEXT, count, is_text, matches
from tfregress.tables.columns import MISSING_LEVEL, Kind, code_values, level_name, tidy
from tfregress.tables.dates import with_colons
from tfregress.tables.files import Cells

#: ISO 3166-1 alpha-2.
_COUNTRIES = (
    "AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ "
    "BR BS BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM "
    "DO DZ EC EE EG EH ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS "
    "GT GU GW GY HK HM HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN "
    "KP KR KW KY KZ LA LB LC LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ "
    "MR MS MT MU MV MW MX MY MZ NA NC NE NF NG NI NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM "
    "PN PR PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV "
    "SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UM US UY UZ VA VC VE VG VI "
    "VN VU WF WS YE YT ZA ZM ZW "
)
#: Data often adds these: the European Union, the United Kingdom, Kosovo, Oceania and Antarctica.
_OTHER_PLACES = "EU UK XK OC AN"

PLACES = frozenset([*_COUNTRIES.split(), *_OTHER_PLACES.split()])
#: These are more often words, so they do not show that a column holds places.
WORDS = frozenset(["NO", "SI", "AM", "PM"])


@dataclass(frozen=True)
class LevelStyle:
    """How one column spells its levels."""

    decimal: str | None = None
    #: The user's codes for a missing value.
    missing: tuple[str, ...] = ()
    #: The levels of a fitted model. A cell that is one of them is not respelled.
    known: Sequence[str] = ()
    #: Whether no cell is respelled at all.
    verbatim: bool = False
    #: Whether 18.00.00 is a time.
    dotted_times: bool = False
    #: Whether NA is a level. It is asked only when one turns up, since it may read the file.
    keeps_na: Callable[[], bool] = lambda: False


def parse_levels(cells: Cells, style: LevelStyle) -> pd.Categorical:
    """Name each distinct cell once, so that long columns of few levels are cheap."""
    encoded = cells.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    names = respell(spell(encoded.dictionary), style).dictionary_encode()
    codes = names.indices.take(encoded.indices).fill_null(-1)
    levels = pd.Index(names.dictionary.to_pandas(), dtype="str")
    read = pd.Categorical.from_codes(np.asarray(codes), categories=levels, validate=False)
    return read.remove_unused_categories() if pa.types.is_dictionary(cells.type) else read


def spell(distinct: pa.Array) -> pa.Array:
    if is_text(distinct) or pa.types.is_integer(distinct.type):
        return distinct.cast(pa.string())
    # NumPy's scalars spell a float32 as it was typed, and Python's do not.
    items = np.asarray(distinct) if pa.types.is_floating(distinct.type) else distinct.to_pylist()
    names = [level_name(item).removesuffix(" 00:00:00") for item in items]
    return pc.if_else(distinct.is_valid(), pa.array(names, pa.string()), NULL_TEXT)


def respell(names: pa.Array, style: LevelStyle) -> pa.Array:
    """Give each text its level, or null. `export.levels` does the same in TensorFlow."""
    if style.verbatim:
        return names
    tidied = pc.utf8_trim_whitespace(names)
    accented = pc.invert(pc.string_is_ascii(tidied)).fill_null(False)
    tidied = _replace(tidied, accented, list(map(tidy, tidied.filter(accented).to_pylist())))

    fractions = matches(tidied, fraction_pattern(style.decimal)).fill_null(False)
    numbers = [float(name.replace(",", ".")) for name in tidied.filter(fractions).to_pylist()]
    levels = _replace(tidied, fractions, list(map(level_name, numbers)))
    absent = missing_levels(style.missing)
    if "NA" not in style.missing and count(pc.equal(levels, "NA")) and style.keeps_na():
        absent.remove("NA")
    levels = pc.if_else(pc.is_in(levels, pa.array(absent)), NULL_TEXT, levels)
    if style.dotted_times:
        levels = with_colons(levels)
    if style.known:
        known = pa.array(style.known, pa.string())
        for closer in (with_colons(tidied), tidied, names):
            levels = pc.if_else(pc.is_in(closer, known), closer, levels)
    return levels


def fraction_pattern(decimal: str | None) -> str:
    """Only cells with a decimal mark are respelled as numbers: 007 and 12E3 are codes."""
    return rf"-?(?:0|[1-9]\d*)[.{decimal or ''}]\d+(?:[eE][-+]?\d\d?)?"


def missing_levels(codes: tuple[str, ...]) -> list[str]:
    return [*MISSING, *codes, *map(level_name, code_values(codes, Kind.NUMBER))]


def spellings_of(
    codes: dict[str, int], absent: list[str]
) -> tuple[dict[str, int], dict[float, int]]:
    """List the texts, and the numbers, that mean each level of one column."""
    exact = dict.fromkeys(absent, codes.get(MISSING_LEVEL, -1)) | codes
    others = {}
    numbers = {}
    for level, code in exact.items():
        if unicodedata.is_normalized("NFC", level):
            others[unicodedata.normalize("NFD", level)] = code
        if re.fullmatch(r"\d\d?:\d\d:\d\d", level):
            others[level.replace(":", ".")] = code
        is_number = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?", level)
        if is_number and level_name(float(level)) == level:
            numbers[float(level)] = code
    return others | exact, numbers


def na_is_a_code(distinct: pa.Array) -> bool:
    """Tell North America or Namibia from "not available", by the column's other values."""
    if 2 * count(matches(distinct, "[A-Z]{2,}")) < len(distinct):
        return False
    codes = set(distinct.filter(matches(distinct, "[A-Z]{2}")).to_pylist())
    # A long list of countries often has a few codes of its own, such as XX for an unknown one.
    return bool(codes & PLACES - WORDS) and 10 * len(codes - PLACES) <= len(codes)


def _replace(names: pa.Array, marks: pa.Array, new: list[str]) -> pa.Array:
    return pc.replace_with_mask(names, marks, pa.array(new, pa.string())) if new else names
