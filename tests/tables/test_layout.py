"""Separators, line ends, titles, headers and encodings."""

import gzip

import pytest

from tfregress.errors import DataError, SettingError
from tfregress.tables import ReadOptions, open_table

CLEAN = "city,area,price\nParis,80.5,1200\nOslo,95,-3\n"
EXPECTED = {"city": ["Paris", "Oslo"], "area": [80.5, 95], "price": [1200, -3]}
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  city   area price\n Paris\t80.5  1200 \n  Oslo     95    -3\n",
    "numpy header": "# " + CLEAN.replace(",", " "),
    "spaces and title": "Prices of flats in the year\n" + CLEAN.replace(",", " "),
    "spaces and decimal comma": CLEAN.replace(",", " ").replace(".", ","),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n"),
    "padding": CLEAN.replace(",", " ,  "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on data": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "trailing separator on header": CLEAN.replace("price", "price,"),
    "trailing separator once": CLEAN.replace("-3", "-3,"),
    "quotes": '"city","area","price"\n"Paris","80.5","1200"\n"Oslo","95","-3"\n',
    "padded quotes": 'city, area, price\nParis, "80.5", "1,200"\nOslo, "95", "-3"\n',
    "title": "Flats\n\n" + CLEAN,
    "padded title": "Flats,,\n,,\n" + CLEAN,
    "title with a comma": "Flats, 2024\n" + CLEAN.replace(",", ";"),
    "dated title": "Flats\n2024-01-31\n" + CLEAN,
    "export details": "Exported,2024-01-31,\nBy,Ann,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name):
    assert read(SAME[name]) == EXPECTED


@pytest.mark.parametrize("start", ["", "\ufeff", "# a note\n", "sep=,\n"])
def test_no_header_keeps_the_first_line(read, start):
    assert read(start + "0,10\n1,1\n2,2\n3,3\n") == {"x1": [0, 1, 2, 3], "x2": [10, 1, 2, 3]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,\n2,3\n4,5\n", {"x1": [1, 2, 4], "x2": [None, 3, 5]}),
        ("2019,cat\n2020,dog\n", {"x1": [2019, 2020], "x2": ["cat", "dog"]}),
        ("1,cat\n2,dog\n", {"x1": [1, 2], "x2": ["cat", "dog"]}),
        ("1,5 2,5\n3,5 4\n", {"x1": [1.5, 3.5], "x2": [2.5, 4]}),
        (",a\n0,5\n1,6\n", {"unnamed 1": [0, 1], "a": [5, 6]}),
        ("a,,c\n1,2,3\n4,5,6\n", {"a": [1, 4], "unnamed 2": [2, 5], "c": [3, 6]}),
        ("name\nAnn Lee\n \nBo Li\n", {"name": ["Ann Lee", "Bo Li"]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ('a,b\n1,"x,\ny"\n2,pipe 5"\n', {"a": [1, 2], "b": ["x,\ny", 'pipe 5"']}),
        ("a,b\n1,2\nNA,NA\n", {"a": [1, None], "b": [2, None]}),
        ("b,a,id\n1,2,99\n", {"b": [1], "a": [2], "id": [99]}),
    ],
)
def test_small_tables(read, text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "options", "hint", "expected"),
    [
        ("2023,y\n1,2\n", {"header": True}, "--header", {"2023": [1], "y": [2]}),
        ("land,2019\nFiji,3\n", {"header": True}, "--header", {"land": ["Fiji"], "2019": [3]}),
        ("2020-01-22\n3\n4\n", {"header": True}, "--header", {"2020-01-22": [3, 4]}),
        ("0,1,2\n.5,1,2\n", {"header": True}, "--header", {"0": [0.5], "1": [1], "2": [2]}),
        ("u,v\nu,w\n", {"header": False}, "--no-header", {"x1": ["u", "u"], "x2": ["v", "w"]}),
        ("Flats\n1,2\n3,4\n", {"header": False}, "--no-header", {"x1": [1, 3], "x2": [2, 4]}),
        ("x\n1,5\n2,5\n", {"separator": "tab"}, "--separator", {"x": [1.5, 2.5]}),
        ("é\n1\n".encode("cp1252"), {"encoding": "cp1252"}, "UTF-8.*--encoding", {"é": [1]}),
        ("é\n1\n".encode("utf-16"), {"encoding": "utf-16"}, "UTF-8.*--encoding", {"é": [1]}),
    ],
)
def test_the_option_that_an_error_names_settles_it(read, text, options, hint, expected):
    with pytest.raises(DataError, match=hint):
        read(text)
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: '3' has 1 cell, and the table has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: '3,4,5' has 3 cells"),
        ("a,b,c\n1,2\n3,4\n", "does not have one name for each cell"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is never closed"),
        ("a,b\n" + "x,1.5\ny,2\n" * 4 + ",14\n,\n", "line 10: the last row holds the sum of"),
        ("a,b\nTotal Oil,1\ny,2\nTotal,3\n", "line 4: the last row starts with 'Total'"),
        ("a,b\nx,1\ny,2\nTotal sales,3\n", "line 4: the last row starts with 'Total sales'"),
        ("a,b\nx,1\ny,2\nTotal,3\n,\n", "line 4: the last row starts with 'Total'"),
        (b"PK\x03\x04\x00\x00", "not UTF-8 text"),
        pytest.param(",".join(["1"] * 20_001), "20,001 columns.*20,000", id="too wide"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=f"data.csv.*{message}"):
        read(content)


def test_gzip(read, write):
    packed = gzip.compress(CLEAN.encode())
    assert read(write(packed, "data.csv.GZ")) == EXPECTED
    with pytest.raises(DataError, match=r"cut\.gz cannot be read"):
        read(write(packed[:-12], "cut.gz"))


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        open_table([tmp_path / "absent.csv"])
    with pytest.raises(DataError, match="a folder"):
        open_table([tmp_path])


@pytest.mark.parametrize(
    ("option", "value"),
    [("encoding", "klingon"), ("encoding", "hex"), ("decimal", ";"), ("separator", "::")],
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises(SettingError, match=f"--{option}"):
        ReadOptions(**{option: value})
