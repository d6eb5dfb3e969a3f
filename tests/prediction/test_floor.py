"""Smooth terms and `auto` predict nothing negative for a target that never is."""

import keras
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from tfregress import LinearRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def test_no_house_in_ames_has_a_negative_price(data_dir):
    X = pd.read_csv(data_dir / "tables/ames.csv.gz")
    y = X.pop("price")
    *_, (train, test) = KFold(5, shuffle=True, random_state=0).split(X)
    model = LinearRegressor(formula="auto").fit(X.iloc[train], y.iloc[train])
    assert model.predict(X.iloc[test]).min() >= 0


def falling(rng):
    X = pd.DataFrame({"a": rng.uniform(0, 1, 300), "b": rng.uniform(0, 1, 300)})
    return X, 12 - 10 * X.a + X.b + rng.uniform(-0.1, 0.1, 300)


def test_only_a_smooth_or_chosen_model_of_such_a_target_has_a_floor(rng):
    X, y = falling(rng)
    new = pd.DataFrame({"a": [1.7], "b": [0.0]})

    def predicted(formula, y, weight=None):
        return LinearRegressor(formula=formula).fit(X, y, weight).predict(new).item()

    assert predicted("auto", y) == predicted("s(a) + b", y) == 0
    assert predicted("s(a) + b", y.mask(X.index == 0, -1), X.index > 0) == 0
    assert predicted("a + b", y) == pytest.approx(-5, abs=0.1)
    assert predicted("s(a) + b", y - 5) == pytest.approx(-10, abs=0.1)


@pytest.mark.parametrize("offset", [None, "b"])
def test_every_form_of_the_model_has_the_floor(rng, tmp_path, offset):
    model = LinearRegressor(formula="s(a)" if offset else "s(a) + b", offset=offset)
    model.fit(*falling(rng))
    new = pd.DataFrame({"a": [0.5, 1.7, 1.7, 0.5], "b": [0.5, 0.0, 8.0, -20.0]})
    predicted = model.predict(new)
    assert_allclose(predicted, [7.5, 0, 3, 0], atol=0.3)
    assert_allclose(model.explain(new).sum(axis=1), predicted, atol=1e-12)

    folder = model.export(tmp_path)
    assert_allclose(load(folder).predict(new), predicted)
    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    served = serve(**{name: tf.constant(cells.to_numpy()) for name, cells in new.items()})
    assert_allclose(served["prediction"], predicted, atol=1e-9)
    if not offset:
        layers = keras.saving.load_model(folder / "model.keras")
        assert_allclose(layers(new.to_numpy())[:, 0], predicted, atol=1e-9)
