"""Intervals for a new observation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from tests.problems import houses
from tfregress import GradientDescent, LinearRegressor, TFRegressError, load
from tfregress.families import compound
from tfregress.families.intervals import count_interval

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def tweedie(rng, mean, dispersion):
    """Draw at power 1.5, where each amount is exponential."""
    return rng.gamma(rng.poisson(2 * mean**0.5 / dispersion), dispersion / 2 * mean**0.5)


DRAWS = {
    "normal": ("gaussian", lambda rng, eta: rng.normal(eta)),
    "poisson": ("poisson", lambda rng, eta: rng.poisson(5 * np.exp(eta))),
    "overdispersed": ("poisson", lambda rng, eta: rng.negative_binomial(5 * np.exp(eta), 0.25)),
    "gamma": ("gamma", lambda rng, eta: np.exp(eta) * rng.gamma(2, size=len(eta))),
    "often zero": ("tweedie:1.5", lambda rng, eta: tweedie(rng, np.exp(eta), 2)),
    "seldom zero": ("tweedie:1.5", lambda rng, eta: tweedie(rng, np.exp(eta), 0.2)),
    "negative binomial": (
        "negative-binomial",
        lambda rng, eta: rng.poisson(3 * np.exp(eta) * rng.gamma(3, size=len(eta))),
    ),
}


def coverage(model, X, y):
    low, high = model.predict_interval(X, 0.9).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("alpha", [0, 0.02])
def test_nine_in_ten_are_covered(rng, name, alpha):
    (family, draw), covered = DRAWS[name], []
    for _ in range(20):
        X = rng.normal(size=(600, 10))
        y = draw(rng, X[:, 0] / 2)
        model = LinearRegressor(family=family, alpha=alpha).fit(X[:250], y[:250])
        covered.append(coverage(model, X[250:], y[250:]))
    assert 0.88 < np.mean(covered) < 0.92


def test_a_lasso_with_many_columns(rng):
    covered = []
    for _ in range(20):
        X = rng.normal(size=(700, 60))
        y = X[:, :5].sum(axis=1) + rng.normal(size=700)
        model = LinearRegressor(alpha=0.1, l1_ratio=1).fit(X[:150], y[:150])
        covered.append(coverage(model, X[150:], y[150:]))
    assert 0.88 < np.mean(covered) < 0.92


@pytest.mark.parametrize("cov_type", [None, "HC3"])
def test_least_squares_has_students_interval(rng, tmp_path, cov_type):
    frame, price = houses(rng, 30)
    X = frame[["area", "town"]]
    columns = pd.get_dummies(X, dtype=float).assign(square=X["area"] ** 2)
    expected = sm.OLS(price, columns).fit().get_prediction().conf_int(obs=True, alpha=0.2)
    model = LinearRegressor(degree=2, cov_type=cov_type).fit(X, price)
    model = load(model.export(tmp_path / "m")) if cov_type else model
    assert_allclose(model.predict_interval(X, 0.8), expected, 1e-8)


def test_exposure_scales_an_interval(rng):
    X = pd.DataFrame({"a": rng.normal(size=6000), "years": rng.uniform(1, 40, 6000)})
    y = rng.poisson(X["years"] * np.exp(X["a"] / 3))
    model = LinearRegressor(family="poisson", exposure="years").fit(X, y)
    assert 0.88 < coverage(model, X, y) < 0.92


def test_a_new_level_may_differ_as_the_known_ones_do(rng):
    shop = np.arange(8000) // 10
    X = pd.DataFrame({"shop": pd.Categorical(shop)})
    y = rng.normal(0, 3, 800)[shop] + rng.normal(size=8000)
    model = LinearRegressor().fit(X[:3000], y[:3000])
    assert 0.86 < coverage(model, X[3000:], y[3000:]) < 0.94


def test_counts_never_cover_much_too_little():
    mean = np.geomspace(1e-3, 1e4, 2000)
    low, high = count_interval(0.9, mean, mean).T
    covered = stats.poisson.cdf(high, mean) - stats.poisson.cdf(low - 1, mean)
    assert covered.min() > 0.88 - 1e-6
    assert covered[mean > 7].max() < 0.925


@pytest.mark.parametrize("dispersion", [1e-3, 0.3, 3])
def test_tweedies_quantile_against_draws(rng, dispersion):
    chances = np.array([0.05, 0.6, 0.95])
    found = compound.quantile(chances, np.full(3, 2.0), np.full(3, dispersion), 1.5)
    draws = tweedie(rng, np.full(400_000, 2.0), dispersion)
    assert_allclose(
        np.mean(draws <= found[:, None], 1), np.maximum(chances, np.mean(draws == 0)), atol=3e-3
    )


@pytest.mark.parametrize(
    ("settings", "level", "message"),
    [
        ({"family": "huber"}, 0.9, "huber family gives no prediction interval"),
        ({"family": "quantile:0.5"}, 0.9, "quantile family gives no prediction interval"),
        ({"solver": GradientDescent(epochs=2)}, 0.9, "need an exact fit"),
        ({}, 90, "level must be between 0 and 1"),
    ],
)
def test_what_has_no_interval_says_so(rng, settings, level, message):
    model = LinearRegressor(**settings).fit(X := rng.normal(size=(30, 2)), rng.normal(size=30))
    with pytest.raises(TFRegressError, match=message):
        model.predict_interval(X, level)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie:1.5", "negative-binomial"])
def test_an_interval_widens_far_from_the_rows(rng, family):
    X = rng.normal(size=(100, 1))
    model = LinearRegressor(family=family).fit(X, 1 + rng.poisson(5, 100))
    far = np.array([[3], [10], [30], [100], [300]])
    (low, high), mean = model.predict_interval(far).T, model.predict(far)
    assert ((low < mean) & (mean < high)).all()
    assert (np.diff(high / mean)[1:] > 0).all()
    with pytest.raises(TFRegressError, match="overflows"):
        model.predict_interval([[1e9]])
