"""The shortcuts of a large fit change no result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from tfregress import LinearRegressor
from tfregress.errors import SeparationError
from tfregress.families import as_family
from tfregress.linalg.design_matrix import indicators
from tfregress.rows.threads import column_products


@pytest.mark.parametrize("lowest", [0, -1])
def test_indicators_are_one_hot(lowest):
    codes = np.random.default_rng(0).integers(lowest, [3, 5], (40, 2), np.int32)
    expected = np.hstack([codes[:, :1] == np.arange(3), codes[:, 1:] == np.arange(5)])
    assert_array_equal(indicators(codes, [3, 5]).toarray(), expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("outputs", [1, 3])
def test_column_products_of_any_layout(order, outputs):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(50, outputs)), rng.normal(size=(90, 4)).copy(order)[20:70]
    assert_allclose(column_products(left, right), left.T @ right, 1e-12)


@pytest.mark.parametrize(
    "name", ["gaussian", "poisson", "gamma", "tweedie:1.3", "negative-binomial", "huber"]
)
def test_a_family_is_canonical_if_its_curvature_is_as_expected(name):
    family, rows = as_family(name), np.random.default_rng(0).uniform(0.1, 2, (2, 20))
    assert family.canonical == np.allclose(family.information(*rows), family.curvature(*rows))


@pytest.mark.parametrize("cov_type", ["classic", "HC0"])
@pytest.mark.parametrize("rows", [5000, 20_000])
def test_tweedie_with_rare_levels_equals_statsmodels(rows, cov_type):
    rng = np.random.default_rng(0)
    level = rng.choice(40, rows, p=(shares := 1 / np.arange(5, 45)) / shares.sum())
    frame = pd.DataFrame({"x": rng.normal(size=rows), "level": pd.Categorical(level)})
    root = np.exp((0.3 * frame["x"] + rng.normal(0, 0.3, 40)[level]) / 2)
    y = rng.gamma(rng.poisson(root), root)
    table = LinearRegressor(family="tweedie:1.5", cov_type=cov_type).fit(frame, y).summary()
    matrix = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))
    model = sm.GLM(y, matrix, sm.families.Tweedie(var_power=1.5))
    peer = model.fit(maxiter=12, tol=0, cov_type=cov_type.replace("classic", "nonrobust"))
    table = table.dropna(subset="std_err")
    assert_allclose(table["coef"], peer.params, atol=1e-7)
    assert_allclose(table["std_err"], peer.bse, 1e-6)


@pytest.mark.parametrize("family", ["tweedie:1.5", "negative-binomial"])
def test_scoring_does_not_hide_one_separable_row(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 2)), rng.negative_binomial(2, 0.5, 50_000)
    X[:, 1], X[7, 1], y[7] = 0, 1, 0
    with pytest.raises(SeparationError):
        LinearRegressor(family=family).fit(X, y)
