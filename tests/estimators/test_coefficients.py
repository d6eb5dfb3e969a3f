"""`coef_` and `intercept_`: who may change them, and what a selector makes of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator

from tfregress import LinearClassifier, LinearRegressor, TFRegressError


@pytest.fixture
def rows(rng):
    X = pd.DataFrame(rng.normal(size=(100, 4)), columns=list("abcd"))
    return X, 5 * X.d + rng.normal(size=100)


@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
def test_they_cannot_be_changed(rows, kind):
    fitted = kind().fit(rows[0], rows[1] > 0)
    for model in (fitted, pickle.loads(pickle.dumps(fitted, protocol=4))):
        with pytest.raises(ValueError, match="read-only"):
            model.coef_[:] = 0
        with pytest.raises(ValueError, match="read-only"):
            model.intercept_ += 1
        for name in ("coef_", "intercept_"):
            with pytest.raises(TFRegressError, match=f"{name} is read-only"):
                setattr(model, name, 0)


@pytest.mark.parametrize(
    "settings", [{"formula": "d + c + b + a"}, {"formula": "d"}, {"degree": 2}]
)
def test_a_selector_of_a_frozen_model_chooses_the_column_that_matters(rows, settings):
    model = LinearRegressor(**settings).fit(*rows)
    for frozen in (FrozenEstimator(model), FrozenEstimator(FrozenEstimator(model))):
        assert SelectFromModel(frozen).fit(*rows).get_feature_names_out().tolist() == ["d"]


def test_a_frozen_model_still_shows_its_coefficients(rows):
    X, y = rows
    frozen = FrozenEstimator(LinearRegressor(formula="d + a - 1").fit(X, y))
    assert_allclose(frozen.coef_, np.linalg.lstsq(X[["d", "a"]], y)[0])
