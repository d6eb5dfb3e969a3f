"""Every term with every family and setting, and columns that are hard to smooth."""

import pickle

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.model_selection import GridSearchCV

from tests.smooth_tables import EVERY_KIND, rows, target
from tfregress import LinearClassifier, LinearRegressor, TFRegressError
from tfregress.families import Family
from tfregress.linalg.rotated import Rotated

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


class LogCosh(Family):
    link = "identity"

    def loss(self, target, eta):
        return tf.math.softplus(2 * (eta - target)) - (eta - target)


DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
    "huber": lambda rng, eta: eta + 0.4 * rng.standard_t(2, len(eta)),
    "quantile:0.8": lambda rng, eta: rng.normal(eta, 0.5) - 0.5 * special.ndtri(0.8),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
    "negative-binomial": lambda rng, eta: rng.poisson(rng.gamma(4, np.exp(eta) / 4)),
    LogCosh(): lambda rng, eta: rng.logistic(eta, 0.3),
}


def error_of(model, frame, eta):
    """The root mean square error of the linear predictor, whose own deviation is about 0.8."""
    return np.sqrt(np.mean((model.explain(frame).sum(axis=1) - eta) ** 2))


@pytest.mark.parametrize("family", DRAWS, ids=lambda family: getattr(family, "name", family))
def test_each_family_finds_the_true_effects(rng, family):
    frame, eta = rows(rng, 1500)
    model = LinearRegressor(family=family, formula=EVERY_KIND).fit(frame, DRAWS[family](rng, eta))
    assert model.converged_
    assert error_of(model, *rows(rng, 500)) < 0.2
    p_values = model.test_terms()["p_value"]
    assert p_values[["s(a, k=8)", 'season(d, "year", k=6)', "shrunk(k)"]].max() < 1e-6
    assert p_values['season(d, "week")'] > 1e-3
    assert model.summary().loc["missing(z)", "coef"] == pytest.approx(0.5, abs=0.2)


def test_tweedie_with_an_exposure(rng):
    frame, eta = rows(rng, 1500)
    frame["years"] = rng.uniform(1, 4, 1500)
    y = rng.gamma(rng.poisson(np.exp(eta) * frame.years.to_numpy()))
    model = LinearRegressor(family="tweedie:1.3", exposure="years", formula=EVERY_KIND)
    assert error_of(model.fit(frame, y), frame, eta + np.log(frame.years)) < 0.2


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_classifiers_find_the_true_chances(rng, kind):
    frame, eta = rows(rng, 3000)
    model = LinearClassifier(formula=EVERY_KIND).fit(frame, target(rng, eta, kind))
    chances = special.softmax(np.outer(eta, [0, 1, -1][: len(model.classes_)]), axis=1)
    assert np.std(model.predict_proba(frame) - chances) < 0.06
    parts = model.explain(frame).T
    sums = parts.groupby(level=0).sum().T if kind == "softmax" else parts.sum()
    assert_allclose(sums, model.decision_function(frame), atol=1e-10)


def test_a_softmax_too_large_for_one_hessian(rng):
    frame = pd.DataFrame(rng.uniform(-2, 2, (6000, 2)), columns=["a", "b"])
    eta = 2 * np.sin(frame.a.to_numpy()[:, None] + np.arange(50))
    y = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    model = LinearClassifier(formula="s(a, k=45) + s(b, k=45)").fit(frame, y)
    assert model.converged_
    assert np.std(model.predict_proba(frame) - special.softmax(eta, axis=1)) < 0.006


def test_a_huge_category_beside_a_spline(rng):
    frame = pd.DataFrame({"a": rng.uniform(-2, 2, 20_000), "k": rng.integers(0, 5000, 20_000)})
    curve = np.sin(2 * frame.a.to_numpy())
    y = curve + rng.normal(size=5000)[frame.k] + rng.normal(0, 0.5, 20_000)
    for term in ("C(k)", "shrunk(k)"):
        model = LinearRegressor(formula=f"s(a) + {term}").fit(frame, y)
        assert np.std(model.explain(frame)["s(a)"] - curve) < 0.04


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "softmax"])
def test_counts_equal_repeated_rows(rng, kind):
    frame, eta = rows(rng, 300)
    y, counts = target(rng, eta, kind), rng.integers(0, 4, 300)
    model = LinearClassifier(alpha=0) if kind == "softmax" else LinearRegressor(family=kind)
    model.set_params(formula=EVERY_KIND, weight_kind="counts")
    weighted, repeats = model.fit(frame, y, counts).summary(), np.arange(300).repeat(counts)
    assert_allclose(
        model.fit(frame.iloc[repeats], y[repeats]).summary().iloc[:, :2],
        weighted.iloc[:, :2],
        atol=1e-5,
    )


def test_class_weights_move_only_the_intercept(rng):
    frame, eta = rows(rng, 4000)
    y = target(rng, eta - 1.5, "binary")
    model = LinearClassifier(class_weight="balanced", formula=EVERY_KIND).fit(frame, y)
    assert error_of(model, frame, eta - 1.5 - special.logit(y.mean())) < 0.35


def test_a_category_takes_the_place_of_the_intercept(rng):
    frame, eta = rows(rng, 300)
    y = rng.normal(eta + 5, 0.5)
    fits = (LinearRegressor(formula=f"{one} + h + s(a)").fit(frame, y) for one in "01")
    assert_allclose(*(model.predict(frame) for model in fits), atol=1e-4)


def test_a_strong_penalty_removes_the_plain_terms_and_spares_the_smooth_ones(rng):
    frame, eta = rows(rng, 300)
    expected = LinearRegressor(formula="s(a)").fit(frame, y := rng.normal(eta, 0.5)).predict(frame)
    for l1_ratio in (0, 1):
        model = LinearRegressor(alpha=1e6, l1_ratio=l1_ratio, formula="s(a) + b + c").fit(frame, y)
        assert_allclose(model.predict(frame), expected, atol=0.03)


def test_arrays_sparse_matrices_pickles_and_searches(rng):
    frame, eta = rows(rng, 300)
    X, y = frame[["a", "b", "k"]].to_numpy(), rng.normal(eta, 0.5)
    expected = LinearRegressor(formula="s(a) + b + shrunk(k)").fit(frame, y).predict(frame)
    formulas = ["x1 + x2", "s(x1) + x2 + shrunk(x3)"]
    for given in (X, sparse.csr_array(X)):
        search = GridSearchCV(LinearRegressor(), {"formula": formulas}, cv=2).fit(given, y)
        assert_allclose(pickle.loads(pickle.dumps(search)).predict(given), expected, atol=1e-8)


@pytest.mark.parametrize(
    "column",
    [
        lambda u: 0 * u + 3,
        lambda u: u * np.nan,
        lambda u: 1.0 * (u > 0.5),
        lambda u: np.where(u < 0.99, 0, u),
        lambda u: 1e15 + np.round(9 * u),
        lambda u: 1e-300 * np.round(9 * u),
        lambda u: 10 ** np.round(100 * u, -1),
    ],
    ids=["constant", "missing", "two values", "spike", "far from zero", "tiny", "vast"],
)
def test_an_odd_column_does_no_harm(rng, column):
    frame, _ = rows(rng, 400)
    frame["z"], eta = column(rng.random(400)), np.sin(2 * frame.a.to_numpy())
    model = LinearRegressor(formula="s(a) + s(z) + s(z, b, k=4) + s(z, by=c, k=4) + shrunk(z)")
    assert error_of(model.fit(frame, rng.normal(eta, 0.3)), frame, eta) < 0.12
    assert np.abs(model.predict_interval(frame.assign(z=-1e100))).max() < 3


@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e100, 0), (1, 1e9)])
def test_a_columns_units_do_not_matter(rng, scale, offset):
    frame, eta = rows(rng, 300)
    moved, y = frame.assign(a=frame.a * scale + offset), rng.normal(eta, 0.5)
    fits = (LinearRegressor(formula="s(a)").fit(X, y).predict(X) for X in (frame, moved))
    assert_allclose(*fits, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "quantile:0.5", "gamma"])
def test_a_target_without_noise(rng, family):
    frame, _ = rows(rng, 200)
    model = LinearRegressor(family=family, formula="s(a) + shrunk(c)")
    line = frame.a.to_numpy()
    for y in (np.full(200, 2.0), np.exp(line) if family == "gamma" else line):
        assert_allclose(model.fit(frame, y).predict(frame), y, rtol=1e-3, atol=1e-4)
        assert model.converged_


@pytest.mark.parametrize("family", ["gaussian", "huber", "quantile:0.5"])
@pytest.mark.parametrize("count", [10, 20, 40])
def test_more_coefficients_than_rows(rng, family, count):
    frame, _ = rows(rng, 500)
    eta = frame.a.to_numpy()
    model = LinearRegressor(family=family, formula="s(a) + s(b) + s(a, b) + shrunk(k)")
    model.fit(frame[:count], rng.normal(eta, 0.3)[:count])
    assert model.converged_
    assert sum(model.run_.estimates.edf.values()) < count - 1
    assert error_of(model, frame, eta) < 0.6


def test_separable_classes(rng):
    frame, _ = rows(rng, 300)
    y = frame.a.abs().to_numpy() > 1
    model = LinearClassifier(formula="s(a)").fit(frame, y)
    assert model.score(frame, y) > 0.98
    assert np.abs(model.decision_function(frame)).max() < 100
    with pytest.raises(TFRegressError, match="separable"):
        LinearClassifier(alpha=0, formula="s(b) + a").fit(frame, frame.a.to_numpy() > 0)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (LinearRegressor(cluster="k"), "gaussian"),
        (LinearRegressor(alpha="cv", folds=2), "gaussian"),
        (LinearRegressor(alpha=0.01, l1_ratio=1, family="poisson"), "poisson"),
        (LinearRegressor(family="quantile:0.5"), "gaussian"),
        (LinearRegressor(family="huber", cov_type="HC1"), "gaussian"),
        (LinearClassifier(cov_type="HC3"), "softmax"),
    ],
)
def test_no_fit_makes_a_smooth_term_dense(rng, monkeypatch, model, kind):
    monkeypatch.delattr(Rotated, "toarray")
    frame, eta = rows(rng, 300)
    model.set_params(formula="a + s(a, k=6) + c + shrunk(c, h)").fit(frame, target(rng, eta, kind))
    assert np.isfinite(model.explain(frame)).all(axis=None)
