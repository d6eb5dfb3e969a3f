import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tfregress.layers import Affine, Categorical, Polynomial, Standardize
from tfregress.objectives import CrossEntropy, ElasticNet, SquaredError


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_polynomial_equals_scikit_learn(columns, degree, seed):
    X = np.random.default_rng(seed).normal(size=(5, columns))
    expected = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    assert_allclose(Polynomial(degree)(X), expected, rtol=1e-14)


def test_standardize_equals_scikit_learn_and_fills_gaps(rng):
    X = rng.normal(size=(30, 3)) + np.array([0, 1.7e9, 5])
    layer = Standardize().adapt(X)
    assert_allclose(layer(X), StandardScaler().fit_transform(X), atol=1e-6)
    assert_array_equal(layer(np.full((1, 3), np.nan)), 0)


def test_categorical_adds_effects_and_averages_unseen_levels():
    layer = Categorical([[3, 1], [1, 1, 2]])
    layer.build((None, 2))
    layer.kernel.assign(np.array([[1.0], [5], [10], [20], [40]]))
    assert_allclose(layer(np.array([[0, 2], [-1, 0], [1, -1]]))[:, 0], [41, 12, 32.5])


def test_the_layers_train_and_reload_inside_a_users_model(rng, tmp_path):
    X = rng.normal(size=(64, 2))
    affine = Affine(3, kernel_initializer="ones", kernel_regularizer=ElasticNet(1e-3))
    steps = [Standardize().adapt(X), Polynomial(2), affine, keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((2,)), *steps])
    model.compile("adam", "mse")
    losses = model.fit(X, X[:, 0] * X[:, 1], epochs=5, verbose=0).history["loss"]
    model.save(tmp_path / "own.keras")
    assert losses[-1] < losses[0]
    assert_array_equal(keras.saving.load_model(tmp_path / "own.keras")(X), model(X))


@pytest.mark.parametrize("target_shape", [(4,), (4, 1)])
@pytest.mark.parametrize("prediction_shape", [(4,), (4, 1)])
def test_a_column_and_a_flat_vector_do_not_broadcast(target_shape, prediction_shape):
    values = np.array([2.0, 4, 6, 8])
    losses = SquaredError()(values.reshape(target_shape), values.reshape(prediction_shape))
    assert_array_equal(losses, np.zeros(4))


def test_cross_entropy_is_exact_for_huge_logits():
    logits, target = np.array([[1e4, -1e4, 0], [-800, 800, 799.0]]), np.array([1, 2])
    expected = -special.log_softmax(logits, axis=1)[[0, 1], target]
    assert_allclose(CrossEntropy()(target, logits), expected)
    assert_allclose(CrossEntropy()([0, 1, 1], np.array([1e4, 1e4, 50])), [1e4, 0, np.exp(-50)])
