"""Reading a table's cells in SQL as `predict` reads them, whatever their types."""

from collections.abc import Mapping

from sqlglot import exp

from tfregress.convert.cases import case, value_of
from tfregress.convert.dialects import Dialect
from tfregress.convert.stages import Stages, source_column
from tfregress.errors import SettingError
from tfregress.rows.schema import Schema
from tfregress.tables.cells import NO_VALUE
from tfregress.tables.columns import Kind, code_values, level_name
from tfregress.tables.levels import missing_levels, spellings_of

# NULL is a missing number, so this stands for a cell such as 'abc' until its row is marked.
_UNREADABLE = -1.234567e300
_SECONDS_A_DAY = 86_400.0
# A database spells 3 as 3.0 or 3.00, and 1e-05 as 1.0e-05.
_SHORTEST = """CASE
    WHEN REPLACE(cell, '.0e', 'e') <> cell THEN REPLACE(cell, '.0e', 'e')
    WHEN REPLACE(cell, '.', '') <> cell THEN RTRIM(RTRIM(cell, '0'), '.')
END"""
# It spells a boolean as a word in lower case, or as a digit.
_BOOLEANS = {"true": "1", "false": "0"}


def text_literal(text: str) -> exp.Expr:
    if "\0" in text:
        raise SettingError(f"SQL cannot hold the character NUL, which is in {text!r}.")
    return exp.Literal.string(text)


class CellReader:
    """Makes the named values that the steps `number` and `level` give.

    Args:
        places: What the table calls each of the model's columns.
    """

    def __init__(
        self, schema: Schema, places: Mapping[str, str], dialect: Dialect, stages: Stages
    ) -> None:
        self._schema = schema
        self._places = places
        self._dialect = dialect
        self._stages = stages
        self._numbers = {name: self._read(name) for name in places if name not in schema.levels}
        #: 1 in the rows whose numbers and dates can all be read, and else 0.
        self.readable = self._readable()

    def number(self, name: str) -> exp.Expr:
        kind = Kind.DATE if name in self._schema.date_names else Kind.NUMBER
        codes = [_UNREADABLE, *code_values(self._schema.missing, kind).tolist()]
        cell = self._numbers[name]
        is_code = exp.In(this=cell.copy(), expressions=list(map(self._dialect.double, codes)))
        return case([(is_code, exp.null())], cell.copy())

    def _readable(self) -> exp.Column:
        if not self._numbers:
            return self._stages.read(exp.convert(1), "readable")
        cells = [cell.copy() for cell in self._numbers.values()]
        unreadable = exp.In(this=self._dialect.double(_UNREADABLE), expressions=cells)
        return self._stages.named(case([(unreadable, exp.convert(0))], exp.convert(1)), "readable")

    def _read(self, name: str) -> exp.Column:
        dialect = self._dialect
        cell = source_column(self._places[name])
        if name in self._schema.date_names:
            seconds = exp.paren(dialect.filled(dialect.seconds, cell))
            value: exp.Expr = exp.Div(
                this=seconds, expression=dialect.double(_SECONDS_A_DAY), typed=True
            )
        else:
            value = dialect.filled(dialect.number, cell)
        words = sorted(NO_VALUE | {code.lower() for code in self._schema.missing})
        text = exp.Lower(this=dialect.filled(dialect.tidy, exp.cast(cell, "text")))
        is_missing = exp.In(this=text, expressions=list(map(text_literal, words)))
        otherwise = case([(exp.Not(this=is_missing), dialect.double(_UNREADABLE))])
        return self._stages.read(exp.Coalesce(this=value, expressions=[otherwise]), "cell")

    def level(self, name: str) -> exp.Expr:
        """Look for the cell as it is. Only if that fails, tidy it and try the other spellings."""
        dialect = self._dialect
        stages = self._stages
        codes = self._schema.level_codes[name]
        cell: exp.Expr = exp.cast(source_column(self._places[name]), "text")
        cell = exp.Coalesce(this=cell, expressions=[text_literal("")])
        if dialect.collation:
            cell = exp.Collate(this=cell, expression=exp.to_identifier(dialect.collation, True))
        text = stages.read(cell, "text")
        exact = stages.named(self._code(text, codes), "exact")
        tidy = case([(exact.is_(exp.null()), dialect.filled(dialect.tidy, text))])
        tidied = stages.named(tidy, "tidied")

        texts, numbers = spellings_of(codes, missing_levels(self._schema.missing))
        for level, code in codes.items():
            if level.lower() in _BOOLEANS:
                texts = {level.lower(): code, _BOOLEANS[level.lower()]: code} | texts
        tries = [self._code(tidied, texts)]
        if numbers:
            pointed: exp.Expr = tidied
            if self._schema.decimal:
                pointed = exp.func(
                    "replace", tidied, *map(text_literal, self._schema.decimal + ".")
                )
            shortest = stages.named(dialect.filled(_SHORTEST, pointed), "shortest")
            by_value = {level_name(number): code for number, code in numbers.items()}
            tries.append(self._code(shortest, by_value))
        return exp.Coalesce(this=exact, expressions=[*tries, exp.convert(len(codes))])

    def _code(self, text: exp.Expr, codes: Mapping[str, int]) -> exp.Expr:
        """Python sorts text by code point, which is the order of its bytes in UTF-8."""
        known = sorted(spelling for spelling, code in codes.items() if code >= 0)
        entries = [(text_literal(spelling), exp.convert(codes[spelling])) for spelling in known]
        return value_of(text, entries, ascending=self._dialect.collation is not None)
