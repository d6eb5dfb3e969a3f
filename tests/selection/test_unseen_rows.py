"""The automatic formula is chosen on rows that its fits have not seen."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LassoCV, LogisticRegression
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error

from tfregress import LinearClassifier, LinearRegressor
from tfregress.selection import search

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.errors.TFRegressWarning")


def auto(X, y, weight=None, **settings):
    return LinearRegressor(formula="auto", **settings).fit(X, y, weight)


def dates(count, step):
    return pd.DataFrame({"date": pd.date_range("2015-01-01", periods=count, freq=step)})


@pytest.mark.parametrize("shifts", [(500, 1000), (300, 900), (700, 1150)])
def test_shifts_of_level_are_no_season(rng, shifts):
    X = dates(1490 + 180, "D")
    level = np.array([36_000, 5_000, 15_000])[np.searchsorted(shifts, np.arange(len(X)))]
    model = auto(X[:1490], level[:1490] + rng.normal(0, 500, 1490))
    np.testing.assert_allclose(model.predict(X[1490:]), 15_000, rtol=0.15)


@pytest.mark.parametrize("multiplies", [True, False])
def test_a_series_gets_the_link_and_the_season_that_forecast_best(rng, multiplies):
    X, months = dates(144, "MS"), np.arange(144)
    season = np.sin(months * np.pi / 6)
    truth = 100 * np.exp(months / 90 + season / 5) if multiplies else 100 + 3 * months + 40 * season
    y = truth + rng.normal(0, 4, 144)
    model = auto(X[:120], y[:120])
    assert model.formula_.startswith("log(") == multiplies
    assert 'season(date, "year"' in model.formula_
    error = root_mean_squared_error(truth[120:], model.predict(X[120:]))
    assert error < root_mean_squared_error(truth[120:], np.tile(y[108:120], 2)) / 3


@pytest.mark.parametrize(("rows", "columns", "useful"), [(100, 200, 2), (700, 601, 20)])
def test_a_wide_table_does_about_as_well_as_the_lasso(rng, rows, columns, useful):
    X = rng.normal(size=(rows + 1000, columns))
    y = X[:, -useful:].sum(axis=1) * 2 / useful**0.5 + rng.normal(size=len(X))
    model = auto(X[:rows], y[:rows])
    lasso = LassoCV(eps=0.02, tol=1e-2, cv=3).fit(X[:rows], y[:rows])
    assert model.score(X[rows:], y[rows:]) > lasso.score(X[rows:], y[rows:]) - 0.03
    again = LinearRegressor(formula=model.formula_).fit(X[:rows], y[:rows])
    np.testing.assert_allclose(again.predict(X), model.predict(X), atol=1e-8)


def test_a_wide_table_keeps_a_column_that_only_bends(rng):
    X = rng.uniform(-2, 2, size=(1150, 100))
    y = X[:, 40] ** 2 + X[:, 70] + rng.normal(0, 0.5, len(X))
    assert auto(X[:150], y[:150]).score(X[150:], y[150:]) > 0.85


@pytest.mark.parametrize("as_counts", [False, True])
def test_copies_of_the_rows_are_no_more_evidence(rng, as_counts):
    X = pd.DataFrame(rng.normal(size=(3000, 6)).round(2), columns=list("abcdef"))
    y = (2 * np.sin(2 * X.a) + 2 * X.b + rng.normal(0, 0.8, len(X))).to_numpy()
    single = auto(X[:1000], y[:1000])
    if as_counts:
        model = auto(X[:1000], y[:1000], np.full(1000, 5), weight_kind="counts")
    else:
        copies = rng.permutation(5000) % 1000
        model = auto(X.iloc[copies], y[copies])
    assert model.formula_ == single.formula_
    assert model.score(X[1000:], y[1000:]) > single.score(X[1000:], y[1000:]) - 0.01


def test_a_fraction_in_a_flag_outside_the_sample_is_fitted(rng, monkeypatch):
    monkeypatch.setattr(search, "_MOST_ROWS", 500)
    X = pd.DataFrame({"a": rng.normal(size=20_000), "flag": rng.integers(2, size=20_000) * 1.0})
    y = np.sin(2 * X.a) * X.flag + rng.normal(0, 0.1, len(X))
    assert "by=flag" in auto(X, y).formula_
    X.loc[12_345, "flag"] = 0.5
    assert r2_score(y, auto(X, y).predict(X)) > 0.85


def test_fifty_classes_get_a_search(rng):
    X = rng.normal(size=(4000, 13))
    y = (np.outer(X[:, 0] ** 2, np.linspace(-4, 4, 50)) + rng.gumbel(size=(4000, 50))).argmax(1)
    model = LinearClassifier(formula="auto").fit(X[:2000], y[:2000])
    linear = LogisticRegression().fit(X[:2000], y[:2000])
    known = np.isin(y[2000:], model.classes_)
    ours, theirs = (
        log_loss(y[2000:][known], one.predict_proba(X[2000:][known]), labels=model.classes_)
        for one in (model, linear)
    )
    assert "s(x1" in model.formula_
    assert ours < theirs - 0.1
