"""Type inference: what a column is, told from its first cells, in a file or in a frame."""

import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables import dates, numbers
from tfregress.tables.cells import CellError, count, is_text, matches, values
from tfregress.tables.columns import Kind
from tfregress.tables.files import Cells

#: Letters with digits, as in A/5 21171, c536379 and 12345B.
_CODE = r".*[A-Z].*\d.*|\S*[a-z]\d+\S*|\d+[AC-JN-Z]"


def stored_kind(cells: Cells) -> Kind | None:
    """Give the kind that a typed column declares. Text declares none."""
    form = cells.type
    types = pa.types
    if is_text(cells) or types.is_null(form):
        return None
    if types.is_integer(form) or types.is_floating(form) or types.is_boolean(form):
        return Kind.NUMBER
    if types.is_timestamp(form) or types.is_date(form):
        return Kind.DATE
    if types.is_dictionary(form) or types.is_time(form):
        return Kind.CATEGORY
    raise CellError(0, f"has the type {form}, which is not a number, a date or text")


def text_kind(cells: Cells) -> Kind:
    """Infer the kind by majority, so that a typo among numbers is an error, not a category."""
    if numbers.are_plain(cells):
        return Kind.NUMBER
    text = values(cells).drop_null()
    if not count(matches(text, r"(?s).*[\d$\x80-\x{10FFFF}].*")):  # words, the usual case
        return Kind.NUMBER if numbers.are_booleans(text) else Kind.CATEGORY
    if dates.are_dotted_times(text):
        return Kind.CATEGORY
    if 2 * (count(dates.look_like_dates(text)) + count(dates.are_short_months(text))) >= len(text):
        return Kind.DATE
    if numbers.are_mostly_numbers(text):
        return Kind.CATEGORY if are_serial_codes(text) else Kind.NUMBER
    return Kind.NUMBER if numbers.have_units(text) or numbers.are_booleans(text) else Kind.CATEGORY


def are_serial_codes(text: Cells) -> bool:
    """Tell identifiers of which some are plain digits from quantities with a few typos."""
    distinct = text.unique()
    is_number = numbers.look_like_numbers(distinct)
    lettered = count(matches(distinct.filter(pc.invert(is_number)), _CODE))
    return (
        is_identifier(len(distinct), len(text))
        and lettered > max(3, len(distinct) / 20)
        and count(matches(distinct, r"\d+")) > 0.9 * count(is_number)
    )


def is_identifier(levels: int, filled: float) -> bool:
    """Tell whether text is mostly distinct. An effect for each value would only fit noise."""
    return levels > max(20, filled / 2) or levels > max(4, 0.8 * filled)
