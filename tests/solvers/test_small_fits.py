"""The shortcuts that spare a small fit its fixed costs give what the long way does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import DataError
from tfregress.prediction.predictor import probabilities
from tfregress.solvers.history import History


@given(st.integers(0, 999), st.sampled_from([3, 127, 300]), st.booleans())
def test_a_categorical_fits_as_its_text_does(seed, declared, has_gaps):
    rng = np.random.default_rng(seed)
    levels = [f"v{at:03}" for at in range(declared)]
    used = [levels[-1], levels[rng.integers(declared)], *[None] * has_gaps]
    text = pd.DataFrame({"g": rng.choice(np.array(used, object), 60), "x": rng.normal(size=60)})
    coded, y = text.astype({"g": pd.CategoricalDtype(levels)}), rng.normal(size=60)
    ours, expected = (LinearRegressor(alpha=0.1).fit(frame, y) for frame in (coded, text))
    assert ours.terms_.tolist() == expected.terms_.tolist()
    assert_allclose(ours.predict(coded), expected.predict(text), atol=1e-12)
    assert_allclose(expected.predict(coded[:1]), expected.predict(text[:1]))


def test_the_history_follows_each_fit(rng):
    X, model = rng.normal(size=(50, 2)), LinearClassifier()
    assert not hasattr(model, "history_")
    for y in (X[:, 0] > 0, rng.random(50) < 0.1):
        shares = np.bincount(y) / 50
        assert model.fit(X, y).history_["loss"][0] == pytest.approx(special.entr(shares).sum())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).history_, model.history_)


def test_a_history_comes_back_from_its_table():
    table = pd.DataFrame({"step": [0, 5, 9], "epoch": [0, 1, 2], "val_loss": [np.nan, 0.5, np.nan]})
    pd.testing.assert_frame_equal(History.of(table).to_frame(), table)


def test_extreme_probabilities_keep_their_digits():
    eta = np.array([[-800.0], [-700], [-40], [0], [1e-9], [40], [700], [800]])
    assert_allclose(probabilities(eta), special.expit(eta * [-1, 1]), rtol=1e-15)


def test_explain_names_a_column_that_overflows(rng):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    with pytest.raises(DataError, match="'b' holds an infinity"):
        LinearRegressor().fit(X, X.sum(axis=1)).explain(X.assign(b=np.inf))
