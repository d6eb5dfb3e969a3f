"""`tfregress.fit` against a real `model.fit`, on whole programs, and then their exports."""

from collections.abc import Generator

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import sparse

import tfregress
from tests.training.keras_programs import PROGRAMS
from tests.training.models import flat

pytestmark = pytest.mark.slow


def fitted(name, fit):
    keras.utils.set_random_seed(0)
    model, arguments = PROGRAMS[name]()
    return model, fit(model, **{"epochs": 3, "shuffle": False, "verbose": 0} | arguments)


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_ends_with_the_weights_and_history_of_keras(name, tmp_path):
    theirs, expected = fitted(name, lambda model, **arguments: model.fit(**arguments))
    ours, history = fitted(name, tfregress.fit)
    assert_allclose(flat(ours), flat(theirs), atol=1e-5)
    assert isinstance(history, keras.callbacks.History)
    assert (list(history.history), history.epoch) == (list(expected.history), expected.epoch)
    assert (history.params, ours.history) == (expected.params, history)
    for key, values in expected.history.items():
        assert_allclose(history.history[key], values, 1e-5, 1e-6, err_msg=key)

    if name == "tensorflows_random_numbers_and_a_short_last_batch":
        return  # Its answers are random.
    served = getattr(ours, "served", ours)
    loaded = tfregress.load(history.run.export(tmp_path, model=served))
    x = some_inputs(name) if served is ours else np.ones((3, *served.input_shape[1:]))
    expected = getattr(theirs, "served", theirs).predict_on_batch(x)
    for got, wanted in zip(*map(keras.tree.flatten, (loaded.predict(x), expected)), strict=True):
        assert_allclose(got, wanted, atol=1e-2 if name == "mixed_precision" else 1e-4)


def some_inputs(name):
    x = PROGRAMS[name]()[1]["x"]
    if isinstance(x, keras.utils.PyDataset):
        return x[0][0]
    if isinstance(x, tf.data.Dataset | Generator):
        return keras.tree.map_structure(np.asarray, next(iter(x))[0])
    x = x.toarray() if sparse.issparse(x) else x
    return keras.tree.map_structure(lambda rows: np.asarray(rows)[:10], x)
