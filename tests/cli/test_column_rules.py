"""Columns that would spoil a fit: row numbers, identifiers, and codes for a missing value."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tfregress import LinearRegressor, TFRegressWarning
from tfregress.cli.suspects import missing_codes
from tfregress.cli.training_files import TrainingFiles
from tfregress.errors import DataError
from tfregress.fitting.planner import Choices
from tfregress.rows.cache import Cache
from tfregress.rows.runtime import Runtime
from tfregress.tables import ReadOptions


@pytest.fixture
def read(tmp_path):
    """Read a frame's CSV as `fit` does, and give the rows that it would fit."""

    def read(frame, header=True, keep=(), missing=()):
        frame.to_csv(path := tmp_path / "data.csv", index=False, header=header)
        reading = ReadOptions(missing=missing)
        files = TrainingFiles.open([path], reading, Choices(kept=frozenset(keep)))
        return files.read(Cache(), Runtime())

    return read


@pytest.fixture
def in_order(rng):
    x = rng.normal(size=300)
    return pd.DataFrame({"x": x, "y": x + 1.4 * rng.normal(size=300)}).sort_values("y")


def beside(frame, name, cells):
    return frame.assign(**{name: cells})[[name, *frame]]


@pytest.mark.parametrize("name", ["id", "Serial No.", "PassengerId", "row_number", "#", "Patient"])
def test_row_numbers_are_left_out_unless_kept(read, in_order, name):
    frame = beside(in_order, name, range(1, 301))
    rows = read(frame)
    assert rows.schema.names == ["x"]
    assert repr(name) in rows.notices[0].text and "--keep" in rows.notices[0].text
    assert read(frame.sample(250, random_state=0)).schema.names == ["x"]
    assert read(frame, keep=[name]).schema.names == [name, "x"]


def test_a_file_without_names_is_fitted_and_predicted_without_its_row_numbers(command, in_order):
    beside(in_order, "id", range(1, 301)).to_csv("data.csv", header=False, index=False)
    record = json.loads(command("fit", "data.csv", "--json").out)
    line = np.polyfit(in_order["x"], in_order["y"], 1)
    assert record["coefficients"] == pytest.approx({"x2": line[0]})
    answers = command("predict", "saved_models/data", "data.csv").out.split()[1:]
    assert_allclose(np.array(answers, float), np.polyval(line, in_order["x"]))
    assert (
        "x1" in json.loads(command("fit", "data.csv", "--json", "--keep", "x1").out)["coefficients"]
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("year", range(1701, 2001)),
        ("week", range(1, 301)),
        ("Week No.", range(1, 301)),
        ("dose", range(1, 301)),
        ("paid", range(1, 900, 3)),
        ("price index", range(100, 1000, 3)),
        ("store_id", [*range(150)] * 2),
    ],
)
def test_other_whole_numbers_stay(read, in_order, name, cells):
    assert read(beside(in_order, name, cells)).schema.names == [name, "x"]


def test_the_only_feature_stays_and_so_do_years_without_a_name(read, in_order):
    assert read(beside(in_order[["y"]], "id", range(1, 301))).schema.names == ["id"]
    assert read(beside(in_order, "year", range(1701, 2001)), False).schema.names == ["x1", "x2"]


def test_the_names_of_cars_are_no_feature(command, data_dir):
    path = data_dir / "tables/mpg.csv.gz"
    cars = pd.read_csv(path)
    X = pd.get_dummies(cars.drop(columns=["name", "mpg"]), drop_first=True).astype(float)
    X = X.fillna(X.mean()).assign(intercept=1)
    expected = X @ np.linalg.lstsq(X, cars["mpg"])[0]

    record = json.loads(command("fit", path, "--json").out)
    assert record["coefficients"]["weight"] == pytest.approx(np.linalg.lstsq(X, expected)[0][3])
    assert record["metrics"]["r2"] > 0.75
    assert any("'name'" in notice for notice in record["notices"])

    with pytest.warns(TFRegressWarning) as caught:
        model = LinearRegressor().fit(cars.drop(columns="mpg"), cars["mpg"])
    assert any("identifier: 'name'" in str(warning.message) for warning in caught)
    assert_allclose(model.predict(cars), expected)


def test_a_categorical_type_or_keep_overrides_the_rule_for_text(read, in_order):
    frame = beside(in_order, "name", [f"car {i % 200}" for i in range(300)])
    assert read(frame).schema.names == ["x"]
    assert read(frame, keep=["name"]).schema.names == ["name", "x"]
    typed = frame.astype({"name": "category"})
    assert len(LinearRegressor(alpha=1).fit(typed[["name", "x"]], typed["y"]).terms_) == 201


def test_tickets_are_identifiers_but_typos_are_errors(read, in_order, rng):
    digits = rng.integers(1000, 400_000, 300).astype(str).tolist()
    prefixes = ["A/5 ", "PC ", "STON/O2. ", "c"]
    tickets = [n if i % 4 else prefixes[i // 4 % 4] + n for i, n in enumerate(digits)]
    rows = read(beside(in_order, "ticket", tickets))
    assert rows.schema.names == ["x"] and "'ticket'" in rows.notices[0].text
    with pytest.raises(DataError, match="line 9, column 'cost': '12O4' is not a number"):
        read(beside(in_order, "cost", [*digits[:7], "12O4", *digits[8:]]))
    for form in ("<{}", "{} kg", "about {}", "{}K"):
        costs = [n if i % 4 else form.format(n) for i, n in enumerate(digits)]
        with pytest.raises(DataError, match="is not a number"):
            read(beside(in_order, "cost", costs))


@pytest.mark.parametrize(
    ("low", "high", "codes"),
    [
        (0, 1, ["-200"]),
        (2, 1500, ["-200"]),
        (-5, 40, ["-999.9"]),
        (18, 90, ["999"]),
        (0, 1, ["-1"]),
        (1, 5, ["98", "99"]),
    ],
)
def test_a_code_for_missing_is_named(read, in_order, rng, low, high, codes):
    cells = rng.uniform(low, high, 300)
    cells[9::10] = np.resize(np.array(codes, float), 30)
    frame = beside(in_order, "gas", cells)
    with pytest.raises(DataError, match=f"'gas'.*--missing {' --missing '.join(codes)}\\."):
        read(frame)
    numbers = read(frame, missing=codes).source.take(slice(None)).numbers
    assert np.flatnonzero(np.isnan(numbers[:, 0])).tolist() == list(range(9, 300, 10))
    assert not np.isnan(read(frame, keep=["gas"]).source.take(slice(None)).numbers).any()


def test_a_code_in_the_target_is_found_in_any_part_of_a_file(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("tfregress.tables.files.PIECE_CELLS", 400)
    frame = pd.DataFrame({"x": rng.random(2000), "y": [*rng.random(1900), *[-200] * 100]})
    frame.to_parquet(path := tmp_path / "data.parquet")

    def read(**options):
        files = TrainingFiles.open([path], ReadOptions(**options), Choices())
        return files.read(Cache(), Runtime())

    with pytest.raises(DataError, match="--missing -200"):
        read()
    assert read(missing=["-200"]).without_target == 100


@given(st.integers(0, 2**32))
def test_zeros_caps_and_negative_columns_are_no_codes(seed):
    rng = np.random.default_rng(seed)
    normal, skewed = rng.normal(size=400), rng.lognormal(size=400)
    for cells in (
        np.where(normal > 1, 0, 100 + normal),
        np.minimum(rng.uniform(0, 120, 400).round(), 99),
        np.minimum(skewed, 5),
        np.maximum(50 * normal, -20).round(),
        -200 - skewed.round(),
        rng.integers(-1, 30, 400).astype(float),
        np.sign(normal),
    ):
        assert missing_codes(cells) == []


def test_published_tables_lose_no_column_but_the_cars_names(data_dir):
    lost = set()
    for path in (data_dir / "tables").glob("*.csv.gz"):
        task = "regression" if path.name.startswith("car_claims") else None
        files = TrainingFiles.open([path], ReadOptions(), Choices(), task)
        lost |= set(files.table.names[:-1]) - set(files.read(Cache(), Runtime()).schema.names)
    assert lost == {"name"}


def test_a_column_cannot_be_kept_and_dropped(command):
    Path("data.csv").write_text("a,b,y\n1,2,3\n")
    assert "both" in command("fit", "data.csv", "--keep", "a", "--drop", "a", fails=True).err
