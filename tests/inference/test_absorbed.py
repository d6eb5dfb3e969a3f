"""A large category is absorbed, and every number is that of a fit with all its indicators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning, load
from tfregress.inference import curvature
from tfregress.solvers import absorbed, identification
from tfregress.solvers.newton import likelihood

ERRORS = [{}, {"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cluster": "team"}, {"cluster": "day"}]


def panel(rng, people, visits):
    person = np.arange(people).repeat(visits)
    effect, rows = rng.normal(0, 0.3, people)[person], len(person)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=rows) + effect + 50,
            "season": rng.choice(["dry", "hot", "wet"], rows),
            "person": pd.Categorical(person),
            "team": person // 2,
            "day": rng.integers(0, 25, rows),
        }
    )
    return frame, (frame["a"] - 50) / 3 + effect


def absorb_from(monkeypatch, levels):
    """Lower the limits, so that a fit that absorbs can be compared with one that need not."""
    monkeypatch.setattr(absorbed, "_MANY_LEVELS", levels)
    for module in (identification, likelihood, curvature):
        monkeypatch.setattr(module, "MAX_MATRIX_SIDE", levels)


@pytest.mark.parametrize("errors", ERRORS, ids=str)
@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "logistic"])
def test_absorbing_changes_no_number(rng, monkeypatch, family, errors):
    frame, eta = panel(rng, 50, 30)
    X = frame[["a", "season", "person", *filter(None, [errors.get("cluster")])]]
    y = 1 + rng.poisson(np.exp(eta)) if family != "logistic" else eta > rng.logistic(size=1500)
    weight = rng.integers(0, 4, 1500) * (frame["person"] != 0)

    def fit():
        if family == "logistic":
            return LinearClassifier(alpha=0, weight_kind="counts", **errors).fit(X, y, weight)
        return LinearRegressor(family=family, weight_kind="counts", **errors).fit(X, y, weight)

    whole = fit()
    absorb_from(monkeypatch, 10)
    model, others = fit(), ["a", "season=hot", "season=wet"]
    assert list(model.covariance_) == others
    assert_allclose(model.covariance_, whole.covariance_.loc[others, others], 1e-6)
    assert_allclose(model.coef_, whole.coef_, 1e-6, 1e-9)
    rows = others if errors else slice(None)
    assert_allclose(model.summary().loc[rows], whole.summary().loc[rows], 1e-5, 1e-9)
    tested = slice(2 if errors else None)
    assert_allclose(model.test_terms()[tested], whole.test_terms()[tested], 1e-5)
    assert model.statistics_ == pytest.approx(whole.statistics_)
    if family in ("gaussian", "gamma"):
        assert_allclose(model.predict_interval(X[30:]), whole.predict_interval(X[30:]), 1e-6)


@pytest.mark.parametrize("columns", [["person", "season"], ["season", "person"]])
def test_without_an_intercept_and_with_a_polynomial(rng, monkeypatch, columns):
    frame, eta = panel(rng, 30, 6)
    X, y = frame[["a", *columns]].assign(a=frame["a"] - 49), eta + rng.normal(size=180)
    models = [LinearRegressor(degree=3), LinearRegressor(fit_intercept=False)]
    expected = [(model.fit(X, y).summary(), model.test_terms()) for model in models]
    absorb_from(monkeypatch, 10)
    for model, (table, tests) in zip(models, expected, strict=True):
        assert_allclose(model.fit(X, y).summary(), table, 1e-7)
        assert_allclose(model.test_terms(), tests, 1e-7)


def test_a_hundred_thousand_levels(rng):
    frame, eta = panel(rng, 100_000, 3)
    X = frame[["a", "person", "team"]].assign(b=rng.normal(size=300_000), born=frame["team"] % 7)
    y = eta + rng.normal(size=300_000)
    with pytest.warns(TFRegressWarning, match="not identified.*: 'born'.$"):
        model = LinearRegressor(cluster="team").fit(X, y)
    within = X[["a", "b"]].assign(y=y)
    within -= within.groupby(X["person"]).transform("mean")
    rows = within[["a", "b"]]
    bread = np.linalg.inv(rows.T @ rows)
    coef = bread @ (rows.T @ within["y"])
    scores = rows.mul(within["y"] - rows @ coef, axis=0).groupby(X["team"]).sum()
    # The persons are nested in the teams, so k is 3.
    expected = bread @ (scores.T @ scores) @ bread * 50_000 / 49_999 * 299_999 / 299_997
    assert_allclose(model.coef_[:2], coef, 1e-9)
    assert_allclose(model.covariance_, expected, 1e-8)


def test_two_large_categories_that_fall_into_separate_sets(rng, monkeypatch, tmp_path):
    frame, eta = panel(rng, 400, 6)
    firm = rng.integers(0, 100, 2400) + 100 * (frame["team"] % 3)
    X, y = frame[["a", "person"]].assign(firm=pd.Categorical(firm)), eta + rng.normal(size=2400)
    with pytest.warns(TFRegressWarning, match="not identified.*'firm=199', 'firm=299'.$"):
        whole = LinearRegressor().fit(X, y)
    absorb_from(monkeypatch, 10)
    with pytest.warns(TFRegressWarning, match="not identified.*'firm=199', 'firm=299'.$"):
        model = load(LinearRegressor().fit(X, y).export(tmp_path / "m"))
    assert_allclose(model.summary(), whole.summary(), 1e-6)
    assert_allclose(model.predict_interval(X), whole.predict_interval(X), 1e-6)


@pytest.mark.parametrize("errors", [{}, {"cluster": "team"}], ids=str)
@pytest.mark.parametrize("family", ["huber", "negative-binomial", "tweedie:1.5"])
def test_other_families_keep_their_errors(rng, monkeypatch, family, errors):
    frame, eta = panel(rng, 50, 15)
    X = frame[["a", "person", *errors.values()]]
    y = rng.poisson(5 * np.exp(eta) * rng.gamma(8, size=750)) + rng.random(750)
    model = LinearRegressor(family=family, **errors)
    expected = model.fit(X, y).summary().loc["a", ["coef", "std_err"]]
    absorb_from(monkeypatch, 10)
    assert_allclose(model.fit(X, y).summary().loc["a", ["coef", "std_err"]], expected, 1e-6)
    assert list(model.covariance_) == ["a"]
