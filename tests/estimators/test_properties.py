"""What must not matter to a fit: units, origins, row order, layout, weights against repeats."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    classes = draw(st.sampled_from([0, 2, 3]))
    alpha, l1_ratio = draw(st.sampled_from([(0, 0), (0.05, 0), (0.02, 0.5), (0.02, 1)]))
    X = correlated(rng, 150, draw(st.integers(1, 3)))
    kind = LinearClassifier if classes else LinearRegressor
    model = kind(degree=draw(st.integers(1, 2)), alpha=alpha, l1_ratio=l1_ratio)
    return model, X, target_for(rng, X, classes), rng


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@given(cases())
def test_units_and_origins(case):
    model, X, y, rng = case
    expected = answers(model.fit(X, y), X)
    moved = (X + 1e3 * X.std(axis=0)) * 10 ** rng.uniform(-9, 9, X.shape[1])
    assert_allclose(answers(model.fit(moved, y), moved), expected, atol=1e-7)


@given(cases())
def test_row_order_and_memory_layout(case):
    model, X, y, rng = case
    expected, order = answers(model.fit(X, y), X), rng.permutation(len(y))
    assert_allclose(
        answers(model.fit(np.asfortranarray(X[order]), y[order]), X), expected, atol=1e-8
    )


@given(cases())
def test_weights_against_repeated_rows(case):
    model, X, y, rng = case
    weight = rng.integers(0, 4, len(y))
    expected = answers(model.fit(X.repeat(weight, axis=0), y.repeat(weight)), X)
    assert_allclose(answers(model.fit(X, y, weight), X), expected, atol=1e-7)


@given(cases())
def test_float32_input_is_fitted_in_float64(case):
    model, X, y, _ = case
    single = X.astype(np.float32)
    expected = answers(model.fit(single.astype(np.float64), y), X)
    assert_allclose(answers(model.fit(single, y), X), expected, atol=1e-10)
