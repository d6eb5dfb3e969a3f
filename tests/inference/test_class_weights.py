"""Standard errors under class weights, and under weights that do not count rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor


def robust_logit(X, y, weight):
    model = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weight)
    return model.fit(tol=1e-13, cov_type="HC0")


def test_balanced_classes_call_noise_significant_one_time_in_twenty(rng):
    model, p_values = LinearClassifier(alpha=0, class_weight="balanced"), []
    for _ in range(300):
        model.fit(rng.normal(size=(3000, 3)), rng.random(3000) < 0.02)
        p_values += list(model.summary()["p_value"][1:])
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.08


@pytest.mark.parametrize("weights", ["none", "counts", "fractions"])
def test_class_weights_get_the_sandwich(rng, weights):
    X = correlated(rng, 400, 3)
    y = target_for(rng, X, 2)
    counts = rng.integers(0, 4, 400) if weights == "counts" else np.ones(400, int)
    relative = rng.uniform(0.1, 2, 400) if weights == "fractions" else np.ones(400)
    settings = {"counts": {"weight_kind": "counts"}, "fractions": {"cov_type": "HC0"}}
    model = LinearClassifier(alpha=0, class_weight={1: 5}, **settings.get(weights, {}))
    model.fit(X, y, counts * relative)
    rows = np.arange(400).repeat(counts)
    peer = robust_logit(X[rows], y[rows], (relative * np.where(y, 5, 1))[rows])
    assert_allclose(model.summary()[["coef", "std_err"]].T, [peer.params, peer.bse], rtol=1e-6)


def test_the_sandwich_of_a_softmax(rng):
    X = correlated(rng, 500, 2)
    y, counts = target_for(rng, X, 3), rng.integers(1, 4, 500)
    table = LinearClassifier(cov_type="HC0").fit(X, y, counts * 0.37).summary()
    # A row of weight w is a cluster of w copies.
    rows = np.arange(500).repeat(counts)
    clusters = {"groups": rows, "use_correction": False}
    peer = sm.MNLogit(y[rows], sm.add_constant(X[rows])).fit(
        disp=0, tol=1e-13, cov_type="cluster", cov_kwds=clusters
    )
    assert_allclose(table["std_err"].dropna(), peer.bse.T.ravel(), rtol=1e-6)


def test_the_sandwich_of_nearly_equal_columns(rng):
    u, v = rng.normal(size=(2, 500))
    y, weight = u + v + rng.logistic(size=500) > 0, rng.uniform(0.1, 2, 500)
    table = LinearClassifier(cov_type="HC0").fit(np.c_[u, u + 1e-7 * v], y, weight).summary()
    peer = robust_logit(np.c_[u, v], y, weight)
    assert_allclose(table["statistic"].iloc[[0, 2]], peer.tvalues[[0, 2]], rtol=1e-5)


@pytest.mark.parametrize("factor", [1, 2, 1e-9, 1e4])
def test_fractional_weights_are_relative(rng, factor):
    X, exposure = correlated(rng, 200, 3), rng.uniform(0, 1, 200) * (np.arange(200) > 9)
    y, label = target_for(rng, X), target_for(rng, X, 2)
    peer = sm.WLS(y[10:], sm.add_constant(X[10:]), exposure[10:]).fit()
    table = LinearRegressor(cov_type="classic").fit(X, y, factor * exposure).summary()
    assert_allclose(table[["std_err", "p_value"]].T, [peer.bse, peer.pvalues], rtol=1e-6)
    table = LinearClassifier(cov_type="HC0").fit(X, label, factor * exposure).summary()
    assert_allclose(table["std_err"], robust_logit(X[10:], label[10:], exposure[10:]).bse, 1e-6)


def test_how_weights_were_read_is_a_notice_but_no_warning(rng):
    X = rng.normal(size=(40, 1))
    with warnings.catch_warnings(action="error"):
        notice, _ = LinearRegressor().fit(X, X[:, 0] ** 2, np.arange(40)).notices_
    assert "count of rows" in notice
    assert LinearRegressor().fit(X, X[:, 0] ** 2, np.ones(40)).notices_ == []


def test_the_report_says_how_the_weights_were_read(rng, command, tmp_path):
    frame = pd.DataFrame({"x": rng.normal(size=200), "w": rng.uniform(0.1, 1, 200)})
    frame.assign(y=rng.random(200) < 0.2).to_csv(tmp_path / "claims.csv", index=False)
    output = command("fit", "claims.csv", "--weights", "w", "--balanced", "--alpha", "0").out
    text = " ".join(output.split())
    assert "read as relative weights" in text
    assert "shifts the probabilities" in text
    assert "sandwich" in text
