import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tfregress import batches, train
from tfregress.layers import Affine, Categorical, ElasticNet, Polynomial, Standardize

pytestmark = pytest.mark.slow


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
    assert_allclose(layer(np.array([[0, 2], [-1, 0], [1, -1], [2, 0]]))[:, 0], [41, 12, 32.5, 12])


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


@pytest.mark.parametrize(
    "layer", [Standardize(), Polynomial(2), Affine(), Categorical([[1, 1], [1, 2]])], ids=type
)
def test_a_layer_refuses_other_columns_than_it_was_built_on(layer):
    layer(np.ones((4, 2)))
    for shape in [(4, 3), (4, 1), (2,)]:
        with pytest.raises(ValueError, match="incompatible"):
            layer(np.ones(shape))


def test_stacked_layers_learn_what_one_cannot(rng):
    keras.utils.set_random_seed(0)
    X, relu = rng.normal(size=(200, 1)), keras.layers.ReLU(dtype="float64")
    model = keras.Sequential([Affine(8), relu, Affine(use_bias=False)])
    run = train(model, batches(X, np.abs(X)), "mse", keras.optimizers.Adam(0.05), 300)
    assert run.scores["loss"] < 1e-3
    assert len(model.layers[-1].weights) == 1


def test_standardize_has_an_inverse(rng):
    X = rng.normal(50, 9, (30, 2))
    assert_allclose(Standardize(invert=True).adapt(X)(StandardScaler().fit_transform(X)), X)
