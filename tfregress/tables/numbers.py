"""Numbers as people write them: 1,234.5 and 1.234,5 and ($12) and 7%."""

import contextlib
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tfregress.tables.cells import NULL_TEXT, count, is_text, matches, refuse, values
from tfregress.tables.files import Cells

_SYMBOL = r"[A-Z]{0,2}\$|\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł|Kč|元|円"
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u2009": " ", "\u202f": " "}
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # full-width forms
)
#: Cannot be taken for grouped thousands, so it is right under either decimal mark.
_SCIENTIFIC = r"[-+]?\d\.\d+[eE][-+]?\d+"
_INFINITY = r"[-+]?(?i:inf|infinity)"
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[%s]\d{3}"


def _grammar(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[-+]?(?:{digits})(?:[eE][-+]?\d+)?|{_SCIENTIFIC}|{_INFINITY}"


_WITH_POINT, _WITH_COMMA = _grammar(".", ","), _grammar(",", ".")


@dataclass(frozen=True)
class NumberStyle:
    """How one column spells its numbers."""

    #: The decimal mark, where it is known.
    decimal: str | None = None
    #: Where it is not, the marks that may be either decimal or thousands, as in 1,234.
    doubtful: str = ","
    #: The currency or percent sign that the column carries.
    symbol: str = ""
    #: A dash before this many spaces is an accountant's zero. Any other dash is missing.
    zero_padding: int | None = None

    @property
    def is_plain(self) -> bool:
        """Whether every cell that looks like a plain float is one."""
        point = self.decimal == "." or (self.decimal is None and "." not in self.doubtful)
        return point and self.symbol != "%"


def parse_numbers(cells: Cells, style: NumberStyle) -> Cells:
    """Turn text into correctly rounded float64, with null for missing."""
    text = values(cells)
    if text.null_count and style.zero_padding and is_text(cells):
        text = pc.if_else(are_zero_dashes(cells, style.zero_padding), "0", text)
    with contextlib.suppress(pa.ArrowInvalid):
        if style.is_plain:
            return text.cast(pa.float64())
        if style.decimal == "," and style.symbol != "%" and not count(_has(text, ".")):
            return pc.replace_substring(text, ",", ".").cast(pa.float64())

    if are_booleans(text):
        return text.cast(pa.bool_()).cast(pa.float64())

    bare = _bare(text)
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    refuse(pc.invert(pc.or_(point, comma)), "is not a number. Correct it, or leave it empty")
    if style.decimal is None:
        refuse(
            matches(bare, _EITHER_WAY % style.doubtful),
            "may have a decimal mark or a thousands separator",
            option="Use --decimal . or --decimal , to name the decimal mark.",
        )
    else:
        refuse(
            pc.invert(point if style.decimal == "." else comma),
            f"does not fit the decimal mark {style.decimal!r}",
            option="Correct it, or use --decimal.",
        )
    _check_symbols(_symbols(text), style.symbol)

    as_point = matches(bare, _SCIENTIFIC) if style.decimal == "," else point
    plain = pc.if_else(
        as_point,
        pc.replace_substring_regex(bare, "[, ']", ""),
        pc.replace_substring(pc.replace_substring_regex(bare, "[. ']", ""), ",", "."),
    )
    if style.symbol == "%":
        refuse(pc.match_substring_regex(plain, "[a-zA-Z]"), "is not a plain percentage")
        plain = pc.replace_substring_regex(plain, "(.)$", r"\1e-2")  # dividing would round twice
    return plain.cast(pa.float64())


def are_plain(cells: Cells) -> bool:
    """Tell quickly whether all cells are floats as a program writes them."""
    try:
        cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def are_booleans(text: Cells) -> bool:
    return bool(pc.all(matches(text, "(?i:true|false)")).as_py())


def look_like_numbers(text: Cells) -> Cells:
    return matches(_bare(text), f"{_WITH_POINT}|{_WITH_COMMA}")


def are_mostly_numbers(text: Cells) -> bool:
    """Tell whether half of the cells are numbers, or nearly all of many distinct values."""
    distinct = text.unique()
    numbers = distinct.filter(look_like_numbers(distinct))
    many = len(numbers) > max(10, 0.8 * len(distinct))
    return many or 2 * count(pc.is_in(text, numbers)) >= len(text)


def have_units(text: Cells) -> bool:
    """Tell amounts such as 12 kg from labels such as 1st and 2nd, where each has its own word."""
    amount = r"[-+]?\d[\d.,]* ?(?P<unit>[\pL°][\pL\pN/.]*)"
    amounts = text.filter(matches(text, amount))
    units = pc.struct_field(pc.extract_regex(amounts, amount), "unit")
    return 2 * len(amounts) > len(text) and len(amounts.unique()) > 2 * len(units.unique())


def decimal_marks(text: Cells) -> list[str]:
    """List the decimal marks that some cell shows beyond doubt, the commoner first."""
    bare = _bare(text.filter(pc.or_(_has(text, "."), _has(text, ","))))
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    proofs = {".": count(pc.and_not(point, comma)), ",": count(pc.and_not(comma, point))}
    return sorted(filter(proofs.get, proofs), key=lambda mark: -proofs[mark])


def usual_symbol(text: Cells) -> str:
    symbols = _symbols(text).drop_null()
    found = symbols.filter(pc.not_equal(symbols, ""))
    symbol = found[0].as_py() if len(found) else ""
    return "" if symbol == "%" and 2 * len(found) < len(symbols) else symbol


def zero_padding(cells: Cells, decimal: str | None, symbol: str) -> int | None:
    """Recognise a spreadsheet's accounting format, which writes zero as a padded dash."""
    text = values(cells)
    grouped = r"\d[. '\xa0]\d{3}" if decimal == "," else r"\d[, ']\d{3}"
    if symbol == "%":
        return None
    if symbol or count(pc.match_substring_regex(text, rf"^\(|{grouped}")):
        return 1
    # Without those signs, the format shows in one space after each number.
    amounts = cells.filter(text.is_valid())
    return 2 if count(matches(amounts, r".*\S ")) == len(amounts) else None


def are_zero_dashes(cells: Cells, padding: int) -> Cells:
    return matches(cells, rf"[ \xa0]*[-–—][ \xa0]{{{padding},}}")


def _has(text: Cells, mark: str) -> Cells:
    return pc.match_substring(text, mark)


def _bare(text: Cells) -> Cells:
    """Leave the sign in front and the digits, without a currency or percent sign."""
    if count(pc.invert(pc.string_is_ascii(text))):
        cells = [None if cell is None else cell.translate(_TYPOGRAPHY) for cell in text.to_pylist()]
        text = pa.array(cells, pa.string())
    text = pc.replace_substring_regex(text, rf"^([-+(]?) *(?:{_SYMBOL}) *", r"\1")
    text = pc.replace_substring_regex(text, rf" *(?:{_SYMBOL})([-)]?)$", r"\1")
    text = pc.replace_substring_regex(text, "^-$", "0")  # Accountants write zero as $-.
    return pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _symbols(text: Cells) -> Cells:
    """Give each cell's currency or percent sign: empty for none, and null for a missing cell."""
    found = pc.struct_field(pc.extract_regex(text, f"(?P<symbol>{_SYMBOL})"), "symbol")
    return pc.if_else(text.is_valid(), found.fill_null(""), NULL_TEXT)


def _check_symbols(symbols: Cells, usual: str) -> None:
    """Let a currency sign be left out, but not changed. A percent sign changes the value."""
    if not usual:
        usual = usual_symbol(symbols).replace("%", "")
    allowed = ["%"] if usual == "%" else ["", usual]
    refuse(
        pc.and_not(symbols.is_valid(), pc.is_in(symbols, pa.array(allowed))),
        "is not in the same unit as the rest of the column. Use one unit throughout",
    )
