"""Families that have only a link and a loss in TensorFlow operations."""

import pickle

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import optimize

from tests.families.test_quantile import optimum, pinball
from tfregress import GradientDescent, LinearRegressor, load
from tfregress.errors import SeparationError, SettingError
from tfregress.families import Family, Poisson

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::RuntimeWarning:tfregress", "error::UserWarning:tfregress"),
]


class LogCosh(Family):
    link = "identity"

    def loss(self, target, eta):
        return tf.math.softplus(2 * (eta - target)) - (eta - target)


class OfError(Family):
    def __init__(self, function):
        self.function = function

    def loss(self, target, eta):
        return self.function(eta - target)


class Counts(Family):
    """Without its constant, this loss is negative."""

    link = "log"

    def loss(self, target, eta):
        return tf.exp(eta) - target * eta


def outliers(rng, unit=1.0):
    X = rng.normal(size=(200, 3))
    return X, unit * (X @ [1, -2, 0] + 40 + rng.standard_t(2, 200))


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize(
    ("family", "slope"),
    [
        (LogCosh(), np.tanh),
        (OfError(lambda e: tf.math.log1p(e**2)), lambda e: 2 * e / (1 + e**2)),
        (OfError(lambda e: tf.nn.relu(abs(e) - 1) ** 2), lambda e: 2 * (e - e.clip(-1, 1))),
        (OfError(lambda e: abs(e) ** 1.5), lambda e: 1.5 * np.sign(e) * abs(e) ** 0.5),
        (OfError(lambda e: e**4 + 1e9), lambda e: 4 * e**3),
    ],
    ids=["log cosh", "negative curvature", "no curvature", "infinite curvature", "quartic"],
)
def test_the_gradient_vanishes(rng, family, slope, unit, alpha):
    X, y = outliers(rng, unit)
    model = LinearRegressor(family=family, alpha=alpha, standardize=False).fit(X, y)
    slopes = slope(model.predict(X) - y)
    gradient = [slopes.mean(), *(slopes @ X / len(y) + alpha * model.coef_)]
    assert_allclose(gradient / np.abs(slopes).mean(), 0, atol=1e-6)


def test_log_cosh_equals_scipy_with_sandwich_errors(rng):
    X, y = outliers(rng)
    terms = np.column_stack([np.ones(200), X])
    coef = optimize.root(lambda b: np.tanh(terms @ b - y) @ terms, [40, 1, -2, 0], tol=1e-13).x
    slopes = np.tanh(terms @ coef - y)
    scores = np.linalg.solve((terms.T * (1 - slopes**2)) @ terms, terms.T * slopes)
    table = LinearRegressor(family=LogCosh()).fit(X, y).summary()
    assert_allclose(table[["coef", "std_err"]].T, [coef, np.linalg.norm(scores, axis=1)], 1e-7)


@pytest.mark.filterwarnings("ignore:The solver did not converge")
def test_a_kink_is_found_closely(rng):
    X, y = outliers(rng)
    model = LinearRegressor(family=OfError(lambda e: abs(e) / 2)).fit(X, y)
    assert_allclose(pinball(y - model.predict(X), 0.5), optimum(X, y, 0.5, np.ones(200)), 1e-6)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"alpha": 3.0, "l1_ratio": 1}])
def test_an_own_poisson_equals_the_built_in_one(rng, settings):
    frame = pd.DataFrame({"x": rng.normal(size=90), "town": ["Ayr", "Ely", "Rye"] * 30})
    frame["years"] = rng.uniform(1, 5, 90)
    y = rng.poisson(np.exp(4 + frame["x"]) * frame["years"])
    own, ours = (
        LinearRegressor(family=family, exposure="years", **settings).fit(frame, y)
        for family in (Counts(), "poisson")
    )
    assert_allclose(own.predict(frame), ours.predict(frame), 1e-7)


def test_an_own_log_link_names_what_has_no_optimum(rng):
    frame = pd.DataFrame({"x": rng.normal(size=90), "town": ["Ayr", "Ely", "Rye"] * 30})
    y = rng.poisson(2, 90) * (frame["town"] != "Ely")
    assert "all zero" in LinearRegressor(family=Counts()).fit(frame, y).notices_[0]
    with pytest.raises(SeparationError, match="'in_ely'"):
        LinearRegressor(family=Counts()).fit(frame[["x"]].assign(in_ely=np.arange(90) % 3 == 1), y)


def test_a_new_loss_does_not_inherit_the_old_slope(rng):
    class Squares(Poisson):
        def loss(self, target, eta):
            return (tf.exp(eta) - target) ** 2

    x = rng.normal(size=(100, 1))
    y = rng.poisson(np.exp(1 + x[:, 0]))
    peer = optimize.least_squares(lambda b: np.exp(b[0] + b[1] * x[:, 0]) - y, [1, 1], ftol=1e-15)
    assert_allclose(LinearRegressor(family=Squares()).fit(x, y).coef_, peer.x[1], 1e-6)


def test_the_loss_is_traced_once_for_each_fit(rng):
    X, y = outliers(rng)
    traces = []
    model = LinearRegressor(family=OfError(lambda e: traces.append(1) or e**2), alpha="cv")
    model.set_params(l1_ratio=1, folds=2).fit(X, y)
    assert len(traces) == 1
    model.family.function = lambda e: (e - 100) ** 2
    assert_allclose(model.set_params(alpha=0.1).fit(X, y).predict(X).mean(), y.mean() + 100)


def test_it_descends_pickles_and_loads(rng, tmp_path):
    X, y = outliers(rng)
    model = LinearRegressor(family=LogCosh()).fit(X, y)
    descended = LinearRegressor(family=LogCosh(), solver=GradientDescent(1.0, epochs=300)).fit(X, y)
    assert_allclose(descended.coef_, model.coef_, atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    counts = LinearRegressor(family=Counts()).fit(X, np.abs(y))
    assert_allclose(load(counts.export(tmp_path)).predict(X), counts.predict(X))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda e: tf.reduce_mean(e**2), "one loss for each row"),
        (lambda e: np.cosh(e), "TensorFlow operations"),
        (lambda e: tf.stop_gradient(e), "no gradient"),
        (lambda e: tf.sqrt(-1 - e**2), "not finite"),
    ],
)
def test_a_wrong_loss_is_explained(rng, function, message):
    with pytest.raises(SettingError, match=message):
        LinearRegressor(family=OfError(function)).fit(*outliers(rng))


def test_a_new_loss_keeps_its_parents_link_and_range_but_no_closed_form():
    class Squares(Poisson):
        def loss(self, target, eta):
            return (tf.exp(eta) - target) ** 2

    family = Squares()
    assert (family.link, family.targets, family.name) == ("log", "at least 0", "Squares")
    assert not (family.is_likelihood or family.strictly_convex or family.allows(-np.ones(1))[0])
    assert family.interval(0.9, np.zeros(1), 1.0, np.inf) is None
