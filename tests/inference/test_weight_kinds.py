"""Weights are relative unless they are said to be counts, so their scale changes nothing."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tfregress import LinearClassifier, LinearRegressor, TFRegressError


@pytest.mark.parametrize("are_precisions", [False, True])
def test_noise_weighted_by_populations_is_significant_one_time_in_twenty(rng, are_precisions):
    model, p_values = LinearRegressor(), []
    for _ in range(150):
        people = rng.integers(500, 40_000, 50)
        y = rng.normal(size=50) / np.sqrt(people if are_precisions else 1)
        p_values += list(model.fit(rng.normal(size=(50, 3)), y, people).summary()["p_value"])
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.07


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("rows_in_level", [2, 3, 6])
def test_a_rare_level_is_significant_one_time_in_twenty(rng, family, rows_in_level):
    levels = np.repeat(range(11), [60] + [rows_in_level] * 10)
    X = pd.DataFrame({"g": pd.Categorical(levels)})
    model, p_values = LinearRegressor(family=family), []
    for _ in range(150):
        y = rng.normal(size=len(X)) if family == "gaussian" else rng.poisson(20, len(X))
        model.fit(X, y, rng.integers(500, 40_000, len(X)))
        p_values += list(model.summary()["p_value"][1:].dropna())
    assert len(p_values) == 1500
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.07


def test_uneven_weights_get_hc3_with_a_pooled_part_and_even_ones_are_no_weights(rng):
    X, y, weight = rng.normal(size=(60, 2)), rng.normal(size=60), rng.integers(1, 900, 60)
    peer = sm.WLS(y, sm.add_constant(X), weight).fit(cov_type="HC3", use_t=True)
    asked = LinearRegressor(cov_type="HC3").fit(X, y, weight)
    assert_allclose(asked.summary()["p_value"], peer.pvalues)
    levers = peer.model.pinv_wexog
    leverage = np.diag(peer.model.wexog @ levers)
    pooled = peer.ssr / weight.sum() * 60 / 57
    share = 1.5 * leverage
    variances = (1 - share) * (peer.resid / (1 - leverage)) ** 2 + share * pooled
    default = LinearRegressor().fit(X, y, weight)
    assert_allclose(default.summary()["std_err"] ** 2, levers**2 @ (weight * variances))
    peer = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(LinearRegressor().fit(X, y, 0 * weight + 7).summary()["p_value"], peer.pvalues)


@pytest.mark.parametrize("family", ["poisson", "logistic"])
def test_classic_errors_take_the_weights_to_average_one(rng, family):
    X, y, weight = rng.normal(size=(200, 2)), rng.integers(0, 2, 200), rng.integers(1, 5, 200)
    model = LinearClassifier() if family == "logistic" else LinearRegressor(family=family)
    theirs = sm.families.Binomial() if family == "logistic" else sm.families.Poisson()
    for kind, given, taken in [
        ("relative", weight, weight / weight.mean()),
        ("relative", 2 * weight, weight / weight.mean()),
        ("counts", weight, weight),
    ]:
        model.set_params(cov_type="classic", weight_kind=kind).fit(X, y, given)
        peer = sm.GLM(y, sm.add_constant(X), theirs, freq_weights=taken).fit(tol=1e-13)
        assert_allclose(model.summary()["std_err"], peer.bse, 1e-6)
        assert model.statistics_["aic"] == pytest.approx(peer.aic)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor(formula="auto", family="tweedie:1.5"),
        LinearRegressor(formula="s(a) + b", family="poisson"),
        LinearRegressor(family="quantile:0.7"),
        LinearRegressor(alpha="cv"),
        LinearClassifier(formula="auto"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:There are no standard errors")
def test_years_or_days_give_one_model(rng, model):
    X, days = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"]), rng.integers(1, 366, 400)
    y = rng.gamma(rng.poisson(np.exp(np.sin(2 * X["a"]))))
    y = y > 0 if isinstance(model, LinearClassifier) else y
    in_days, formula = model.fit(X, y, days).summary(), getattr(model, "formula_", None)
    pd.testing.assert_frame_equal(model.fit(X, y, days / 365).summary(), in_days, atol=1e-6)
    assert getattr(model, "formula_", None) == formula


def test_an_unknown_kind_is_refused():
    with pytest.raises(TFRegressError, match="'relative' or 'counts', not 'frequency'"):
        LinearRegressor(weight_kind="frequency").fit([[1], [2]], [1, 2])
