"""A row of weight zero costs a fit no more, and changes it no more, than a row that is absent."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tfregress import LinearClassifier, LinearRegressor


def test_a_wide_fit_forms_no_matrix_of_the_rows_without_weight(rng):
    X, kept = rng.normal(size=(4000, 520)), 100
    y = X[:, 0] + rng.normal(size=len(X))
    expected = LinearRegressor(alpha=0.1).fit(X[:kept], y[:kept])
    tracemalloc.start()
    try:
        ours = LinearRegressor(alpha=0.1).fit(X, y, sample_weight=np.arange(len(X)) < kept)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(X) ** 2
    assert_allclose(ours.coef_, expected.coef_, atol=1e-10)


@pytest.mark.parametrize("formula", ["s(a, by=c)", "s(a) + shrunk(c)"])
def test_a_level_without_weight_leaves_the_smoothing_as_it_is(rng, formula):
    X = pd.DataFrame({"a": rng.normal(size=420), "c": [*rng.choice(list("pqr"), 400), *"z" * 20]})
    y = np.digitize(np.sin(X.a) + (X.c == "q") + rng.logistic(size=420), [0, 1.3])
    ours = LinearClassifier(formula=formula).fit(X, y, sample_weight=(X.c != "z") * 1.0)
    expected = LinearClassifier(formula=formula).fit(X[:400], y[:400])
    assert_allclose(ours.predict_proba(X[:400]), expected.predict_proba(X[:400]), atol=1e-6)


def test_a_sample_for_tweedies_zeros_takes_rows_that_have_weight(rng, monkeypatch):
    monkeypatch.setattr("tfregress.inference.goodness._SAMPLED_ROWS", 400)  # Every second row.
    X, kept = rng.normal(size=(1200, 1)), np.arange(1200) % 2 == 1
    y = rng.poisson(np.exp(X[:, 0] / 2)) * rng.lognormal(0, 1.5, len(X))
    ours = LinearRegressor(family="tweedie").fit(X, y, sample_weight=kept)
    expected = LinearRegressor(family="tweedie").fit(X[kept], y[kept])
    assert_allclose(ours.predict_interval(X[:5]), expected.predict_interval(X[:5]), rtol=1e-5)
