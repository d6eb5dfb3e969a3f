"""On a large table, noise columns get no term and straight ones no spline."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

from tests.teams import coef_on_workers
from tfregress import LinearClassifier, LinearRegressor
from tfregress.families import Quantile

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def table(rng, rows=6000):
    return pd.DataFrame(rng.normal(size=(rows, 40))).add_prefix("x")


def columns_in(formula):
    return set(re.findall(r"x\d+", formula))


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "quantile", "huber", "binary", "softmax"])
def test_each_column_gets_the_term_that_it_needs(rng, kind):
    frame = table(rng)
    eta = (np.sin(2 * frame.x0) + 0.4 * frame.x1).to_numpy()
    model = LinearClassifier()
    if kind == "binary":
        y = rng.random(len(eta)) < special.expit(eta)
    elif kind == "softmax":
        y = np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3)), axis=1)
    else:
        y = rng.poisson(np.exp(eta)) if kind == "poisson" else rng.normal(eta)
        model = LinearRegressor(family=Quantile(0.8) if kind == "quantile" else kind)
    formula = model.set_params(formula="auto").fit(frame, y).formula_
    assert "s(x0" in formula
    assert "x1" in columns_in(formula)
    assert len(re.findall(r"s\(x\d+\)", formula)) < 5
    assert len(columns_in(formula)) < 15


def test_a_faint_slope_beside_a_large_bend_is_kept(rng):
    frame = table(rng)
    truth = 10 * np.sin(frame.x0) + 0.1 * frame.x1
    model = LinearRegressor(formula="auto").fit(frame, rng.normal(truth, 0.05))
    assert np.std(model.predict(frame) - truth) < 0.03


def test_columns_that_matter_only_together_are_kept(rng):
    frame = table(rng)
    frame["x1"] = frame.x0 + 0.02 * frame.x1
    frame["x3"] = frame.x2
    truth = 50 * (frame.x1 - frame.x0) + frame.x2
    model = LinearRegressor(formula="auto").fit(frame, rng.normal(truth))
    assert np.std(model.predict(frame) - truth) < 0.15


def test_a_pair_of_columns_without_effects_of_their_own_is_found(rng):
    frame = table(rng, 15_000).iloc[:, :20]
    truth = frame.x7 * frame.x15 + frame.x0
    model = LinearRegressor(formula="auto").fit(frame, rng.normal(truth))
    assert np.std(model.predict(frame) - truth) < 0.25


def test_gaps_constants_categories_and_odd_names(rng):
    frame = table(rng).rename(columns={"x1": "unit cost"})
    frame["x2"] = frame.x2.where(frame.x5 < 1)
    frame["x3"], frame["x4"] = 1.0, (frame.x4 > 0).astype(float)
    frame["town"] = rng.choice(list("abc"), len(frame))
    truth = frame["unit cost"] + frame.x2.isna() + frame.x4 + (frame.town == "a")
    frame = frame.drop(columns="x5")
    model = LinearRegressor(formula="auto").fit(frame, rng.normal(truth))
    assert np.std(model.predict(frame) - truth) < 0.15


@pytest.mark.parametrize("family", ["poisson", Quantile(0.8)])
def test_workers_sample_screen_and_fit_as_one_process_does(rng, family):
    X = rng.normal(size=(60_000, 11))
    eta = np.sin(2 * X[:, 0]) + 0.4 * X[:, 1]
    y = rng.poisson(np.exp(eta - 3)) * 1.0 if family == "poisson" else rng.normal(eta)
    model = LinearRegressor(formula="auto", family=family).fit(X, y)
    for coef in coef_on_workers(model, X, y):
        np.testing.assert_allclose(coef, model.run_.estimates.coef[1:, 0], atol=1e-5)
