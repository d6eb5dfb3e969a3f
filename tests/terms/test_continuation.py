"""Past the training rows a clear trend goes on, and a wild value does no harm."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse

from tfregress import LinearClassifier, LinearRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

# Thousands of airline passengers in each month of 1949 to 1960 (Box and Jenkins, series G).
PASSENGERS = np.ravel(
    [
        [112, 118, 132, 129, 121, 135, 148, 148, 136, 119, 104, 118],
        [115, 126, 141, 135, 125, 149, 170, 170, 158, 133, 114, 140],
        [145, 150, 178, 163, 172, 178, 199, 199, 184, 162, 146, 166],
        [171, 180, 193, 181, 183, 218, 230, 242, 209, 191, 172, 194],
        [196, 196, 236, 235, 229, 243, 264, 272, 237, 211, 180, 201],
        [204, 188, 235, 227, 234, 264, 302, 293, 259, 229, 203, 229],
        [242, 233, 267, 269, 270, 315, 364, 347, 312, 274, 237, 278],
        [284, 277, 317, 313, 318, 374, 413, 405, 355, 306, 271, 306],
        [315, 301, 356, 348, 355, 422, 465, 467, 404, 347, 305, 336],
        [340, 318, 362, 348, 363, 435, 491, 505, 404, 359, 310, 337],
        [360, 342, 406, 396, 420, 472, 548, 559, 463, 407, 362, 405],
        [417, 391, 419, 461, 472, 535, 622, 606, 508, 461, 390, 432],
    ]
)


def error_on_new_rows(model, X, y, fitted=800):
    return rmse(y[fitted:], model.fit(X[:fitted], y[:fitted]).predict(X[fitted:]))


@pytest.mark.parametrize("formula", ["auto", "s(size) + s(t)", "s(size, t, k=20)"])
@pytest.mark.parametrize("seed", [1, 3, 6])
def test_a_heavy_tailed_line_goes_on(formula, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.lognormal(0, 1.5, 3800), "t": rng.uniform(0, 10, 3800)})
    y = 3 * X["size"] + 5 * np.sin(X.t) + rng.normal(size=3800)
    assert X["size"][800:].max() > 1.5 * X["size"][:800].max()
    assert error_on_new_rows(LinearRegressor(formula=formula), X, y) < 1.15


@pytest.mark.parametrize("formula", ["auto", "s(a) + s(b) + s(t)"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "effect",
    [lambda a, b: a + 20 * (a - b), lambda a, b: 10 * np.sqrt(a)],
    ids=["difference", "root"],
)
def test_nearly_equal_columns_keep_cancelling(formula, sign, effect):
    for rng in map(np.random.default_rng, [1, 6]):
        a = rng.lognormal(1, 1.5, 3800)
        b, t = a * rng.normal(1, 0.02, 3800), rng.uniform(0, 10, 3800)
        y = effect(a, b) * rng.normal(1, 0.02, 3800) + 3 * np.sin(t) + rng.normal(size=3800)
        X = pd.DataFrame({"a": a, "b": sign * b, "t": t})
        plain = error_on_new_rows(LinearRegression(), X, y)
        assert error_on_new_rows(LinearRegressor(formula=formula), X, y) < plain


def test_curves_that_cancel_go_on_as_their_sum_does():
    rng = np.random.default_rng(1)
    a = rng.lognormal(1, 1.5, 3800)
    b, t = a * rng.normal(1, 0.02, 3800), rng.uniform(0, 10, 3800)
    y = 10 * np.sqrt(a) * rng.normal(1, 0.1, 3800) + 3 * np.sin(t)
    X = pd.DataFrame({"a": a, "b": b, "t": t})
    formulas = "s(a) + s(b) + s(t)", "s(a) + s(t)"
    both, alone = (error_on_new_rows(LinearRegressor(formula=one), X, y) for one in formulas)
    assert both < 1.2 * alone


@pytest.mark.parametrize("formula", ["auto", 'log(y) ~ s(month) + season(month, "year")'])
def test_the_airline_passengers_keep_growing(formula):
    X = pd.DataFrame({"month": pd.date_range("1949", periods=144, freq="MS")})
    forecast = LinearRegressor(formula=formula).fit(X[:120], PASSENGERS[:120]).predict(X[120:])
    assert (forecast[12:] > 1.05 * forecast[:12]).all()
    assert_allclose(forecast[[6, 18]], [548, 622], rtol=0.15)
    last_year = np.tile(PASSENGERS[108:120], 2)
    assert rmse(PASSENGERS[120:], forecast) < 2 / 3 * rmse(PASSENGERS[120:], last_year)


@pytest.mark.parametrize("left", ["y", "log(y)"])
@pytest.mark.parametrize(
    ("levels", "shifts"),
    [
        ((36, 5, 15), (500, 1000)),
        ((5, 15, 36), (500, 1000)),
        ((36, 15, 5), (900, 1200)),
        ((5, 10, 15, 20, 25), (300, 600, 900, 1200)),
    ],
)
def test_a_series_that_ends_on_a_level_stays_there(rng, left, levels, shifts):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1490 + 730)})
    y = np.take(levels, np.searchsorted(shifts, np.arange(1490))) * rng.normal(1000, 30, 1490)
    forecast = LinearRegressor(formula=f"{left} ~ s(day)").fit(X[:1490], y).predict(X[1490:])
    assert np.ptp(forecast) < 0.01 * forecast[0]
    assert forecast[-1] == pytest.approx(1000 * levels[-1], rel=0.15)


@pytest.mark.parametrize(
    "truth",
    [lambda x: np.sin(3 * x), lambda x: np.minimum(x, 7.5), lambda x: 0 * x],
    ids=["wave", "plateau", "noise"],
)
def test_a_curve_without_a_lasting_slope_is_flat(rng, truth):
    x = rng.uniform(0, 10, 1000)
    model = LinearRegressor(formula="s(x1)").fit(x[:, None], rng.normal(truth(x), 0.3))
    assert np.ptp(model.predict([[x.max()], [15], [1e9]])) < 0.1


def test_each_level_and_each_class_has_its_own_trend(rng):
    X = pd.DataFrame({"x": rng.uniform(0, 1, 6000), "g": rng.choice(list("pqr"), 6000)})
    slopes = {"p": 3, "q": 0, "r": -2}
    y = rng.normal(X.x * X.g.map(slopes), 0.1)
    new = pd.DataFrame({"x": [1.5] * 3 + [-0.5] * 3, "g": list("pqr") * 2})
    for formula in ("s(x, by=g)", "s(x) + g + s(x, by=g)"):
        predicted = LinearRegressor(formula=formula).fit(X, y).predict(new)
        assert_allclose(predicted, new.x * new.g.map(slopes), atol=0.1)

    classes = np.argmax(np.outer(X.x - 0.5, [3, 0, -3]) + rng.gumbel(size=(6000, 3)), axis=1)
    model = LinearClassifier(formula="s(x)").fit(X, classes)
    truth = special.softmax(np.outer([0.75, -0.75], [3, 0, -3]), axis=1)
    assert_allclose(model.predict_proba(pd.DataFrame({"x": [1.25, -0.25]})), truth, atol=0.05)


@pytest.mark.parametrize("formula", ["log(y) ~ s(x1)", "poisson(y) ~ s(x1)"])
def test_growth_goes_on_under_a_log_link_but_cannot_explode(rng, formula):
    x = rng.uniform(0, 5, 1000)
    model = LinearRegressor(formula=formula).fit(x[:, None], np.exp(rng.normal(x, 0.05)))
    assert_allclose(model.predict([[-0.5], [5.5]]), np.exp([-0.5, 5.5]), rtol=0.1)
    low, high = model.predict([[-1e300], [1e300]])
    assert 1 / 3 < low < high < 3 * np.exp(5)


def test_absurd_diamonds_cost_little_more_than_the_largest(data_dir):
    X = pd.read_csv(data_dir / "tables/diamonds.csv.gz")
    y = X.pop("price")
    absurd = (X[["x", "y", "z"]] == 0).any(axis=1) | (X[["y", "z"]] > 20).any(axis=1)
    some = X[~absurd].sample(5000, random_state=0)
    formula = "log(y) ~ s(carat) + s(x) + s(y) + s(z) + s(x, y) + shrunk(color) + shrunk(clarity)"
    predicted = LinearRegressor(formula=formula).fit(some, y[some.index]).predict(X[absurd])
    assert y.min() / 2 < predicted.min() < predicted.max() < 1.5 * y.max()


@pytest.mark.parametrize("kind", ["y", "log(y)", "softmax"])
def test_every_form_of_the_model_goes_on_alike(rng, tmp_path, kind):
    X = pd.DataFrame(rng.uniform(0, 1, (3000, 4)), columns=list("abcd"))
    X["g"] = rng.choice(list("pq"), 3000)
    eta = (2 * X.a + 2 * X.b * (X.g == "p") + 2 * X.c - 2 * X.d - 1.5).to_numpy()
    right = "s(a, k=5) + s(b, by=g, k=4) + s(c, d, k=4)"
    if kind == "softmax":
        y = np.argmax(np.outer(eta, [2, 0, -2]) + rng.gumbel(size=(3000, 3)), axis=1)
        model = LinearClassifier(formula=right).fit(X, y)
    else:
        y = rng.normal(eta, 0.1)
        model = LinearRegressor(formula=f"{kind} ~ {right}").fit(X, y if kind == "y" else np.exp(y))
    assert all(term.goes_on for term in model.run_.predictor.basis.terms if term.is_smooth)

    far = rng.choice([-1e300, -0.1, 0.5, 1.1, 1.5, np.inf, np.nan], (200, 4))
    new = pd.DataFrame(far, columns=list("abcd")).assign(g=rng.choice(list("pqr"), 200))
    folder = model.export(tmp_path)
    predictor = load(folder).run_.predictor
    block = predictor.encode(new)
    eta = model.run_.predictor.block_eta(block)
    assert_allclose(predictor.block_eta(block), eta, atol=1e-12)
    layers = keras.saving.load_model(folder / "model.keras")
    assert_allclose(layers((block.numbers, block.codes)), eta, atol=1e-9)
    parts = model.explain(new).drop(columns=["smearing"] * (kind == "log(y)")).to_numpy()
    assert_allclose(parts.reshape(200, eta.shape[1], -1).sum(axis=2), eta, atol=1e-9)
    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    served = serve(**{name: tf.constant(cells.to_numpy()) for name, cells in new.items()})
    if kind == "softmax":
        assert_allclose(served["probabilities"], model.predict_proba(new), atol=1e-9)
    else:
        assert_allclose(served["prediction"], model.predict(new), rtol=1e-9)
