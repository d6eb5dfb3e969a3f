"""Rows past the head, several files, and the shares of several workers."""

import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tfregress.errors import DataError
from tfregress.tables import Column, Kind, open_table, text

pytestmark = pytest.mark.usefixtures("small_pieces")

A = Column("a", Kind.NUMBER)
LONG = "a,b\n" + "1,0.5\n" * 3000
seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def cells(table, column, *share, **options):
    return [x for frame in table.frames([column], *share, **options) for x in frame[column.name]]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("2.5", 2.5), ("  2 ", 2), (" N/A", None), ('"1,234"', 1234), ("$5", 5), ("(5)", -5)],
)
def test_a_late_cell_in_another_spelling(read, cell, value):
    assert read(f"{LONG}{cell},1\n")["a"] == [1] * 3000 + [value]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("row", ["about 12,1", "inf,1", "5%,1", "1", "1,2,3"])
def test_a_late_misfit_gives_its_true_line(write, end, row):
    content = f'Title\n\n{LONG}\n,\n1,"two\nlines"\n{row}\n1,1\n'.replace("\n", end)
    for path in (write(content), write(gzip.compress(content.encode()), "data.gz")):
        with pytest.raises(DataError, match=r"line 3008\b"):
            cells(open_table([path]), A)


def test_late_bytes_that_are_not_text(read, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 100)
    with pytest.raises(DataError, match="--encoding"):
        read(b"a,b\n" + b"1,x\n" * 3000 + b"1,caf\xe9\n")


@pytest.mark.parametrize(
    ("cell", "value"),
    [("red", "red"), ("2,5", 2.5), ("31/01/2024", pd.Timestamp("2024-01-31")), ("", None)],
)
def test_a_column_that_is_empty_throughout_the_head(read, cell, value):
    assert read("a;b\n" + "1;\n" * 3000 + f"1;{cell}\n")["b"] == [None] * 3000 + [value]


def test_numbers_below_a_head_of_text_do_not_become_categories(write):
    path = write("a\n" + "unknown\n" * 1200 + "1\n2\n" * 3000)
    table = open_table([path])
    with pytest.raises(DataError, match=r"many numbers.*--categorical"):
        cells(table, table.infer("a"))
    assert set(cells(open_table([path]), Column("a", Kind.CATEGORY))) == {"unknown", "1", "2"}


def test_a_row_counts_if_any_cell_of_the_file_is_filled(write):
    table = open_table([write("a,b\n1,x\n,y\n\n,\nNA,NA\n2,z\n")])
    np.testing.assert_array_equal(cells(table, A), [1, np.nan, np.nan, 2])
    np.testing.assert_array_equal(cells(table, A, keep_empty_rows=True), [1, *[np.nan] * 3, 2])


def test_frames_hold_the_asked_columns_and_share_their_numbers(write):
    table = open_table([write("a,bad,c,D\n1,2,3,4\n5,oops,7,8\n")])
    asked = [Column("d", Kind.NUMBER), Column("c", Kind.CATEGORY), A]
    (frame,) = table.frames(asked)
    assert frame.to_dict("split")["data"] == [[4, "3", 1], [8, "7", 5]]
    assert list(frame) == ["d", "c", "a"]
    assert np.shares_memory(frame[["d", "a"]].to_numpy(), frame["a"].to_numpy())


def test_find(write):
    table = open_table([write("Price ,x,X\n1,2,3\n")])
    assert [table.find(name) for name in (" price", "x", "X")] == ["Price", "x", "X"]
    with pytest.raises(DataError, match=r"Did you mean 'Price'\? Its columns are 'Price', 'x'"):
        table.find("Prize")


def test_files_match_by_name_and_keep_their_own_spelling(write):
    contents = ["a,b\n,1.5\n", "a,b\n", "B;A\n2,5;red\n"]
    table = open_table([write(content, f"{n}.csv") for n, content in enumerate(contents)])
    assert table.infer("a") == Column("a", Kind.CATEGORY)
    assert cells(table, table.infer("b")) == [1.5, 2.5]


def test_a_file_with_other_columns_is_named(write):
    with pytest.raises(DataError, match=r"two.csv does not have .* lacks 'b' and adds 'c'"):
        open_table([write("a,b\n1,2\n"), write("a,c\n1,2\n", "two.csv")])


@pytest.mark.parametrize("workers", [1, 2, 3, 7])
@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_shares_are_contiguous_and_even(tmp_path, ending, workers):
    frame, path = pd.DataFrame({"a": range(1000, 2400), "b": 1}), tmp_path / f"data.{ending}"
    if ending == "parquet":
        frame.to_parquet(path, row_group_size=333)
    else:
        (frame.to_csv if ending == "csv" else frame.to_excel)(path, index=False)
    table = open_table([path, path])
    shares = [cells(table, A, (worker, workers)) for worker in range(workers)]
    assert np.concatenate(shares).tolist() == [*range(1000, 2400)] * 2
    assert np.ptp([len(share) for share in shares]) <= 2


def test_gzipped_files_are_shared_whole(write):
    paths = [write(gzip.compress(f"a\n{n}\n{n}\n".encode()), f"{n}.gz") for n in (1, 2)]
    assert [cells(open_table(paths), A, (n, 3)) for n in range(3)] == [[1, 1], [], [2, 2]]


def test_a_share_never_ends_inside_a_cell_in_silence(write):
    table = open_table([write("a,b\n" + "1,x\n" * 1100 + '1,"' + "2,y\n" * 2000 + '"\n')])
    assert cells(table, A) == [1] * 1101
    with pytest.raises(DataError, match="line 1102: a cell of several lines"):
        cells(table, A, (0, 2))


@seeded
@given(
    labels=st.lists(st.text('ab,;" \né', max_size=6), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t"),
    end=st.sampled_from(["\n", "\r\n"]),
    block=st.integers(1, 40),
    workers=st.integers(1, 5),
)
def test_what_csv_writes_comes_back_however_it_is_cut(
    write, monkeypatch, labels, separator, end, block, workers
):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    labels, out = [f"x{label}" for label in labels], io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=end).writerows(
        [("a", "label"), *enumerate(labels)]
    )
    table = open_table([write(out.getvalue())])
    asked = [A, Column("label", Kind.CATEGORY)]
    frames = [frame for n in range(workers) for frame in table.frames(asked, (n, workers))]
    assert [row for frame in frames for row in frame.to_dict("split")["data"]] == [
        [n, label.strip()] for n, label in enumerate(labels)
    ]


@seeded
@given(st.text('a1,;. "\n\r\t-/$%e#', max_size=40))
def test_any_text_gives_a_table_or_a_plain_error(read, content):
    try:
        assert read(content)
    except DataError as error:
        assert "data.csv" in str(error)
        assert error.__cause__ is None


def test_reading_text_imports_no_heavy_library(write):
    script = (
        "import sys; from tfregress.tables import read_table; read_table(sys.argv[1]);"
        "print({'tensorflow', 'keras', 'sklearn', 'h5py', 'scipy.io', 'python_calamine'}"
        " & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, write("a\n1\n")], text=True)
    assert output.strip() == "set()"
