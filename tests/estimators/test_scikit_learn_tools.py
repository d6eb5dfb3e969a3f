"""Seeds and feature selectors, as scikit-learn's users pass them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, RFECV, SelectFromModel

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor, TFRegressError, TFRegressWarning


@pytest.mark.parametrize("make", [lambda seed: None, np.random.RandomState, np.random.default_rng])
def test_a_drawn_seed_is_recorded_and_repeats_the_fit(rng, make):
    X = correlated(rng, 60, 5)
    y = target_for(rng, X)
    model = LinearRegressor(alpha="cv", random_state=make(1))
    first, seed = model.fit(X, y).cv_results_, model.run_.record.settings["random_state"]
    assert not model.fit(X, y).cv_results_.equals(first)
    assert_allclose(LinearRegressor(alpha="cv", random_state=seed).fit(X, y).cv_results_, first)


def test_equal_random_states_give_equal_folds(rng):
    X = correlated(rng, 60, 5)
    y = target_for(rng, X, 2)
    models = [LinearClassifier(alpha="cv", random_state=np.random.RandomState(3)) for _ in "ab"]
    assert_allclose(*(model.fit(X, y).cv_results_ for model in models))
    with pytest.raises(TFRegressError, match="random_state"):
        LinearClassifier(random_state="7").fit(X, y)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_selectors_choose_columns_of_a_polynomial(rng, classes):
    X = rng.normal(size=(400, 4)) * [1e-3, 1, 1e3, 1]
    signal = X[:, 1] * X[:, 2] / 1e3 + rng.normal(0, 0.3, 400)
    y = np.digitize(signal, [0, 0.6][: classes - 1]) if classes else signal
    model = (LinearClassifier if classes else LinearRegressor)(degree=2)
    for selector in (SelectFromModel(model), RFE(model), RFECV(model, min_features_to_select=2)):
        assert selector.fit(X, y).get_support()[[1, 2]].all()
        assert selector.transform(X).shape[1] == 2 or isinstance(selector, RFECV)


def test_a_selector_takes_a_category_as_one_column(rng):
    frame = pd.DataFrame(
        {
            "town": rng.choice(list("abcd"), 300),
            "noise": rng.normal(size=300),
            "colour": rng.choice(list("xyz"), 300),
            "ticket": [f"T{row}" for row in range(300)],
            "area": rng.normal(100, 30, 300),
        }
    )
    town, area = 3.0 * (frame["town"] == "b"), frame["area"] / 25
    with pytest.warns(TFRegressWarning, match="ticket"):
        selector = SelectFromModel(LinearRegressor()).fit(frame, town + area)
    assert list(selector.get_feature_names_out()) == ["town", "area"]
    assert selector.transform(frame).shape == (300, 2)
    expected = [town.std(ddof=0), 0, 0, 0, area.std(ddof=0)]
    assert_allclose(selector.estimator_.feature_importances_, expected, atol=1e-9)
