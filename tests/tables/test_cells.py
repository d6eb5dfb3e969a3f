"""The spellings of numbers, dates and categories."""

from datetime import date, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfregress.errors import DataError
from tfregress.tables.dates import parse_dates
from tfregress.tables.numbers import NumberStyle, parse_numbers

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


@pytest.fixture
def column(read):
    """Read cells that stand beside a column of whole numbers."""

    def column(cells, separator=",", **options):
        rows = "".join(f'7{separator}"{cell}"\n' for cell in cells)
        return read(f"n{separator}c\n{rows}", **options)["c"]

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "12"], [1234.5, 1234, 12]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1\xa0234,5", "1 234", "1'234"], [1234.5, 1234, 1234]),
        (["12,34,567.5"], [1234567.5]),
        (["$1,200.50", "-$3", "$-4", "($5)", "6"], [1200.5, -3, -4, -5, 6]),
        ([" $1,200.50 ", " $-   "], [1200.5, 0]),
        (["TRUE", "false", ""], [1, 0, None]),
        (["12,5 €", "3€"], [12.5, 3]),
        (["7%", "1.1 %", ""], [0.07, 0.011, None]),
        (["−2", "3-", "+4", "\uff11\uff12", ".5", "1E3"], [-2, -3, 4, 12, 0.5, 1000]),
        (["1", " n/a ", "None", "-", "?", "#DIV/0!", "NAN"], [1, *[None] * 6]),
    ],
)
def test_numbers(column, cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(
    ("cell", "separator", "as_point", "as_comma"),
    [("1,234", ",", 1234, 1.234), ("1,234", ";", 1234, 1.234), ("1.234", ";", 1.234, 1234)],
)
def test_a_mark_before_three_digits_needs_the_option(column, cell, separator, as_point, as_comma):
    with pytest.raises(DataError, match=f"line 2, column 'c': '{cell}'.*--decimal"):
        column([cell], separator)
    assert column([cell], separator, decimal=".") == [as_point]
    assert column([cell], separator, decimal=",") == [as_comma]


def test_another_column_shows_the_decimal_mark(read):
    assert read("a\tb\n1.234\t2,5\n") == {"a": [1234], "b": [2.5]}
    assert read("a\tb\n1,234\t2.5\n") == {"a": [1234], "b": [2.5]}


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["1", "about 12", "3"], "line 3, column 'c': 'about 12' is not a number.*--categorical"),
        (["1.5", "2.5", "3,5"], "line 4.*'3,5' does not fit the decimal mark"),
        (["1", "1,23,4"], "line 3.*'1,23,4' is not a number"),
        (["1", "-inf"], "line 3.*'-inf' is infinite"),
        (["$1", "€2"], "line 3.*'€2' is not in the same unit"),
        (["1", "2", "3%"], "line 4.*'3%' is not in the same unit"),
        (["1%", "2%", "3"], "line 4.*'3' is not in the same unit"),
        (["12 kg", "7 kg", "9.5 kg"], "line 2.*'12 kg' is not a number"),
        (["2024-01-31", "2024-02-30"], "line 3.*'2024-02-30' is not a date"),
        (["2024-01-31", "soon"], "line 3.*'soon' is not a date"),
        (["31/01/2024", "01/31/2024"], "line 3.*does not have the day first"),
    ],
)
def test_a_misfit_gives_line_column_and_cell(column, cells, culprit):
    with pytest.raises(DataError, match=culprit):
        column(cells)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024"),
        *("31-JAN-24", "January 31, 2024", "2024-01-31T00:00:00Z", "2024-01-31 01:00+01:00"),
        *("1/31/2024 12:00 AM", "30/01/2024 19:00:00 -05", "2024-01-31 00:00:00.000000000"),
    ],
)
def test_dates(column, cell):
    assert column([cell, "N/A"]) == [datetime(2024, 1, 31), None]


@pytest.mark.parametrize("cell", ["2024-03", "03/2024", "3/2024", "Mar 2024", "March-2024"])
def test_a_month_is_its_first_day(column, cell):
    assert column([cell]) == [datetime(2024, 3, 1)]


def test_day_and_month_are_never_guessed(column):
    with pytest.raises(DataError, match=r"'01/02/2024'.*--day-first or --month-first"):
        column(["01/02/2024"])
    assert column(["01/02/2024"], day_first=True) == [datetime(2024, 2, 1)]
    assert column(["01/02/2024"], day_first=False) == [datetime(2024, 1, 2)]
    assert column(["01/02/2024", "13/02/2024"])[0] == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" red ", "NA", "", "None", "Na"], ["red", None, None, "None", "Na"]),
        (["caf\xe9", "cafe\u0301", "a\xa0b"], ["café", "café", "a b"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["007", "3.0", "a", "b", "c"], ["007", "3", "a", "b", "c"]),
    ],
)
def test_categories(column, cells, expected):
    assert column(cells) == expected


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_floats_come_back_exactly(floats, mark):
    cells = pa.array([repr(x).replace(".", mark) for x in floats], pa.string())
    assert parse_numbers(cells, NumberStyle(mark)).to_pylist() == floats


@seeded
@given(st.lists(st.integers(-(10**14), 10**14)), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_amounts_are_correctly_rounded(cents, marks):
    cells = [f"{c / 100:,.2f} €".translate(str.maketrans(",.", marks)) for c in cents]
    parsed = parse_numbers(pa.array(cells, pa.string()), NumberStyle(marks[1]))
    assert parsed.to_pylist() == [c / 100 for c in cents]


@seeded
@given(
    st.lists(st.dates(date(1000, 1, 1))),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"]),
)
def test_dates_come_back(days, form):
    cells = pa.array([day.strftime(form) for day in days], pa.string())
    assert parse_dates(cells, form.startswith("%d")).astype("M8[D]").tolist() == days
