"""What differs between databases, beyond the spelling that SQLGlot knows."""

import contextlib
import functools
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from tfregress.errors import SettingError, listing

_NUMBER = r"^ *[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?|Infinity) *$"
_ISO_DATE = r"^ *[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9][-+0-9:. Z]*)? *$"
_ISO_MONTH = r"^(19|20)[0-9]{2}-(0[1-9]|1[0-2])$"
_ZONED = r":[0-9.]+ ?(Z|[-+][0-9:]+) *$"
_TIDY = "TRIM(REPLACE(cell, CHR(160), ' '), ' ' || CHR(9) || CHR(10) || CHR(13))"


@dataclass(frozen=True)
class Dialect:
    """The defaults are plain SQL, for the dialects that are not tested.

    A query does not know its columns' types, so each template takes a `cell` of any type.

    Attributes:
        number: A template that gives a double, or NULL for NaN and for what is not a number.
        seconds: One that gives seconds since 1970, or NULL. A time without a zone is in UTC.
        tidy: One that takes the padding from text.
        templates_in: The dialect in which the templates are written.
        collation: One that compares text by its bytes.
        has_arrays: Whether a constant array can be indexed.
        inlines: Whether it would copy a subquery's expressions to each place that uses them.
        most_columns: The most that a subquery may have.
        identity: What it compares of two names, to tell whether they are one column.
    """

    name: str
    number: str = "CASE WHEN ABS(CAST(cell AS DOUBLE)) <= 1e308 THEN CAST(cell AS DOUBLE) END"
    seconds: str = """CAST(
        DATE_DIFF('second', CAST('1970-01-01' AS TIMESTAMP), CAST(cell AS TIMESTAMP)) AS DOUBLE
    )"""
    tidy: str = "TRIM(cell)"
    templates_in: str = "duckdb"
    collation: str | None = None
    has_arrays: bool = False
    inlines: bool = False
    most_columns: int | None = None
    identity: Callable[[bytes], bytes] = bytes.lower

    def filled(self, template: str, cell: exp.Expr) -> exp.Expr:
        """Put an expression in place of a template's `cell`."""
        tree = _parsed(template, self.templates_in)
        return tree.transform(lambda node: cell.copy() if isinstance(node, exp.Column) else node)

    def double(self, value: float) -> exp.Expr:
        """Write every digit, and an exponent, without which it would be a DECIMAL or an integer."""
        text = repr(abs(value)).removesuffix(".0")
        if "e" not in text:
            text += "e0"
        if self.name == "sqlite" and _read_by_sqlite(text) != abs(value):
            text = f"{abs(value):.18e}"
        literal = exp.Literal(this=text, is_string=False)
        return exp.Neg(this=literal) if value < 0 else literal


TESTED = {
    "duckdb": Dialect(
        "duckdb",
        number="NULLIF(TRY_CAST(cell AS DOUBLE), CAST('NaN' AS DOUBLE))",
        seconds=f"""CASE
            WHEN TYPEOF(cell) = 'TIMESTAMP WITH TIME ZONE' THEN EPOCH(TRY_CAST(cell AS TIMESTAMPTZ))
            WHEN TYPEOF(cell) IN ('DATE', 'TIMESTAMP', 'TIMESTAMP_NS')
                THEN EPOCH(TRY_CAST(cell AS TIMESTAMP))
            WHEN REGEXP_MATCHES(CAST(cell AS TEXT), '{_ISO_MONTH}')
                THEN EPOCH(TRY_CAST(CAST(cell AS TEXT) || '-01' AS TIMESTAMP))
            WHEN NOT REGEXP_MATCHES(CAST(cell AS TEXT), '{_ISO_DATE}') THEN NULL
            WHEN REGEXP_MATCHES(CAST(cell AS TEXT), '{_ZONED}')
                THEN EPOCH(TRY_CAST(CAST(cell AS TEXT) AS TIMESTAMPTZ))
            ELSE EPOCH(TRY_CAST(CAST(cell AS TEXT) AS TIMESTAMP))
        END""",
        tidy=_TIDY,
        collation="C",
        has_arrays=True,
    ),
    "postgres": Dialect(
        "postgres",
        # Only a cast by way of text compiles for every type. A boolean has none to a double.
        number=f"""CASE
            WHEN PG_TYPEOF(cell) IN ('float8', 'int2', 'int4', 'int8', 'numeric')
                THEN NULLIF(CAST(CAST(cell AS TEXT) AS DOUBLE PRECISION), 'NaN')
            WHEN PG_TYPEOF(cell) = CAST('float4' AS REGTYPE)
                THEN NULLIF(CAST(CAST(CAST(cell AS TEXT) AS REAL) AS DOUBLE PRECISION), 'NaN')
            WHEN CAST(cell AS TEXT) = 'true' THEN 1
            WHEN CAST(cell AS TEXT) = 'false' THEN 0
            WHEN CAST(cell AS TEXT) ~ '{_NUMBER}' THEN CAST(CAST(cell AS TEXT) AS DOUBLE PRECISION)
        END""",
        # JSON spells a date as ISO 8601 does, whatever the session's DateStyle.
        seconds=f"""CAST(CASE
            WHEN CAST(cell AS TEXT) ~ '{_ISO_MONTH}'
                THEN EXTRACT(EPOCH FROM CAST(CAST(cell AS TEXT) || '-01' AS TIMESTAMP))
            WHEN NOT (TO_JSONB(cell) #>> '{{}}') ~ '{_ISO_DATE}' THEN NULL
            WHEN (TO_JSONB(cell) #>> '{{}}') ~ '{_ZONED}'
                THEN EXTRACT(EPOCH FROM CAST((TO_JSONB(cell) #>> '{{}}') AS TIMESTAMPTZ))
            ELSE EXTRACT(EPOCH FROM CAST((TO_JSONB(cell) #>> '{{}}') AS TIMESTAMP))
        END AS DOUBLE PRECISION)""",
        tidy=_TIDY,
        templates_in="postgres",
        collation="C",
        has_arrays=True,
        inlines=True,
        most_columns=1664,
        identity=lambda name: name[:63],
    ),
    "sqlite": Dialect(
        "sqlite",
        # A cast makes 0 of any text, but only text that is a number compares equal to its cast.
        number="""CASE
            WHEN TYPEOF(cell) = 'integer' OR CAST(cell AS REAL) = cell THEN CAST(cell AS REAL)
        END""",
        # JULIANDAY takes February 30th and bare numbers, and keeps only milliseconds.
        seconds="""CASE WHEN DATE(JULIANDAY(SUBSTRING(cell, 1, 10))) = SUBSTRING(cell, 1, 10) THEN
            ROUND(86400 * (
                JULIANDAY(SUBSTRING(cell, 1, 19) || LTRIM(SUBSTRING(cell, 20), '.0123456789'))
                - 2440587.5
            )) + CASE SUBSTRING(cell, 20, 1)
                WHEN '.' THEN CAST(SUBSTRING(cell, 20) AS REAL) ELSE 0
            END
        WHEN cell LIKE '____-__' THEN 86400 * (JULIANDAY(cell || '-01') - 2440587.5)
        END""",
        tidy="TRIM(REPLACE(cell, CHAR(160), ' '), CHAR(32, 9, 10, 13))",
        templates_in="sqlite",
        collation="BINARY",
        inlines=True,
        most_columns=2000,
    ),
}


def dialect_named(name: str) -> Dialect:
    key = str(name).lower().replace("postgresql", "postgres")
    if key in TESTED:
        return TESTED[key]
    others = sorted({dialect.value for dialect in Dialects} - {"", *TESTED})
    if key not in others:
        raise SettingError(
            f"There is no SQL dialect {name!r}. The tested ones are {listing(TESTED, str)}. "
            f"SQLGlot also writes {listing(others, str, most=len(others))}."
        )
    return Dialect(key)


@functools.cache
def _parsed(template: str, dialect: str) -> exp.Expr:
    return sqlglot.parse_one(template, dialect=dialect)


@functools.lru_cache(maxsize=4096)
def _read_by_sqlite(number: str) -> float:
    """It misses the last bit of a few numbers' shortest spellings, which an edge would show."""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        return database.execute("SELECT CAST(? AS REAL)", [number]).fetchone()[0]
