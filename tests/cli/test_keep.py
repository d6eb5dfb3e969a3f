"""`predict --keep` copies cells as they were written."""

import csv
import datetime
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.processes import ROOT

pytestmark = pytest.mark.usefixtures("no_saved_model", "no_figures")

MODEL = ROOT / "saved_models/sigmoid_boundary/1"


def kept(command, file, *names):
    output = command("predict", MODEL, file, *(f"--keep={name}" for name in names)).out
    plain = list(csv.reader(io.StringIO(command("predict", MODEL, file).out)))
    rows = list(csv.reader(io.StringIO(output)))
    assert [row[len(names) :] for row in rows] == plain
    return [list(column) for column in zip(*rows, strict=True)][: len(names)]


def test_text_stays_as_it_was_written(command):
    ids = ["007", "12345678901234567890123", "NA", "", "1.50", ' a,\n"b" ', "-5", "北京"]
    with Path("new.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[name, "1.0", 2] for name in [*ids, "=1+1"]]
        csv.writer(file).writerows([["ID", "x1", "x2"], *rows, [], ["", "", ""], ["z", "2e0", 1]])
    assert kept(command, "new.csv", "id", "x1") == [
        ["ID", *ids, "'=1+1", "", "z"],
        ["x1", *["1.0"] * 9, "", "2e0"],
    ]


def test_cells_stay_with_their_rows_in_a_long_file(command, monkeypatch):
    monkeypatch.setattr("tfregress.tables.files.PIECE_CELLS", 4 * 997)
    monkeypatch.setattr("tfregress.rows.sizes.for_answers", lambda width: 300)
    x = np.random.default_rng(0).normal(size=(5000, 2))
    np.savez("new.npz", X=x, y=np.arange(5000) + 1e15)
    first, last = kept(command, "new.npz", "x1", "y")
    assert list(map(float, first[1:])) == x[:, 0].tolist()
    assert last[1:] == [str(10**15 + row) for row in range(5000)]


def test_typed_cells_keep_every_digit(command):
    columns = {
        "long": [2**63 - 1, None],
        "exact": [Decimal("123456789012345678901.10"), Decimal("-1.00")],
        "small": pa.array([-1e-5, None], pa.float32()),
        "day": [datetime.date(2024, 1, 31), None],
        "code": pa.array(["01", "@x"]).dictionary_encode(),
    }
    pq.write_table(pa.table({"x1": [1, 2], "x2": [3, 4], **columns}), "new.parquet")
    assert kept(command, "new.parquet", *columns) == [
        ["long", "9223372036854775807", ""],
        ["exact", "123456789012345678901.10", "-1.00"],
        ["small", "-0.00001", ""],
        ["day", "2024-01-31", ""],
        ["code", "01", "'@x"],
    ]
    book = openpyxl.Workbook()
    for row in [["Sales"], [], ["id", "x1", "x2"], ["007", 1.5, 1], [123456789012, 0.1, 2]]:
        book.active.append(row)
    book.save("new.xlsx")
    assert kept(command, "new.xlsx", "id", "x1") == [
        ["id", "007", "123456789012"],
        ["x1", "1.5", "0.1"],
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("di", "has no column 'di'"), ("prediction", "the answers have a column of that name")],
)
def test_a_missing_or_clashing_name(command, name, message):
    Path("new.csv").write_text("prediction,x1,x2\n1,2,3\n")
    output = command("predict", MODEL, "new.csv", "--keep", name, fails=True)
    assert message in output.err
    assert not output.out
