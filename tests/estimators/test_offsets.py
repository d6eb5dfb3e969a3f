"""Exposures and offsets, from the estimator to the served model, and the rows that are refused."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tensorflow as tf
from numpy.testing import assert_allclose

from tfregress import GradientDescent, LinearRegressor, TFRegressError, load
from tfregress.families import Family

ROLES = {"exposure": "years insured", "offset": "loading"}


class OwnPoisson(Family):
    link = "log"

    def loss(self, target, eta):
        return tf.exp(eta) - target * eta


@pytest.fixture
def policies(rng):
    X = pd.DataFrame(
        {
            "years insured": rng.uniform(0.2, 4, 300),
            "age": rng.normal(size=300),
            "loading": rng.normal(0, 0.3, 300),
            "area": rng.choice(["north", "south"], 300),
        }
    )
    offset = np.log(X["years insured"]) + X["loading"]
    y = pd.Series(rng.poisson(np.exp(0.3 * X["age"] + offset)), name="claims")
    design = np.column_stack([np.ones(300), X["age"], X["area"] == "south"])
    return X, y, sm.GLM(y, design, sm.families.Poisson(), offset=offset).fit(tol=1e-12)


def serve(folder, X):
    loaded = tf.saved_model.load(str(folder))
    names = json.loads((folder / "run.json").read_bytes())["inputs"]
    inputs = {served: tf.constant(X[name].to_numpy()) for name, served in names.items()}
    return loaded.signatures["serving_default"](**inputs)["prediction"]


@pytest.mark.parametrize("family", ["poisson", OwnPoisson()])
def test_every_way_to_predict_answers_in_the_targets_units(policies, tmp_path, family):
    X, y, peer = policies
    model = LinearRegressor(family=family, **ROLES).fit(X, y)
    assert list(model.terms_) == ["age", "area=north", "area=south"]
    folder = model.export(tmp_path)
    again = load(folder).export(tmp_path)
    shuffled = X[X.columns[::-1]]
    for answers in (model.predict(shuffled), load(again).predict(X), serve(again, X)):
        assert_allclose(answers, peer.predict(), rtol=1e-7)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"years_insured.* above 0.* row 2"):
        serve(folder, X.assign(**{"years insured": np.abs(np.arange(300.0) - 2)}))


def test_least_squares_with_an_offset_fits_the_difference(policies):
    X, y, _ = policies
    rest = X.drop(columns="loading")
    for settings in ({}, {"alpha": 0.1, "l1_ratio": 0.5}, {"fit_intercept": False}):
        model = LinearRegressor(offset="loading", **settings).fit(X, y)
        peer = LinearRegressor(**settings).fit(rest, y - X["loading"])
        assert_allclose(model.predict(X), peer.predict(rest) + X["loading"], rtol=1e-8)


def test_a_dataset_and_gradient_descent(policies):
    X, y, peer = policies
    batches = tf.data.Dataset.from_tensor_slices((dict(X), y)).batch(64)
    model = LinearRegressor(family="poisson", **ROLES)
    assert_allclose(model.fit(batches).predict(X), peer.predict(), rtol=1e-7)
    model.set_params(solver=GradientDescent(0.2, epochs=400, mode="graph"))
    assert_allclose(model.fit(X, y).predict(X), peer.predict(), rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("claims", -1, "target 'claims' is -1, but for the poisson family"),
        ("years insured", 0, "exposure 'years insured' is 0, but it must be a number above 0"),
        ("years insured", np.nan, "exposure 'years insured' is missing"),
        ("loading", np.inf, "offset 'loading' is inf"),
        ("firm", np.nan, "cluster 'firm' is missing"),
    ],
)
def test_a_bad_row_is_named(policies, column, value, message):
    table = policies[0].assign(claims=policies[1], firm=np.arange(300.0) % 9)
    table.index += 1000
    table.loc[1007, column] = value
    model = LinearRegressor(family="poisson", cluster="firm", **ROLES)
    with pytest.raises(TFRegressError, match=f"Row 1007: the {message}"):
        model.fit(table.drop(columns="claims"), table["claims"])


def test_mistakes(policies):
    X, y, _ = policies
    for settings, features, message in [
        ({"exposure": "years insured"}, X, "log link"),
        ({"offset": "load"}, X, "no column 'load' for offset"),
        ({"offset": "x1"}, np.ones((300, 2)), "must be a DataFrame"),
        ({"family": "poison"}, X, "family must be"),
    ]:
        with pytest.raises(TFRegressError, match=message):
            LinearRegressor(**settings).fit(features, y)
    with pytest.raises(TFRegressError, match="needs column 'loading'"):
        LinearRegressor(offset="loading").fit(X, y).predict(X.drop(columns="loading"))
