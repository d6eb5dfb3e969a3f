"""Parquet, spreadsheets, array files and the course's own files."""

from datetime import date, datetime
from decimal import Decimal

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from tfregress.errors import DataError
from tfregress.tables import Column, Kind, open_table, read_table

X = np.arange(12.0).reshape(6, 2)
Y = np.arange(6.0).reshape(6, 1) / 2
XY = {"x1": [0, 2, 4, 6, 8, 10], "x2": [1, 3, 5, 7, 9, 11], "y": [0, 0.5, 1, 1.5, 2, 2.5]}


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if scipy.sparse.issparse(array):
                node = file.create_group(name)
                node.update(data=array.data, ir=array.indices, jc=array.indptr)
                node.attrs["MATLAB_sparse"] = array.shape[0]
            else:
                file[name] = array.T
                form = b"char" if array.dtype == np.uint16 else b"double"
                file[name].attrs["MATLAB_class"] = np.bytes_(form)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_every_format_gives_the_same_levels(tmp_path, workbook):
    frame = pd.DataFrame(
        {"n": [3, 2.5, None], "code": ["007", "b", None], "flag": [True, False, True]}
    ).assign(day=pd.Timestamp("2024-01-31"))
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.set_axis([5, 3, 9]).to_parquet(tmp_path / "data.parquet")
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    for ending in ("csv", "parquet", "xlsx"):
        table = open_table([tmp_path / f"data.{ending}"])
        (levels,) = table.frames([Column(name, Kind.CATEGORY) for name in table.names])
        assert levels.astype("str").fillna("-").to_numpy().tolist() == [
            ["3", "007", "True", "2024-01-31"],
            ["2.5", "b", "False", "2024-01-31"],
            ["-", "-", "True", "2024-01-31"],
        ], ending


def test_parquet_types(read, tmp_path):
    columns = {
        "decimal": ([Decimal("0.30"), None], 0.3),
        "large": ([2**60 + 1, None], 2.0**60),
        "half": (pa.array([0.5, None], pa.float32()).cast(pa.float16()), 0.5),
        "date": ([date(2024, 1, 31), None], datetime(2024, 1, 31)),
        "zoned": ([pd.Timestamp("2024-01-31 01:00", tz="CET"), None], datetime(2024, 1, 31)),
        "declared": (pa.array(["1", None]).dictionary_encode(), "1"),
        "text": (pa.array(["$1,200.5", "NA"], pa.large_string()), 1200.5),
        "bytes": ([b"red", None], "red"),
        "nothing": ([None, None], None),
    }
    pq.write_table(pa.table({k: v for k, (v, _) in columns.items()}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == {k: [v, None] for k, (_, v) in columns.items()}


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize("form", [pa.null(), pa.string(), pa.float64()])
def test_an_empty_column_reads_as_any_kind(tmp_path, kind, form):
    pq.write_table(pa.table({"a": pa.nulls(2, form)}), tmp_path / "a.parquet")
    (frame,) = open_table([tmp_path / "a.parquet"]).frames([Column("a", kind)])
    assert frame["a"].isna().tolist() == [True, True]


def test_a_bad_parquet_column_raises_only_when_used(tmp_path):
    pq.write_table(pa.table({"list": [[1], [2]], "x": [1, np.inf]}), tmp_path / "a.parquet")
    table = open_table([tmp_path / "a.parquet"])
    with pytest.raises(DataError, match=r"column 'list'.*has the type list"):
        table.infer("list")
    with pytest.raises(DataError, match="row 2, column 'x': 'inf' is infinite"):
        list(table.frames([table.infer("x")]))


def test_a_sheet_with_a_title_a_gap_and_numbers_typed_as_text(read, workbook):
    rows = [[], ["Flats"], ["a", "day"], [1.234, date(2024, 1, 31)], [], ["2,5", "1 Feb 2024"]]
    assert read(workbook(flats=rows, notes=[["By Ann"]])) == {
        "a": [1.234, 2.5],
        "day": [datetime(2024, 1, 31), datetime(2024, 2, 1)],
    }


def test_a_misfit_in_a_sheet_gives_its_row(read, workbook):
    with pytest.raises(DataError, match="row 5, column 'a': 'about 12'"):
        read(workbook(flats=[[], ["a", "b"], [1, 1], [2, 2], ["about 12", 3]]))
    with pytest.raises(DataError, match="row 3: the last row starts with 'Total'"):
        read(workbook(flats=[["a", "b"], ["x", 1], ["Total", 1]]))


def test_several_sheets_need_the_option(read, workbook):
    path = workbook(old=[["a", "b"], [1, 2]], new=[["a", "b"], [3, 4]])
    for options in ({}, {"sheet": "newer"}):
        with pytest.raises(DataError, match=r"--sheet one of .*'old', 'new'"):
            read(path, **options)
    assert read(path, sheet="New") == {"a": [3], "b": [4]}


@pytest.mark.parametrize("x", [X, scipy.sparse.csc_array(X)], ids=["dense", "sparse"])
def test_both_matlab_versions(read, tmp_path, x):
    scipy.io.savemat(tmp_path / "old.mat", {"X": x, "y": Y})
    save_v73(tmp_path / "new.mat", X=x, y=Y)
    assert read(tmp_path / "old.mat") == read(tmp_path / "new.mat") == XY


def test_matlab_text_is_not_read_as_numbers(read, tmp_path):
    save_v73(tmp_path / "new.mat", X=X, y=np.full((6, 1), 97, np.uint16))
    with pytest.raises(DataError, match="'y' is empty or not numeric"):
        read(tmp_path / "new.mat")


@pytest.mark.parametrize(
    ("arrays", "options", "expected"),
    [
        ({"X": X, "y": Y}, {}, XY),
        ({"x": X.astype(">i4"), "Y": Y.T}, {}, XY),
        ({"a": X, "b": Y}, {"y_array": "b"}, XY),
        ({"X": -X, "y": -Y, "Xval": X, "yval": Y}, {"x_array": "Xval"}, XY),
        ({"data": [1, 2]}, {}, {"x1": [1, 2]}),
        ({"X": [[1, 2]], "y": ["a", "b"]}, {}, {"x1": [1, 2], "y": ["a", "b"]}),
    ],
)
def test_npz(read, tmp_path, arrays, options, expected):
    np.savez(tmp_path / "a.npz", **arrays)
    assert read(tmp_path / "a.npz", **options) == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "--x-array.*'a', 'b'"),
        ({"X": X.T, "y": Y}, "'X' has 2 rows and 'y' has 6"),
        ({"X": X, "y": X}, "a target is a vector"),
        ({"X": X * 1j}, "complex128"),
        ({"X": np.zeros((2, 2, 2))}, r"shape \(2, 2, 2\)"),
        ({"X": np.array([{}], dtype=object)}, "plain arrays"),
    ],
)
def test_unusable_arrays(read, tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "npz", "mat", "gz"])
def test_a_file_that_is_not_what_its_name_says(read, write, ending):
    with pytest.raises(DataError, match=f"a.{ending} cannot be read as"):
        read(write("a,b\n1,2\n" * 40, f"a.{ending}"))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("ex1data1.txt", (97, 2)),
        ("ex1data2.txt", (47, 3)),
        ("ex2data1.txt", (100, 3)),
        ("ex2data2.txt", (118, 3)),
        ("houses.txt", (100, 5)),
        ("ex5data1.mat", (12, 2)),
        ("spamTrain.mat", (4000, 1900)),
        ("spamTest.mat", (1000, 1900)),
        ("ex3_layout_from_mnist.mat", (5000, 401)),
    ],
)
def test_course_files(data_dir, name, shape):
    path = data_dir / "course" / name
    numbers = read_table(path).to_numpy()
    assert (numbers.shape, numbers.dtype) == (shape, np.float64)
    if name.endswith(".txt"):
        expected = np.loadtxt(path, delimiter=",", skiprows=int(name == "houses.txt"))
        np.testing.assert_array_equal(numbers, expected)
