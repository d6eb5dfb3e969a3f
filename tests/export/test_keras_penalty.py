"""The Keras model of a fit has the fit's penalty in its losses."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

from tfregress import GradientDescent, LinearClassifier, LinearRegressor, load

pytestmark = pytest.mark.slow


@pytest.fixture
def rows(rng):
    X = pd.DataFrame({"a": rng.normal(5, 3, 200), "b": rng.normal(0, 0.2, 200)})
    X["g"] = rng.choice(["p", "q", "r"], 200)
    return X, np.sin(X.a) + 3 * X.b + (X.g == "q") + rng.normal(0, 0.5, 200)


def steepest_slope(model, X, loss):
    """Differentiate the mean loss plus the model's own losses. At the optimum that is zero."""
    inputs = X[["a", "b"]].to_numpy(), pd.factorize(X.g, sort=True)[0][:, None]
    with tf.GradientTape() as tape:
        objective = tf.reduce_mean(loss(model(inputs))) + tf.cast(sum(model.losses), tf.float64)
    return max(
        np.abs(tf.convert_to_tensor(one)).max()
        for one in tape.gradient(objective, model.trainable_weights)
    )


def test_a_penalty_on_raw_coefficients_equals_scikit_learns(rows):
    X, y = rows[0][["a", "b"]], rows[1]
    slopes = ElasticNet(0.02, l1_ratio=0.3, tol=1e-12).fit(X, y).coef_
    model = LinearRegressor(alpha=0.02, l1_ratio=0.3, standardize=False).fit(X, y)
    expected = 0.02 * (0.3 * np.abs(slopes).sum() + 0.7 / 2 * slopes @ slopes)
    assert_allclose(sum(model.to_keras().losses), expected, 1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0.1},
        {"alpha": 0.1, "standardize": False},
        {"alpha": 0.1, "degree": 2},
        {"alpha": 0.1, "formula": "a * g + a * b"},
        {"formula": "s(a) + b + shrunk(g)"},
        {"alpha": 0.1, "standardize": False, "formula": "s(a, by=g) + b"},
    ],
    ids=str,
)
def test_the_fit_is_the_optimum_of_the_keras_model(rows, settings):
    X, y = rows
    model = LinearRegressor(**settings).fit(X, y).to_keras()
    assert steepest_slope(model, X, lambda eta: (eta[:, 0] - y) ** 2 / 2) < 1e-6


def test_so_is_a_smooth_softmax_after_it_is_saved(rows, tmp_path):
    X, labels = rows[0], np.digitize(rows[1], [-0.3, 0.8])
    folder = LinearClassifier(formula="s(a) + b + g").fit(X, labels).export(tmp_path)

    def loss(eta):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, eta)

    for model in (load(folder).to_keras(), keras.saving.load_model(folder / "model.keras")):
        assert steepest_slope(model, X, loss) < 1e-6


def test_so_is_the_end_of_a_long_descent(rows):
    X, y = rows
    solver = GradientDescent(learning_rate=0.5, epochs=1000)
    model = LinearRegressor(formula="a + b + shrunk(g)", alpha=0.1, solver=solver).fit(X, y)
    assert steepest_slope(model.to_keras(), X, lambda eta: (eta[:, 0] - y) ** 2 / 2) < 1e-5
