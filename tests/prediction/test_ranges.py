"""The warning for values far outside the training range."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.processes import ROOT
from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning, load


def warned(model, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(X)
    return [str(each.message) for each in caught if "training range" in str(each.message)]


@pytest.fixture
def loans(rng):
    rate, band = rng.uniform(5, 29, 400), rng.integers(1, 7, 400)
    rate[:2] = 5, 29
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400), "D")
    return pd.DataFrame({"rate": rate, "band": band, "day": day}), rate + rng.normal(size=400)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rate": 0.13}, "3 in 'rate' (such as 0.13, where training had 5 to 29)"),
        ({"rate": 0}, "3 in 'rate' (such as 0, where training had 5 to 29)"),
        ({"rate": 1300}, "3 in 'rate' (such as 1300, where training had 5 to 29)"),
        ({"band": [1, 19, np.nan]}, "1 in 'band' (such as 19, where training had 1 to 6)"),
        ({"band": -99}, "3 in 'band' (such as -99, where training had 1 to 6)"),
        ({"day": pd.Timestamp(0)}, "(such as 1970-01-01, where training had 2020-01-01 to 2021-"),
    ],
)
def test_the_warning_names_the_column_and_its_range(loans, change, message):
    X, y = loans
    for model in (LinearRegressor().fit(X, y), LinearClassifier().fit(X, y > 15)):
        (warning,) = warned(model, X[:3].assign(**change))
        assert message in warning
        assert ("Check their units" in warning) == ("day" not in change)


def test_values_a_little_outside_and_those_that_move_nothing_are_quiet(loans):
    X, y = loans
    later = X["day"] + pd.Timedelta(days=200)
    model = LinearRegressor().fit(X, y)
    assert warned(model, X.assign(rate=X["rate"] - 2, band=X["band"] + 1, day=later)) == []
    assert warned(model, X.assign(band=0)) == []
    model = LinearRegressor(formula='rate + season(day, "week")').fit(X, y)
    assert warned(model, X.assign(band=19, day=pd.Timestamp("2040-01-01"))) == []


@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal", "uniform", "poisson"])
def test_rows_like_the_training_rows_are_quiet(rng, draw):
    X = getattr(rng, draw)(size=(2500, 20)) + (4 if draw == "normal" else 0)
    model = LinearRegressor().fit(X[:2000], rng.normal(size=2000))
    assert warned(model, X) == []
    assert "'x20'" in warned(model, X[:1] + np.eye(20)[19] * 1000)[0]


def test_rows_without_weight_do_not_widen_the_range(loans):
    X, y = loans
    X.loc[399, "band"] = 19
    model = LinearRegressor().fit(X, y, np.arange(400) < 399)
    assert "training had 1 to 6" in warned(model, X)[0]


def test_a_large_array_in_other_units_and_a_sparse_one(rng):
    X = rng.uniform(5, 29, (60_000, 20))
    model = LinearRegressor().fit(X, X[:, 0])
    assert warned(model, X) == []
    X[:, 3] /= 100
    assert "'x4'" in warned(model, X)[0]
    model = LinearRegressor().fit(sparse.csr_array(X[:99]), X[:99, 0])
    assert warned(model, sparse.csr_array(X[99:200])) == []


def test_the_command_warns_once_and_a_folder_keeps_the_ranges(
    loans, command, monkeypatch, no_saved_model
):
    monkeypatch.setattr("tfregress.tables.text.BLOCK_BYTES", 4096)
    X, y = loans
    LinearRegressor().fit(X, y).export("model")
    X.to_csv("same.csv", index=False)
    X.assign(band=19).to_csv("new.csv", index=False)
    assert command("predict", "model", "same.csv").err == ""
    (line,) = command("predict", "model", "new.csv").err.splitlines()
    assert "400 in 'band' (such as 19, where training had 1 to 6)" in line
    with pytest.warns(TFRegressWarning, match="400 in 'band'"):
        load(Path("model")).predict(X.assign(band=19))


def test_a_folder_without_ranges_is_quiet():
    model = load(ROOT / "saved_models/house_prices/1")
    assert warned(model, pd.DataFrame({"size": [1e9], "bedrooms": [3]})) == []


@pytest.mark.filterwarnings("ignore:Missing numbers")
def test_held_out_rows_of_published_tables_warn_only_of_wild_values(data_dir):
    # A garage of the year 2207, and diamonds that are 32 or 59 mm across and weigh two carats.
    wild = {"ames": "Garage.Yr.Blt", "diamonds": "y|z"}
    for path in sorted((data_dir / "tables").glob("*.csv.gz")):
        X = pd.read_csv(path).select_dtypes("number").sample(frac=1, random_state=0)
        held, name = len(X) // 4, path.name.removesuffix(".csv.gz")
        model = LinearRegressor(alpha=1).fit(X[held:], np.arange(len(X) - held))
        tame = X[:held].copy()
        for column in tame.columns[tame.columns.str.fullmatch(wild.get(name, ""))]:
            tame[column] = tame[column].clip(upper=X[column].quantile(0.999))
        assert warned(model, tame) == [], name
