"""`NA` beside other codes, codes for a missing value, and rows that are short."""

import numpy as np
import pytest

from tfregress.cli.suspects import missing_codes
from tfregress.errors import DataError


@pytest.mark.parametrize(
    ("others", "is_level"),
    [
        ("ZA BW ZW", True),
        ("US GB UK DE FR IT ES PT NL BE XX", True),
        ("AF AS EU OC SA", True),
        ("CA NY TX", False),
        ("AL " * 1200 + "NY TX", False),
        ("AA AB BB", False),
        ("QB RB WR", False),
        ("AM PM", False),
        ("SI NO", False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_na_is_a_level_only_among_places(read, others, is_level):
    cells = read("n,c\n" + "".join(f"1,{code}\n" for code in ["NA", *others.split()]))["c"]
    assert cells[0] == ("NA" if is_level else None)


@pytest.mark.parametrize(("code", "least"), [(-99, 0), (-77, 0), (-999, 1), (-99, -5)])
def test_a_few_high_values_do_not_hide_a_low_code(rng, code, least):
    grades = rng.integers(least, 10, 1000).astype(float)
    grades[:5] = 80, 81, 85, 88, 400
    assert missing_codes(grades) == []
    grades[-20:] = code
    assert missing_codes(grades) == [str(code)]


def test_the_command_asks_about_that_code(rng, command):
    grades = np.r_[80, 85, 88, [-99] * 10, rng.integers(0, 10, 487)]
    rows = np.column_stack([grades, rng.normal(size=500)])
    np.savetxt("a.csv", rows, "%g", ",", header="grade,y", comments="")
    assert "--missing -99" in command("fit", "a.csv", fails=True).err


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a,b,note\n1,2,x\n3,4\n5,6\n7,8\n", 3),
        ("a,b,note\n1,2\n3,4,x\n5,6\n7,8\n", 2),
        ("a,b,note\n1,2\n3,4\n", 2),
        ("Sales\n\na;b;c\n1;2;3\n3;4\n5;6\n7;8\n", 5),
        ("town\tb\tnote\nAyr\t2\tx\nOslo\t4\nRome\t6\nBern\t8\n", 3),
    ],
)
def test_the_first_row_that_leaves_off_its_last_cell_is_named(read, text, line, header):
    with pytest.raises(DataError, match=f"data.csv, line {line}: .* has 2 cells, and .* has 3"):
        read(text, header=header)


def test_without_a_header_a_full_row_is_not_taken_for_a_title(read):
    with pytest.raises(DataError, match=r"line 2: .* has 2 cells"):
        read("1,2,x\n3,4\n5,6\n", header=False)
    assert read("Flats, sold, here\n3,4\n5,6\n", header=False) == {"x1": [3, 5], "x2": [4, 6]}
