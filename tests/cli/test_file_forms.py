"""Layouts, spellings and formats of published files."""

import csv
import io
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tfregress import LinearClassifier
from tfregress.errors import DataError
from tfregress.runs.spreadsheet import to_csv
from tfregress.tables import ReadOptions, open_table, read_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "data.txt").write_text(text)
        frame = read_table(path, ReadOptions(**options))
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return read


def column(cells):
    return "n,c\n" + "".join(f'7,"{cell}"\n' for cell in cells)


@pytest.mark.parametrize("header", ["", "x1  x2  x3\tx4\n", "x1 x2 x3 x4\n"])
def test_runs_of_spaces_and_then_a_tab(read, header):
    text = (
        '18.0   8   3504.\t"ford torino"\n15.0   4   ?    \t"vw rabbit"\n9.0    6   4732.\t"hi"\n'
    )
    assert read(header + text) == {
        "x1": [18, 15, 9],
        "x2": [8, 4, 6],
        "x3": [3504, None, 4732],
        "x4": ["ford torino", "vw rabbit", "hi"],
    }


def test_doubled_tabs_are_padding_and_spaces_in_a_cell_are_not(read):
    assert read("1\t2\t3\n4\t\t5\t6\n7\t8\t9\n") == {
        "x1": [1, 4, 7],
        "x2": [2, 5, 8],
        "x3": [3, 6, 9],
    }
    assert read("1 234\t5\n2 345\t6\n") == {"x1": [1234, 2345], "x2": [5, 6]}
    assert read("1\t\t3\n4\t5\t6\n")["x2"] == [None, 5]
    assert list(read("31 Jan 2024\t5\n13 Feb 2024\t6\n")) == ["x1", "x2"]


@pytest.mark.parametrize("day", ["", "31.03.2004 "])
def test_times_with_points(read, day):
    times = [f"{day}{time}" for time in ("18:00:00", "10:11:12", "9:30:00")]
    assert read(column([time.replace(":", ".") for time in times])) == read(column(times))


def test_dates_with_points_are_still_dates(read):
    assert read(column(["18.01.24", "10.11.12"]))["c"][0] == datetime(2024, 1, 18)


@pytest.mark.parametrize("second", [",Response,Response", "ID,Response,Open-Ended Response"])
def test_a_second_header_row_is_named(read, second):
    rows = [f"{100 + i},{['Yes', 'No'][i % 2]},{['Tea', 'Coffee'][i % 3 > 0]}\n" for i in range(30)]
    with pytest.raises(DataError, match=r"line 2: .*Response.*second header row"):
        read(f"RespondentID,Smokes,Drinks\n{second}\n" + "".join(rows))
    assert len(read("RespondentID,Smokes,Drinks\n,No,Milk\n" + "".join(rows))["Drinks"]) == 31


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" 1,200.50 ", " -   ", " (30.00)"], [1200.5, 0, -30]),
        ([" $1,200.00 ", " - ", "-"], [1200, 0, None]),
        ([" 12.50 ", " -   ", " 7.25 "], [12.5, 0, 7.25]),
        ([" 12.5 ", " - ", " 7.25 "], [12.5, None, 7.25]),
        (["12.5  ", "-     ", "7     "], [12.5, None, 7]),
    ],
)
def test_a_padded_dash_is_zero_in_accounts_alone(read, cells, expected):
    assert read(column(cells))["c"] == expected


def test_new_rows_keep_the_accounting_format(command):
    Path("data.csv").write_text('a,y\n" 1,000.0 ",1001\n" - ",1\n" 20.0 ",21\n')
    assert "padded dash" in command("fit", "data.csv", "--out", "model").out
    Path("new.csv").write_text("a,b\n - ,5\n")
    assert float(command("predict", "model", "new.csv").out.split()[1]) == pytest.approx(1)


@pytest.mark.parametrize("form", ["%b-%y", "%B %y", "%b '%y"])
@pytest.mark.parametrize(("start", "months"), [("2015-01", 60), ("2015-11", 4), ("1999-12", 2)])
def test_a_month_and_a_short_year(read, form, start, months):
    dates = pd.date_range(start, periods=months, freq="MS")
    assert read(column(dates.strftime(form)))["c"] == dates.tolist()


@pytest.mark.parametrize("step", ["D", "W", "SMS"])
def test_a_month_and_a_day_is_never_taken_for_one(read, step):
    with pytest.raises(DataError, match=r"line 2.*'Jan-\d\d' may be a month and a year, or"):
        read(column(pd.date_range("2015-01-15", periods=30, freq=step).strftime("%b-%d")))
    assert read(column(["Market 12", "Decile 10"]))["c"] == ["Market 12", "Decile 10"]


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_dates_far_from_today(tmp_path, store_schema):
    dates = [datetime(9999, 12, 31), datetime(1500, 1, 1), datetime(2024, 1, 31, 12, 30, 1, 5)]
    path, table = tmp_path / "data.parquet", pa.table({"d": dates})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert read_table(path)["d"].tolist() == dates


def test_a_partitioned_folder(command, rng):
    frame = pd.DataFrame(
        {
            "year": rng.choice([2023, 2024], 90),
            "town": rng.choice(["Ayr", "St. John's/N", None], 90),
            "x": rng.normal(size=90),
        }
    )
    frame["y"] = 2 * frame["x"] + frame["year"] + 3 * (frame["town"] == "Ayr")
    frame.to_parquet("sales", partition_cols=["year", "town"])
    Path("sales/_SUCCESS").touch()
    Path("sales/_temporary").mkdir()
    frame.to_parquet("sales/_temporary/half.parquet")

    found = read_table(Path("sales")).sort_values("x", ignore_index=True)
    expected = frame.sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(found.astype({"town": "str"}), expected, check_dtype=False)
    table = open_table([Path("sales")])
    shares = [pd.concat(table.frames([table.infer("x")], (i, 4)))["x"] for i in range(4)]
    assert pd.concat(shares).tolist() == read_table(Path("sales"))["x"].tolist()

    command("fit", "sales")
    answers = command("predict", "saved_models/sales", "sales").out.split()[1:]
    assert_allclose(np.array(answers, float), read_table(Path("sales"))["y"])
    frame[["x"]].to_parquet("sales/odd.parquet")
    with pytest.raises(DataError, match="differ in the columns"):
        read_table(Path("sales"))


def test_a_carriage_return_in_a_label_breaks_no_header(command, rng):
    labels = np.array(["\r=1+1", "a\r=1+1", "plain"])
    X = pd.DataFrame({"x": rng.normal(size=30)})
    LinearClassifier().fit(X, labels[np.arange(30) % 3]).export("model")
    X.to_csv("new.csv", index=False)
    command("predict", "model", "new.csv", "--out", "answers.csv")
    with Path("answers.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["prediction", *(f"probability_{label}" for label in labels)]
    assert len(rows) == 30 and {row[0] for row in rows} <= {"'\r=1+1", "a\r=1+1", "plain"}


@given(st.lists(st.text('=+@a1,;" \t\r\n', min_size=1), min_size=2, max_size=4, unique=True))
def test_any_text_stays_one_cell_and_starts_no_formula(texts):
    written = to_csv(pd.DataFrame([texts], columns=texts)).decode()
    for row in csv.reader(io.StringIO(written, newline="")):
        assert [cell.removeprefix("'") for cell in row] == texts
        assert all(cell.lstrip()[:1] not in ("=", "@") and cell[0] not in "\t\r" for cell in row)
