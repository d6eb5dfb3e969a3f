"""Settings that are NumPy scalars, as a grid of `np.arange` or `np.logspace` gives them."""

import keras
import numpy as np
import pytest

from tfregress import GradientDescent, LinearClassifier, LinearRegressor, batches, load, train

DESCENT = GradientDescent(np.float32(0.01), np.int64(16), np.int64(2), seed=np.int64(1))


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor(np.int64(2), "cv", np.float32(0.5), np.True_, folds=np.int32(3)),
        LinearRegressor(solver=DESCENT, random_state=np.uint8(1)),
        LinearClassifier(
            np.int8(2),
            class_weight={np.int64(1): np.float32(2)},
            positive=np.int64(0),
            threshold=np.float32(0.25),
        ),
    ],
)
def test_the_model_exports(model, rng, tmp_path):
    X = rng.normal(size=(60, 2))
    model.fit(X, (X[:, 0] + rng.normal(size=60) > 0).astype(int))
    loaded = load(model.export(tmp_path))
    assert loaded.degree == model.degree
    np.testing.assert_allclose(loaded.predict(X), model.predict(X))


def test_train_counts_its_epochs(rng):
    X, model = rng.normal(size=(8, 2)), keras.Sequential([keras.layers.Dense(1)])
    run = train(model, batches(X, X[:, 0], np.int64(4)), "mse", "sgd", np.int64(3))
    assert run.history["step"].tolist() == [2, 4, 6]
