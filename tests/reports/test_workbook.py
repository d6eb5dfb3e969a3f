"""The workbook, as openpyxl and pandas read it back."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from openpyxl.utils.escape import unescape

from tests.motor import TARIFF, policies
from tfregress import LinearClassifier, LinearRegressor
from tfregress.reports.workbook import sheet_names, workbook_bytes
from tfregress.runs.codec import save_run

ROWS = policies()


def texts(sheet):
    return " ".join(str(cell) for row in sheet.values for cell in row if cell)


def test_the_command_writes_a_sheet_for_each_table(command, tmp_path):
    formula = f"claims ~ {TARIFF} + bands(age, 25, 40):gender + s(age)"
    model = LinearRegressor(formula=formula, family="poisson", exposure="years").fit(ROWS)
    (tmp_path / "motor" / "1").mkdir(parents=True)
    save_run(model.run_, tmp_path / "motor" / "1")
    command("convert", "motor", "--to", "xlsx")
    _, *sheets = pd.read_excel("motor.xlsx", None, engine="openpyxl").values()
    for sheet, table in zip(sheets, model.tables().values(), strict=True):
        expected = table.reset_index()
        assert sheet[table.index.names].to_numpy().tolist() == (
            expected[table.index.names].to_numpy().tolist()
        )
        assert_allclose(sheet[table.columns], table, 1e-14)
    book = openpyxl.load_workbook("motor.xlsx")
    assert book.sheetnames[:3] == ["Model", "intercept", "bands(age, 25, 40)"]
    for words in (formula, "Then multiply by years", "s(age) s(age) sampled", "the most exposure"):
        assert words in texts(book["Model"])


def test_a_classifiers_sheet_names_the_positive_class():
    labels = np.where(ROWS.claims > 0, "claim", "none")
    model = LinearClassifier(formula="gender", positive="claim").fit(ROWS, labels)
    book = openpyxl.load_workbook(io.BytesIO(workbook_bytes(model.run_)))
    assert "the odds of claim" in texts(book["Model"])


@pytest.mark.parametrize("column", ["=A1", "History", "a/b:[c]'"])
def test_text_stays_text(column, rng):
    levels = ["=1+1", "{=A1}", "007", "1e5", "@x", "TRUE", "mailto:a", "http://example.invalid/"]
    levels += ["bell\x07here", "<r><t>x</t></r>", "a&b<c", "o'hare", "北京"]
    rows = pd.DataFrame({column: pd.Categorical(levels * 3)})
    model = LinearRegressor().fit(rows, rng.normal(size=len(rows)))
    book = openpyxl.load_workbook(io.BytesIO(workbook_bytes(model.run_)))
    heading, *cells = book.worksheets[2]["A"]
    assert heading.value == column
    assert sorted(unescape(cell.value) for cell in cells) == sorted(levels)
    every = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in every)


@given(st.lists(st.text("aA' :[]/\\*?\n😀", max_size=40) | st.sampled_from(["model", "x" * 40])))
def test_sheet_names_are_legal_and_distinct(labels):
    names = sheet_names(labels)
    assert len({"model", *map(str.lower, names)}) == len(labels) + 1
    for name in names:
        assert 0 < len(name.encode("utf-16-le")) <= 62
        assert not set(name) & set(":[]/\\*?\n")
        assert name == name.strip("'")
