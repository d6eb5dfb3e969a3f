"""A lesson is exported as a linear model only if it is linear everywhere."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tfregress.experiments.kit.data import Data

from tfregress import LinearRegressor, batches, load, train
from tfregress.lessons import Result, lesson
from tfregress.lessons.runner import Runner

pytestmark = pytest.mark.slow

ACTIVATIONS = {
    "none": None,
    "relu": "relu",
    "far cap": lambda z: tf.minimum(z, 1e9),
    "narrow notch": lambda z: tf.where(tf.abs(z + 10) < 0.5, 0.0, z),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_bend_outside_the_training_rows_is_kept(tmp_path, name):
    x = np.linspace(5, 9, 20)
    data, model = Data.curve(x, 2 * x - 9), keras.Sequential([keras.Input((1,))])
    model.add(keras.layers.Dense(1, ACTIVATIONS[name]))
    model.set_weights([np.array([[2.0]]), np.array([-9.5])])

    @lesson(learning_rate=1e-6, epochs=1)
    def run(options):
        return Result(train(model, batches(data.x, data.y), "mse", options.make_optimizer()), data)

    Runner({}, [], [], tmp_path, False, False).run_one(run)
    loaded, new = load(tmp_path / run.name), pd.DataFrame({"x": [-0.25, -50, 1e10]})
    assert isinstance(loaded, LinearRegressor) == (name == "none")
    assert_allclose(np.ravel(loaded.predict(new)), np.ravel(model(new.to_numpy())), 1e-5)
