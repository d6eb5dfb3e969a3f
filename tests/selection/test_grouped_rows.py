"""The automatic formula and its intervals, where the rows of a group err alike."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

from tests.teams import fits_on_workers
from tfregress import LinearRegressor, load
from tfregress.inference.intervals import prediction_interval
from tfregress.rows.block import Block

pytestmark = pytest.mark.usefixtures("no_saved_model", "no_figures")


def shops(rng, count, days):
    """Four columns are constant in a shop, so a curve of any of them can learn its own effect."""
    shop = np.arange(count).repeat(days)
    X = pd.DataFrame(rng.normal(size=(count, 4))[shop], columns=list("abcd"))
    X["x"] = rng.normal(size=len(X))
    y = X["a"] + X["x"] + rng.normal(size=count)[shop] + rng.normal(0, 0.5, len(X))
    return X, y.rename("y"), shop


def assert_suits_new_shops(model, X, y, rng):
    new, truth, _ = shops(rng, 3000, 1)
    line = LinearRegression().fit(X, y)  # The true model is a line.
    least = root_mean_squared_error(truth, line.predict(new))
    assert root_mean_squared_error(truth, model.predict(new)) < 1.03 * least
    low, high = model.predict_interval(new, level=0.9).T
    assert 0.82 < truth.between(low, high).mean() < 0.95


@pytest.mark.parametrize(("count", "days"), [(40, 50), (60, 200)])
@pytest.mark.parametrize("seed", range(3))
def test_groups_and_clusters_keep_the_search_from_learning_each_shop(seed, count, days):
    rng = np.random.default_rng(seed)
    X, y, shop = shops(rng, count, days)
    grouped = LinearRegressor(formula="auto").fit(X, y, groups=shop)
    clustered = LinearRegressor(formula="auto", cluster="shop").fit(X.assign(shop=shop), y)
    assert_suits_new_shops(grouped, X, y, rng)
    assert_suits_new_shops(clustered, X, y, rng)


@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_whole_when_the_rows_are_in_date_order(seed):
    rng = np.random.default_rng(seed)
    X, y, shop = shops(rng, 40, 50)
    X["date"] = np.tile(pd.date_range("2024-01-01", periods=50), 40)
    order = np.argsort(X["date"], kind="stable")
    model = LinearRegressor(formula="auto").fit(X.iloc[order], y.iloc[order], groups=shop[order])
    line = LinearRegression().fit(X.drop(columns="date"), y)
    new, truth, _ = shops(rng, 3000, 1)
    error = root_mean_squared_error(truth, model.predict(new.assign(date=X["date"][25])))
    assert error < 1.03 * root_mean_squared_error(truth, line.predict(new))


def test_a_hold_outs_groups_stay_whole_even_if_some_rows_have_none(rng, command):
    X, y, shop = shops(rng, 40, 50)
    names = pd.Series(shop).map("shop {}".format).mask(np.arange(len(y)) % 97 == 0)
    X.assign(shop=names, y=y).to_csv("shops.csv", index=False)
    command("fit", "shops.csv", "--auto", "--holdout-by", "shop", "--drop", "shop")
    assert_suits_new_shops(load("saved_models/shops"), X, y, rng)


def test_a_note_says_when_the_groups_number_is_a_feature(rng, command):
    X, y, shop = shops(rng, 20, 10)
    X.assign(shop=shop, y=y).to_csv("shops.csv", index=False)
    arguments = ["fit", "shops.csv", "--holdout-by", "shop"]
    assert "If it is an ID" in " ".join(command(*arguments).out.split())
    assert "If it is an ID" not in " ".join(command(*arguments, "--drop", "shop").out.split())


def test_a_real_curve_is_still_found(rng):
    X, y, shop = shops(rng, 40, 50)
    model = LinearRegressor(formula="auto").fit(X, y + 2 * X["x"] ** 2, groups=shop)
    row = pd.DataFrame(0.0, range(3), X.columns).assign(x=[-1, 0, 1])
    assert np.diff(model.predict(row), 2).item() == pytest.approx(4, abs=0.3)


def test_workers_keep_groups_whole_as_one_process_does(rng):
    X, y, shop = shops(rng, 40, 50)
    X, y = X.to_numpy(), y.to_numpy()
    model = LinearRegressor(formula="auto").fit(X, y, groups=shop)
    rows = Block.of(X, y)
    for fitted in fits_on_workers(model, rows, shop):
        ends = prediction_interval(fitted.estimates, fitted.predictor, rows, 0.9)
        assert_allclose(ends, model.predict_interval(X), atol=1e-5)
