"""`formula="auto"` finds what the rows hold, and nothing else."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error

import tfregress
from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import DataError, SettingError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.errors.TFRegressWarning"),
]


def numbers(rng, rows, columns="abcde"):
    return pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=list(columns))


def terms(model):
    return model.formula_.partition(" ~ ")[2].split(" + ")


def auto(X, y, **settings):
    return LinearRegressor(formula="auto", **settings).fit(X, y)


@pytest.mark.parametrize("noise", [0.01, 1.0])
@pytest.mark.parametrize("slopes", [[3, -2, 1, 0, 0], [0, 0, 0, 0, 0]], ids=["linear", "noise"])
def test_it_does_no_worse_than_a_linear_fit_on_linear_rows(slopes, noise):
    ratios = []
    for rng in map(np.random.default_rng, range(6)):
        X = numbers(rng, 3300)
        y = 50 + X @ slopes + noise * rng.normal(size=len(X))
        models = auto(X[:300], y[:300]), LinearRegression().fit(X[:300], y[:300])
        ours, linear = (root_mean_squared_error(y[300:], m.predict(X[300:])) for m in models)
        ratios.append(ours / linear)
    assert np.mean(ratios) < 1.005


def test_a_linear_classifier_stays_linear(rng):
    X = numbers(rng, 6000)
    y = rng.random(len(X)) < 1 / (1 + np.exp(X.b - 2 * X.a))
    model = LinearClassifier(formula="auto").fit(X[:2000], y[:2000])
    linear = LogisticRegression().fit(X[:2000], y[:2000])
    assert terms(model)[:2] == ["a", "b"]
    losses = [log_loss(y[2000:], m.predict_proba(X[2000:])) for m in (model, linear)]
    assert losses[0] < 1.005 * losses[1]


def test_it_finds_curves_pairs_gaps_and_spikes(rng):
    X = numbers(rng, 5000).assign(g=rng.choice(list("pqr"), 5000))
    X.loc[rng.random(len(X)) < 0.1, "d"] = 0.25
    X.loc[rng.random(len(X)) < 0.1, "e"] = np.nan
    truth = np.sin(2 * X.a) + X.b * X.c + X.a * (X.g == "q") + 2 * (X.d == 0.25) - 2 * X.e.isna()
    model = auto(X, truth + 0.5 * rng.normal(size=len(X)))
    for start in ("s(a)", "s(b, c", "s(a, by=g", "equals(d, 0.25)", "missing(e)"):
        assert any(term.startswith(start) for term in terms(model)), model.formula_
    assert root_mean_squared_error(truth, model.predict(X)) < 0.2


def test_its_formula_gives_the_same_model_again(rng):
    X = numbers(rng, 1500, ["unit cost", "a`b", "7"]).assign(g=rng.choice(list("pqr"), 1500))
    y = np.exp(np.sin(2 * X["unit cost"]) + X["7"] * X["a`b"] / 3 + rng.normal(0, 0.2, len(X)))
    model = auto(X, y.rename("net price"))
    assert model.formula_.startswith("log(`net price`) ~ ")
    assert model.get_params()["formula"] == "auto"
    again = LinearRegressor(formula=model.formula_).fit(X.assign(**{"net price": y}))
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-9)


def test_counts_get_a_log_link_unless_a_family_is_given(rng):
    X = numbers(rng, 3000)
    mean = np.exp(X.a + np.sin(2 * X.b) - X.c / 2)
    y = rng.poisson(mean)
    model = auto(X, y)
    assert model.formula_.startswith("poisson(y) ~ ")
    assert np.abs(np.log(model.predict(X) / mean)).mean() < 0.12
    again = LinearRegressor(formula=model.formula_).fit(X, y)
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-9)
    for family in ("gaussian", "poisson", "huber"):
        assert auto(X, y, family=family).formula_.startswith("y ~ ")


def test_rows_of_weight_zero_do_not_steer_it(rng):
    X = numbers(rng, 1200)
    y = np.exp(np.sin(2 * X.a) + X.b / 2 + rng.normal(0, 0.2, len(X)))
    weight = np.arange(len(X)) < 800
    spoilt = np.where(weight, y, -1000 * X.c * X.d)
    model, alone = (
        LinearRegressor(formula="auto").fit(X, spoilt, weight),
        auto(X[:800], spoilt[:800]),
    )
    assert model.formula_ == alone.formula_
    np.testing.assert_allclose(model.predict(X), alone.predict(X), rtol=1e-5)


def test_a_softmax_gets_its_curves(rng):
    X = numbers(rng, 4000, "abc")
    logits = np.column_stack([0 * X.a, X.a**2 - 1, 2 * np.sin(2 * X.b)])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    model = LinearClassifier(formula="auto").fit(X[:2500], y[:2500])
    best = log_loss(y[2500:], (chances := np.exp(logits[2500:])) / chances.sum(1, keepdims=True))
    assert log_loss(y[2500:], model.predict_proba(X[2500:])) < best + 0.025


def test_a_stream_gives_the_model_of_the_table(rng):
    X = numbers(rng, 2000, "abc")
    y = (np.sin(2 * X.a) + X.b * X.c + rng.normal(0, 0.3, len(X))).to_numpy()
    streamed = auto(tf.data.Dataset.from_tensor_slices((dict(X), y)).batch(300), None)
    whole = auto(X, y)
    assert streamed.formula_ == whole.formula_
    np.testing.assert_allclose(streamed.predict(X), whole.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": [1.0, 2.0, 3.0]}),
        pd.DataFrame({"a": np.ones(40), "b": np.nan, "g": "p"}),
        pd.DataFrame({"a": np.r_[np.ones(20), np.full(20, np.nan)], "b": np.arange(40) % 2}),
        np.random.default_rng(1).normal(size=(30, 80)),
        np.random.default_rng(1).normal(size=(30, 700)),
    ],
    ids=["three rows", "constant", "flags", "wide", "very wide"],
)
@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_odd_tables_are_fitted_at_least_as_well_as_by_their_mean(X, spread):
    y = 5 + spread * np.arange(len(X)) ** 2
    assert root_mean_squared_error(y, auto(X, y).predict(X)) <= y.std() + 1e-6


def test_settings_that_it_cannot_honour_are_refused(rng):
    X, y = numbers(rng, 50), rng.poisson(2, 50)
    with pytest.raises(SettingError, match="intercept"):
        auto(X, y, fit_intercept=False)
    with pytest.raises(SettingError, match="degree"):
        auto(X, y, degree=2)
    with pytest.raises(SettingError, match="poisson family"):
        LinearRegressor(formula="poisson(y) ~ a", family="gamma").fit(X, y + 1)


def test_diamonds_go_from_a_file_to_a_saved_model_that_stays_sane(command, data_dir, tmp_path):
    diamonds = pd.read_csv(data_dir / "tables/diamonds.csv.gz").sample(8000, random_state=0)
    train, new = diamonds[:6000], diamonds[6000:].drop(columns="price")
    train.to_csv("diamonds.csv", index=False)
    printed = command("fit", "diamonds.csv", "--target", "price", "--auto").out
    folder = tmp_path / "saved_models/diamonds/1"
    model = tfregress.load(folder)
    assert model.formula_.startswith("log(price) ~ s(carat)")
    assert model.formula_ in printed
    assert (folder / "effects.png").exists()
    assert json.loads((folder / "run.json").read_text())["holdout"]["rows"] > 1000

    kinds = dict.fromkeys(["cut", "color", "clarity"], "category")
    peer = HistGradientBoostingRegressor().fit(train[new.columns].astype(kinds), train.price)
    errors = [
        root_mean_squared_error(diamonds.price[6000:], answer)
        for answer in (model.predict(new), peer.predict(new.astype(kinds)))
    ]
    assert errors[0] < 1.15 * errors[1]

    wild = pd.concat([new[:50].assign(**{c: v}) for c in ["carat", "x", "y"] for v in (-1e9, 1e9)])
    predicted = model.predict(wild)
    assert train.price.min() / 3 < predicted.min() < predicted.max() < 3 * train.price.max()
    np.testing.assert_allclose(np.exp(model.explain(wild).sum(axis=1)), predicted, rtol=1e-12)
    inputs = {c: wild[c].tolist() if c in kinds else wild[c].to_numpy(float) for c in wild}
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    served = serve(**{name: tf.constant(cells) for name, cells in inputs.items()})["prediction"]
    np.testing.assert_allclose(served, predicted, rtol=1e-9)


def test_ridership_is_forecast_a_year_ahead_from_its_date(data_dir):
    table = pd.read_csv(data_dir / "tables/ridership.csv.gz", parse_dates=["date"])
    dates, riders = table[["date"]], table[table.columns[-1]]
    model = auto(dates[:-365], riders[:-365])
    for cycle in ("year", "week"):
        assert f'season(date, "{cycle}"' in model.formula_
    actual, last_year = riders[-365:], riders[-365 - 364 : -364]
    error = root_mean_squared_error(actual, model.predict(dates[-365:]))
    assert error < actual.std() / 2
    assert error < 1.3 * root_mean_squared_error(actual, last_year)


@pytest.mark.parametrize("formula", ["auto", "."])
def test_a_column_is_left_out_only_if_it_is_the_target(rng, formula):
    X = numbers(rng, 300, "ab")
    inherited = 3 * X.a + rng.normal(0, 0.1, len(X))
    assert LinearRegressor(formula=formula).fit(X, inherited).score(X, inherited) > 0.99
    assert LinearRegressor(formula=formula).fit(X, X.a).score(X, X.a) < 0.1


def test_a_flag_of_fractions_is_paired_as_a_number(rng):
    X = numbers(rng, 1500, "a").assign(dose=rng.choice([0.5, 1.5], 1500))
    y = X.a * X.dose + rng.normal(0, 0.1, len(X))
    assert auto(X, y).score(X, y) > 0.98
    with pytest.raises(DataError, match="not whole numbers"):
        LinearRegressor(formula="s(a, by=dose)").fit(X, y)


def test_an_additive_table_seldom_gets_a_pair():
    paired = 0
    for rng in map(np.random.default_rng, range(10)):
        X = numbers(rng, 1000, "ab").assign(g=rng.choice(list("pqr"), 1000))
        model = auto(X, np.sin(2 * X.a) + (X.g == "p") + rng.normal(0, 0.3, 1000))
        paired += any(", b" in term for term in terms(model))
    assert paired <= 2
