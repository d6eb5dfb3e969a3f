"""Poisson errors follow the dispersion, and groups without events are set aside."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tfregress import LinearRegressor


@pytest.mark.parametrize("dispersion", [1, 11])
def test_noise_is_significant_one_time_in_twenty(rng, dispersion):
    model, p_values = LinearRegressor(family="poisson"), []
    for _ in range(100):
        means = rng.gamma(0.5, 10, 300) if dispersion > 1 else np.full(300, 5)
        model.fit(rng.normal(size=(300, 8)), rng.poisson(means))
        p_values += list(model.summary()["p_value"][1:])
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.07


def test_the_errors_are_quasi_poisson(rng):
    X, y = rng.normal(size=(200, 2)), rng.poisson(rng.gamma(0.5, 10, 200))
    model = LinearRegressor(family="poisson").fit(X, y)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson())
    peer = peer.fit(scale="X2", use_t=True, tol=1e-12, tol_criterion="params")
    assert_allclose(model.summary()[["std_err", "p_value"]].T, [peer.bse, peer.pvalues], 1e-6)
    assert f"Pearson's dispersion, which is {peer.scale:.3g}" in model.notices_[0]


def test_groups_that_are_all_zero_are_set_aside(rng):
    group, x = np.arange(1000) // 5, rng.normal(size=1000)
    y = rng.poisson(np.exp(rng.normal(-1, 1, 200)[group] + x / 2))
    X = pd.DataFrame({"x": x, "g": group})
    model = LinearRegressor(family="poisson", formula="x + C(g)", cluster="g").fit(X, y)
    # From pyfixest 0.60: fepois("y ~ x | g", vcov={"CRV1": "g"})
    assert model.statistics_["rows"] == 785
    assert_allclose(model.summary().loc["x", ["coef", "std_err"]], [0.4810958, 0.04299587], 1e-6)
    assert model.notices_[0].startswith("Set aside 43 level(s) of 'g'")
    actual, predicted = np.bincount(group, y), np.bincount(group, model.predict(X))
    assert_allclose(predicted[actual > 0], actual[actual > 0], 1e-6)
    assert 0 < predicted[actual == 0].max() < 1
    by_hand = model.intercept_ + model.coef_[0] * x + model.coef_[1:][group]
    assert np.log(model.predict(X)) == pytest.approx(by_hand)
