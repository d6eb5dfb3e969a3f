"""Amounts with an exposure are fitted as rates, so that the predictions add up to the total."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import d2_tweedie_score

from tfregress import LinearRegressor, load
from tfregress.runs.codec import save_run

FAMILIES = pytest.mark.parametrize(("family", "power"), [("tweedie:1.5", 1.5), ("gamma", 2)])


@pytest.fixture
def policies(rng):
    return pd.DataFrame({"age": rng.normal(size=2000), "years": rng.uniform(0.02, 1, 2000)})


def test_real_claims_add_up(data_dir):
    table = pd.read_csv(data_dir / "tables/car_claims.csv.gz")
    X, cost = table.drop(columns=["clm", "numclaims", "claimcst0"]), table["claimcst0"]
    model = LinearRegressor(family="tweedie:1.5", exposure="exposure").fit(X, cost)
    assert model.predict(X).sum() == pytest.approx(cost.sum(), rel=0.01)


@FAMILIES
@pytest.mark.parametrize("counted", [False, True])
def test_the_rate_is_weighted_by_the_exposure(policies, rng, family, power, counted):
    X, years = policies.assign(loading=rng.normal(0, 0.3, 2000)), policies["years"]
    cost, counts = rng.gamma(2, np.exp(X["age"] / 2)), rng.integers(1, 4 if counted else 2, 2000)
    model = LinearRegressor(family=family, exposure="years", offset="loading")
    model.set_params(weight_kind="counts" if counted else "relative").fit(X, cost, counts)
    peer = sm.GLM(
        cost / years,
        sm.add_constant(X["age"]),
        sm.families.Tweedie(var_power=power),
        offset=X["loading"],
        var_weights=years,
        freq_weights=counts,
    ).fit(tol=1e-12, tol_criterion="params")
    assert_allclose(model.summary()[["coef", "std_err"]].T, [peer.params, peer.bse], 1e-6)
    assert_allclose(model.predict(X), peer.mu * years, 1e-6)


@FAMILIES
def test_a_penalty_and_the_score_are_those_of_the_rate(policies, rng, family, power):
    cost, years = rng.gamma(2, np.exp(policies["age"] / 2)), policies["years"]
    model = LinearRegressor(alpha=0.1, standardize=False, family=family, exposure="years")
    peer = TweedieRegressor(power=power, alpha=0.1, link="log", tol=1e-10)
    rate = peer.fit(policies[["age"]], cost / years, years).predict(policies[["age"]])
    assert_allclose(model.fit(policies, cost).predict(policies), rate * years, 1e-5)
    expected = d2_tweedie_score(cost / years, rate, sample_weight=years, power=power)
    assert model.score(policies, cost) == pytest.approx(expected, rel=1e-4)


def test_intervals_hold_for_short_and_long_exposures_in_any_unit(policies, rng, tmp_path):
    cost = rng.gamma(30 * policies["years"], np.exp(policies["age"] / 2))
    model = LinearRegressor(family="gamma", exposure="years").fit(policies, cost)
    low, high = ends = model.predict_interval(policies).T
    covered = ((low <= cost) & (cost <= high)).astype(float)
    assert_allclose(pd.Series(covered).groupby(policies["years"] > 0.3).mean(), 0.9, atol=0.03)
    save_run(model.run_, tmp_path)
    assert_allclose(load(tmp_path).predict_interval(policies).T, ends)
    days = policies.assign(years=policies["years"] * 365)
    assert_allclose(model.fit(days, cost).predict_interval(days).T, ends, 1e-6)


@pytest.mark.parametrize("family", ["gamma", "tweedie:1.5"])
def test_the_reports_residuals_allow_for_the_exposure(policies, rng, family):
    days, rate = policies.assign(years=policies["years"] * 365), np.exp(policies["age"] / 2)
    if family == "gamma":
        cost = rng.gamma(30 * policies["years"], rate)
    else:
        cost = rng.gamma(rng.poisson(3 * policies["years"] * rate**0.5), rate**0.5)
    quantiles = (
        LinearRegressor(family=family, exposure="years")
        .fit(days, cost)
        .run_.diagnostics.checks.quantiles
    )
    normal, found = (np.array(values) for values in list(quantiles.values())[:2])
    assert_allclose(found[abs(normal) < 2], normal[abs(normal) < 2], atol=0.2)
