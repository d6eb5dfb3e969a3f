"""`predict`, `load` and the SavedModel read a cell alike."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.processes import python
from tfregress import LinearRegressor, load
from tfregress.layers.text_ops import LevelLookup, iso_days
from tfregress.rows.schema import Schema
from tfregress.tables import Column, Kind, ReadOptions, open_table, read_table
from tfregress.tables.levels import LevelStyle, respell

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]


@pytest.fixture
def check(command):
    """Hold all three ways to predict to the expected answers."""

    def check(frame, expected, separator=","):
        frame.to_csv("new.csv", index=False, sep=separator)
        answers = command("predict", "model", "new.csv").out.split()[1:]
        assert_allclose(np.array(answers, float), expected, atol=1e-9)
        assert_allclose(load("model").predict(frame), expected, atol=1e-9)
        saved = tf.saved_model.load("model/1")
        inputs = {name: tf.constant(cells.to_numpy()) for name, cells in frame.items()}
        served = saved.signatures["serving_default"](**inputs)["prediction"]
        assert_allclose(served, expected, atol=1e-9)

    return check


def test_every_cell_of_the_training_file(command, check, rng):
    effects = {
        "region": {"NA": 100, "EU": 20, " EU": 20, "EU\xa0": 20, "APAC": 0, "": 7, "N/A": 7},
        "grade": {"1": 1, "1.0": 1, " 1.00": 1, "2.50": 5, "2.5": 5, "007": 9, "7": 2, "NA": 4},
        "town": {"Orl\xe9ans": 3, "Orle\u0301ans": 3, "\u212bs": 6, "a\xa0b": 8, "a b": 8},
        "time": {"18.00.00": 1, "09.30.00": 2},
    }
    frame = pd.DataFrame({name: rng.choice(list(cells), 300) for name, cells in effects.items()})
    y = sum(frame[name].map(cells) for name, cells in effects.items())
    frame.assign(y=y).to_csv("data.csv", index=False)
    report = command("fit", "data.csv", "--categorical", "grade", "--out", "model").out
    assert "level of 'region'" in " ".join(report.split())
    assert "region=NA" in load("model").terms_
    check(frame, y)
    alone = frame["region"] == "NA"
    check(frame[alone], y[alone])
    script = """
        import sys; sys.modules["tfregress"] = None
        import tensorflow as tf
        saved = tf.saved_model.load("model/1")
        row = {"region": " EU", "grade": "1.0", "town": "Orle\\u0301ans", "time": "18.00.00"}
        inputs = {name: tf.constant([cell]) for name, cell in row.items()}
        print(float(saved.signatures["serving_default"](**inputs)["prediction"][0]))
    """
    assert float(python(script).stdout) == pytest.approx(20 + 1 + 3 + 1)


def test_dates_as_the_training_file_wrote_them(command, check):
    days = np.array([12, 1, 31, 400, 3])
    frame = pd.DataFrame({"day": pd.to_datetime(days, unit="D").strftime("%d/%m/%Y"), "c": "a"})
    frame.assign(y=days / 2).to_csv("data.csv", index=False)
    command("fit", "data.csv", "--out", "model")
    check(frame, days / 2)
    check(frame[1:3], days[1:3] / 2)


DAYS = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%d-%b-%y", "%d. %B %Y", "%b %d, %Y"]
TIMES = ["", " %H:%M", " %H.%M.%S", ", %I:%M:%S %p", "T%H:%M:%S.%f", " %H:%M UTC", " %H:%M -05"]


@given(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)))
def test_the_graph_reads_every_spelling_of_a_date(moment):
    forms = [*(day + time for day in DAYS for time in TIMES), "%Y-%m", "%m/%Y", "%B %Y", "%b-%y"]
    cells = [moment.strftime(form) for form in forms]
    moments = [datetime.strptime(cell, form) for cell, form in zip(cells, forms, strict=True)]
    expected = [
        (found - datetime(1970, 1, 1)) / timedelta(1) + 5 / 24 * form.endswith("-05")
        for found, form in zip(moments, forms, strict=True)
    ]
    unpadded = [re.sub(r"(^| )0(\d[-/.:,])", r"\1\2", cell) for cell in cells]
    for spelled in (cells, unpadded):
        found = iso_days(tf.constant(spelled), "d", day_first=True)
        assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_levels_with_a_decimal_comma(command, check):
    frame = pd.DataFrame({"size": ["1,5", "2,0", "1,50", "2", "1,250"] * 2, "kind": "a"})
    frame.assign(y=(y := [1, 2, 1, 2, 5] * 2)).to_csv("data.csv", index=False, sep=";")
    command("fit", "data.csv", "--categorical", "size", "--task", "regression", "--out", "model")
    check(frame, y, separator=";")


def test_a_frames_levels_stand_as_they_are(check):
    frame = pd.DataFrame({"c": ["EU", "EU ", "?", "1.0", "1"] * 2, "x": [0.0] * 5 + [1.0] * 5})
    LinearRegressor().fit(frame, range(10)).export("model")
    check(frame, range(10))


def test_the_code_for_missing_goes_with_the_model(command, check, rng):
    x, days, gap = rng.random(60), rng.integers(0, 99, 60), np.arange(60) % 10
    frame = pd.DataFrame(
        {
            "x": np.where(gap == 0, -200, x),
            "day": np.select(
                [gap == 1, gap == 2],
                ["9999-12-31", " NA"],
                pd.to_datetime(days, unit="D").strftime("%Y-%m-%d"),
            ),
            "c": np.select([gap == 3, gap == 4, gap == 5], ["-200.0", "", "unknown"], "a"),
        }
    )
    dated = ~np.isin(gap, [1, 2])
    y = np.where(gap == 0, x[gap > 0].mean(), x) + np.where(dated, days, days[dated].mean())
    y += 5 * (frame["c"] == "a")
    frame.assign(y=y).to_csv("data.csv", index=False)
    codes = [f"--missing={code}" for code in ("unknown", "9999-12-31")]
    command("fit", "data.csv", "--missing", "-200", *codes, "--out", "model")
    check(frame, y)
    scores = json.loads(command("evaluate", "model", "data.csv", "--json").out)
    assert scores["metrics"]["rmse"] < 1e-9


def test_the_code_for_missing_in_an_array(command):
    np.savez("data.npz", X=[[0.0], [1.0], [5.0], [-9.0]], y=[0.5, 1.5, 5.5, 2.5])
    command("fit", "data.npz", "--missing", "-9", "--out", "model")
    saved = tf.saved_model.load("model/1")
    served = saved.signatures["serving_default"](features=tf.constant([[-9.0]], tf.float64))
    assert_allclose([*served["prediction"], *load("model").predict([[-9]])], 2.5)


@pytest.mark.parametrize(
    ("others", "is_level"),
    [
        (["EU", "APAC"], True),
        (["US", "NO"], True),
        (["APAC"] * 1200 + ["EU"], True),
        (["YES", "NO"], False),
        (["M", "F"], False),
        (["TV", "Radio", "Press"], False),
    ],
)
def test_na_is_a_level_beside_two_letter_codes(tmp_path, others, is_level):
    (path := tmp_path / "data.csv").write_text(
        "n,c\n" + "".join(f"1,{c}\n" for c in [*others, "NA"])
    )
    assert read_table(path)["c"].notna().all() == is_level
    assert read_table(path, ReadOptions(missing=("NA",)))["c"].isna().sum() == 1


def test_na_in_a_file_of_its_own(tmp_path):
    for code in ("NA", "EU"):
        Path(tmp_path, f"{code}.csv").write_text(f"n,c\n1,{code}\n")
    table = open_table([tmp_path / "NA.csv", tmp_path / "EU.csv"])
    assert [frame["c"][0] for frame in table.frames([table.infer("c")])] == ["NA", "EU"]


LEVELS = ("1", "0", "-1", "0.1", "10", "1e-05", "01", "e", "\xe9", "1 1", "", "1:00:00")
LOOKUP = LevelLookup(Schema((Column("c", Kind.CATEGORY),), levels={"c": LEVELS}, missing=("11",)))
PARTS = [
    "0",
    "1",
    ".",
    ".0",
    ".00",
    "-",
    "e",
    "e-5",
    "\u0301",
    " ",
    "\t",
    "\xa0",
    "\u3000",
    "?",
    "NA",
]


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=4).map("".join), min_size=40))
def test_the_graph_respells_as_the_reader_does(cells):
    levels = respell(pa.array(cells), LevelStyle(missing=("11",), known=LEVELS)).fill_null("")
    expected = [LEVELS.index(level) if level in LEVELS else -1 for level in levels.to_pylist()]
    assert LOOKUP(tf.constant(cells)[:, None]).numpy()[:, 0].tolist() == expected
