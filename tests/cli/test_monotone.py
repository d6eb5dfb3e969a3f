"""A monotone model from the command line, and in every form that it is exported in."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.base import clone

from tests.monotone_tables import assert_monotone, target, turning
from tfregress import LinearRegressor, load
from tfregress.errors import SettingError
from tfregress.families import Family

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]


@pytest.fixture
def loans(rng, command):
    X, eta = turning(rng, 500)
    frame = X.assign(
        rank=X.grade.cat.codes, outcome=np.where(target(rng, eta, "binomial"), "bad", "good")
    )
    frame.drop(columns="rank").to_parquet("loans.parquet")
    frame.to_csv("loans.csv", index=False)
    return frame


def test_the_command_keeps_the_promise_and_states_it(
    loans, command, rng, no_saved_model, no_figures
):
    asked = [
        "--increasing",
        "A",
        "--increasing",
        "grade",
        "--decreasing",
        " b",
        "--positive",
        "bad",
    ]
    printed = command("fit", "loans.parquet", "--auto", *asked, "--out", "m").out
    promise = "the probability of 'bad' never falls with 'a', 'grade', and never rises with 'b'"
    assert promise in " ".join(printed.split())
    assert promise in " ".join(command("show", "m").out.split())
    model = load("m")
    directions = {"a": 1, "grade": 1, "b": -1}
    assert model.monotonic_cst == directions
    assert "never falls with" in model._html_repr()
    assert_monotone(lambda rows: model.predict_proba(rows)[:, 0], directions, rng)
    assert np.ptp(model.predict_proba(loans)[:, 0]) > 0.3


def test_the_hold_out_scores_the_constrained_model(command, rng, no_saved_model, no_figures):
    rank = rng.integers(-2, 12, 200)
    pd.DataFrame({"rank": rank, "y": rng.normal(rank, 0.1)}).to_csv("t.csv", index=False)
    asked = ["fit", "t.csv", "--categorical", "rank", "--json"]
    assert json.loads(command(*asked, "--increasing", "rank").out)["metrics"]["r2"] > 0.99
    assert json.loads(command(*asked, "--decreasing", "rank").out)["metrics"]["r2"] < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--increasing", "age"], "has no column 'age'"),
        (["--increasing", "grade"], "its levels have no order"),
        (["--increasing", "a", "--decreasing", "a"], "both increasing and decreasing"),
        (["--increasing", "a", "--decreasing", "A"], "both increasing and decreasing"),
        (["--increasing", "a", "--drop", "a"], "'a' is dropped"),
        (["--increasing", "outcome"], "'outcome' is the target"),
        (["--increasing", "a", "--epochs", "3"], "--epochs trains by gradient descent"),
        (["--increasing", "a", "--compare"], "--compare trains by gradient descent"),
        (["--increasing", "a", "--target", "town"], "for a number or for two classes"),
    ],
)
def test_refusals(loans, command, options, message):
    assert message in " ".join(command("fit", "loans.csv", *options, fails=True).err.split())


def test_the_saved_model_keeps_the_promise_and_a_loaded_model_refits(rng, tmp_path):
    X, eta = turning(rng)
    y = target(rng, eta, "gamma")
    formula = "s(a) + s(c) + bands(b, -1, 0, 1, 9) + grade + town"
    model = LinearRegressor(
        family="gamma", formula=formula, monotonic_cst=np.array([1, -1, 1, 0, 0])
    )
    folder = model.fit(X, y).export(tmp_path)
    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]

    def served(rows):
        inputs = {name: tf.constant(cells.to_numpy()) for name, cells in rows.items()}
        predictions = serve(**inputs)["prediction"].numpy()
        assert_allclose(predictions, model.predict(rows), rtol=1e-9)
        return predictions

    assert_monotone(served, {"a": 1, "b": -1, "grade": 1}, rng, others=20)
    assert_allclose(clone(load(folder)).fit(X, y).predict(X), model.predict(X))


class OwnPoisson(Family):
    link = "log"

    def loss(self, target, eta):
        return tf.exp(eta) - target * eta


class Reciprocal(OwnPoisson):
    def mean(self, eta):
        return 1 / eta


def test_a_family_of_ones_own(rng):
    X, eta = turning(rng)
    y, directions = target(rng, eta, "poisson"), {"a": 1, "b": 1, "grade": 1}
    own = LinearRegressor(family=OwnPoisson(), monotonic_cst=directions).fit(X, y)
    built_in = LinearRegressor(family="poisson", monotonic_cst=directions).fit(X, y)
    assert_allclose(own.coef_, built_in.coef_, atol=1e-7)
    with pytest.raises(SettingError, match="does not always rise"):
        LinearRegressor(family=Reciprocal(), monotonic_cst=directions).fit(X, y)
