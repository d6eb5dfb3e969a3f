"""Ill-conditioned columns, in fits that are too large for Householder's QR.

X is `Z @ mix` for a well-conditioned Z, so the fit to Z gives the answer that X should have.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from tests.problems import target_for
from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import SeparationError, TFRegressWarning
from tfregress.solvers import factor
from tfregress.solvers.newton import likelihood

COLUMNS = 24


@pytest.fixture(params=["medium", "large"])
def size(request, monkeypatch):
    """Treat the fit as one of each size, and let it use no Householder pass."""
    monkeypatch.setattr(factor, "_TINY", 0)
    monkeypatch.setattr(factor, "_LARGE", 1e6 if request.param == "large" else 1e12)
    monkeypatch.delattr(factor, "householder")
    monkeypatch.delattr(likelihood, "householder")
    return request.param


def mixed(rng, condition, rows=30_000):
    rotation = np.linalg.qr(rng.normal(size=(COLUMNS, COLUMNS)))[0]
    mix = np.geomspace(1, 1 / condition, COLUMNS)[:, None] * rotation
    Z = rng.normal(size=(rows, COLUMNS))
    return Z, Z @ mix, np.linalg.inv(mix)


def assert_matches(model, peer, unmix, condition, size):
    errors = np.sqrt(np.diag(unmix @ peer.cov_params()[1:, 1:] @ unmix.T))
    rounding = 1e-14 * condition  # That of X itself.
    gaps = (model.coef_.ravel() - unmix @ peer.params[1:]) / errors
    assert np.abs(gaps).max() < 1e-6 + 10 * rounding
    least = 3e-5 if size == "large" else 1e-6
    assert_allclose(model.summary()["std_err"].iloc[1:], errors, rtol=least + rounding)


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e8, 1e11])
def test_least_squares(rng, size, condition):
    Z, X, unmix = mixed(rng, condition)
    y, weight = target_for(rng, Z), rng.uniform(0.5, 2, len(X))
    peer = sm.WLS(y, sm.add_constant(Z), weight).fit()
    model = LinearRegressor(cov_type="classic").fit(X, y, weight)
    assert_matches(model, peer, unmix, condition, size)


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e8, 1e11])
def test_logistic(rng, size, condition):
    Z, X, unmix = mixed(rng, condition)
    y = target_for(rng, Z, 2)
    peer = sm.Logit(y, sm.add_constant(Z)).fit(disp=False)
    assert_matches(LinearClassifier(alpha=0).fit(X, y), peer, unmix, condition, size)


def test_softmax(rng, size):
    Z, X, unmix = mixed(rng, 1e8, rows=6000)
    y = target_for(rng, Z, 3)
    model, peer = LinearClassifier(alpha=0).fit(X, y), sm.MNLogit(y, sm.add_constant(Z)).fit(disp=0)
    assert_allclose(model.predict_proba(X), peer.predict(), atol=1e-6)
    last = unmix @ peer.cov_params()[-COLUMNS:, -COLUMNS:] @ unmix.T
    assert_allclose(np.diag(model.covariance_)[-COLUMNS:], np.diag(last), rtol=1e-5)


def test_a_slight_ridge(rng, size):
    Z, X, _ = mixed(rng, 1e10)
    y, alpha = target_for(rng, Z), 1e-17
    model = LinearRegressor(alpha=alpha, standardize=False).fit(X, y)
    u, s, vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = vt.T @ (s / (s**2 + alpha * len(X)) * (u.T @ (y - y.mean())))
    assert_allclose(model.coef_, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("condition", [1, 1e9])
@pytest.mark.parametrize("origin", [0, 25])
def test_only_exactly_dependent_columns_are_left_out(rng, size, layout, condition, origin):
    Z, X, _ = mixed(rng, condition, rows=8000)
    X, y = X + origin * X.std(axis=0), target_for(rng, Z)
    extra = np.column_stack([X[:, 3], X[:, 0] - 3 * X[:, 7], X.sum(axis=1) + 1])
    with pytest.warns(TFRegressWarning):
        model = LinearRegressor().fit(layout(np.hstack([X, extra])), y)
    assert (model.coef_ == 0).tolist() == [False] * COLUMNS + [True] * 3
    expected = sm.OLS(y, sm.add_constant(Z)).fit().predict()
    assert_allclose(model.predict(np.hstack([X, extra])), expected, atol=1e-10 + 1e-13 * condition)


def test_a_category_within_another(rng, size):
    town = rng.integers(0, 40, 20_000)
    X = pd.DataFrame({"town": town, "county": town // 8}).astype("category")
    y = rng.normal(size=40)[town] + rng.normal(size=len(town))
    with pytest.warns(TFRegressWarning):
        model = LinearRegressor().fit(X, y)
    assert_allclose(model.predict(X), pd.Series(y).groupby(town).transform("mean"), atol=1e-11)
    assert model.statistics_["df_model"] == 39


def test_collinear_columns_do_not_hide_separation(rng):
    Z, X, _ = mixed(rng, 1e7)
    y = target_for(rng, Z, 2)
    leak = y * (rng.random(len(y)) < 0.2)
    with pytest.raises(SeparationError):
        LinearClassifier(alpha=0).fit(np.column_stack([X, leak]), y)
