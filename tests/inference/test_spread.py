"""Intervals that follow the noise, against new rows from the same simulation or table."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, train_test_split

from tests.teams import fits_on_workers
from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning
from tfregress.errors import SettingError
from tfregress.inference.intervals import prediction_interval
from tfregress.rows.block import Block

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

# Box and Jenkins's series G: thousands of airline passengers a month, from 1949 to 1960.
PASSENGERS = """
112 118 132 129 121 135 148 148 136 119 104 118 115 126 141 135 125 149 170 170 158 133 114 140
145 150 178 163 172 178 199 199 184 162 146 166 171 180 193 181 183 218 230 242 209 191 172 194
196 196 236 235 229 243 264 272 237 211 180 201 204 188 235 227 234 264 302 293 259 229 203 229
242 233 267 269 270 315 364 347 312 274 237 278 284 277 317 313 318 374 413 405 355 306 271 306
315 301 356 348 355 422 465 467 404 347 305 336 340 318 362 348 363 435 491 505 404 359 310 337
360 342 406 396 420 472 548 559 463 407 362 405 417 391 419 461 472 535 622 606 508 461 390 432
"""


def auto(X, y, weight=None):
    return LinearRegressor(formula="auto").fit(X, y, weight)


def columns(rng, rows):
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return X.assign(g=rng.choice(list("pqr"), rows, p=[0.5, 0.3, 0.2]))


def covered(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level).T
    return pd.Series((low <= np.asarray(y)) & (np.asarray(y) <= high))


def assert_even(model, X, y, levels=()):
    """Each fifth of the predictions, and each level, has from 85% to 95% covered."""
    inside = covered(model, X, y)
    fifths = pd.qcut(pd.Series(model.predict(X)).rank(method="first"), 5, labels=False)
    for groups in (fifths, *(X[name].to_numpy() for name in levels)):
        shares = inside.groupby(groups).agg(["mean", "size"]).query("size >= 300")["mean"]
        assert shares.between(0.85, 0.95).all(), shares


def test_cheap_and_dear_districts_of_california_are_covered_alike(data_dir):
    table = pd.read_csv(data_dir / "tables/california.csv.gz")
    y = table.pop("median_house_value")
    X, new, y, actual = train_test_split(table, y, random_state=0)
    assert_even(auto(X, y), new, actual, table.select_dtypes(exclude="number").columns)


def test_no_house_in_ames_has_a_negative_bound(data_dir):
    table = pd.read_csv(data_dir / "tables/ames.csv.gz")
    y = table.pop("price")
    *_, (train, held) = KFold(5, shuffle=True, random_state=0).split(table)
    model = auto(table.iloc[train], y[train])
    assert model.predict_interval(table.iloc[held], 0.999).min() >= 0
    assert covered(model, table.iloc[held], y[held]).mean() == pytest.approx(0.9, abs=0.05)


def test_a_bound_is_negative_only_if_a_target_was(rng):
    X = pd.DataFrame({"a": rng.uniform(0, 1, 500)})
    y = np.abs(X.a + rng.normal(0, 0.3, 500))
    model = LinearRegressor(formula="s(a)")
    assert model.fit(X, y).predict_interval(X - 1, 0.99).min() == 0
    assert model.fit(X, y - 0.1).predict_interval(X - 1, 0.99).min() < -0.1


@pytest.mark.parametrize("formula", ["auto", "s(a) + b + g"])
@pytest.mark.parametrize("noise", ["normal", "heavy", "skewed"])
def test_the_noise_may_follow_any_column_and_have_any_shape(rng, formula, noise):
    X = columns(rng, 20_000)
    draws = {"normal": rng.normal, "skewed": rng.exponential}.get(noise)
    errors = draws(size=len(X)) - (noise == "skewed") if draws else rng.standard_t(3, len(X))
    y = 5 * np.sin(X.a) + np.exp(X.a / 3 + X.b / 2) * np.where(X.g == "r", 3, 1) * errors / 2
    model = LinearRegressor(formula=formula).fit(X[:5000], y[:5000])
    new, actual = X[5000:].assign(is_loud=X.b > 0.5), y[5000:]
    assert_even(model, new, actual, ["g", "is_loud"])
    for level, margin in [(0.2, 0.03), (0.5, 0.03), (0.8, 0.02), (0.99, 0.006), (0.999, 0.002)]:
        assert covered(model, new, actual, level).mean() == pytest.approx(level, abs=margin)


@pytest.mark.parametrize("formula", ["auto", "poisson(y) ~ s(a) + shrunk(g)"])
def test_an_amount_with_zeros_is_covered_in_any_units(rng, formula):
    X = columns(rng, 12_000)
    y = (rng.random(len(X)) > np.where(X.g == "p", 0.5, 0.01)) * rng.gamma(3, np.exp(X.a))
    for unit in (1e-4, 1, 1e4):
        model = LinearRegressor(formula=formula).fit(X[:4000], unit * y[:4000])
        assert_even(model, X[4000:], unit * y[4000:], ["g"])
        assert model.predict_interval(X).min() == 0


def test_counts_get_whole_numbers_that_allow_for_the_exposure(rng):
    X = columns(rng, 9000).assign(years=rng.uniform(0.2, 2, 9000))
    y = rng.poisson(X.years * np.exp(3 + np.sin(X.a)))
    model = LinearRegressor(formula="s(a)", family="poisson", exposure="years")
    model.fit(X[:3000], y[:3000])
    assert not (model.predict_interval(X) % 1).any()
    assert_even(model, X[3000:].assign(is_short=X.years < 0.6), y[3000:], ["is_short"])


@pytest.mark.parametrize("effect", [0, 1])
def test_rows_that_share_a_prediction_are_covered(rng, effect):
    X = columns(rng, 6000)[["g"]]
    y = effect * (X.g == "p") + rng.exponential(size=len(X))
    assert_even(auto(X[:2000], y[:2000]), X[2000:], y[2000:], ["g"])


@pytest.mark.parametrize("step", [1, 0.1])
def test_a_bound_does_not_stop_just_short_of_a_common_rating(rng, step):
    X = columns(rng, 3000)[["g"]]
    y = step * (rng.integers(1, 4, len(X)) + 2 * (X.g == "p"))
    assert covered(auto(X[:1000], y[:1000]), X[1000:], y[1000:]).all()


def test_intervals_are_nested(rng):
    X = columns(rng, 300)
    model = auto(X, np.maximum(X.a + rng.standard_t(3, 300), 0))
    levels = [1e-6, 0.1, 0.5, 0.9, 0.99, 1 - 1e-9]
    ends = np.array([model.predict_interval(X, level) for level in levels])
    assert (ends[..., 0] <= ends[..., 1]).all()
    assert (np.diff(ends[..., 1][2:], axis=0) >= 0).all()
    assert (np.diff(ends[..., 0], axis=0) <= 0).all()


@pytest.mark.parametrize("are_precisions", [False, True])
def test_an_interval_is_for_a_row_of_average_weight(rng, are_precisions):
    X, weight = columns(rng, 4000), rng.uniform(0.1, 1.9, 4000)
    y = np.sin(X.a) + rng.normal(size=4000) / np.sqrt(weight if are_precisions else 1)
    model = LinearRegressor(formula="s(a)").fit(X, y, 50 * weight)
    assert np.ptp(model.predict_interval(X), axis=1).mean() == pytest.approx(3.29, rel=0.08)


def test_the_few_rows_that_have_weight_are_the_sample(rng):
    X = pd.DataFrame({"a": rng.normal(size=200_000)})
    y = np.sin(X.a) + np.exp(X.a / 2) * rng.normal(size=len(X))
    weight = np.arange(len(X)) % 400 == 7
    model = LinearRegressor(formula="s(a)")
    expected = model.fit(X[weight], y[weight]).predict_interval(X[:50])
    assert_allclose(model.fit(X, y, weight).predict_interval(X[:50]), expected, atol=1e-4)


@pytest.mark.parametrize("most", [300, 16_384])
def test_workers_learn_the_intervals_of_one_process(rng, monkeypatch, most):
    monkeypatch.setattr("tfregress.inference.calibration._MOST_SAMPLED", most)
    X, weight = rng.normal(size=(900, 2)), 1.0 * (rng.random(900) < 0.8)
    y = np.sin(X[:, 0]) + np.exp(X[:, 1] / 2) * rng.normal(size=900)
    model = LinearRegressor(formula="s(x1) + x2").fit(X, y, weight)
    rows = replace(Block.of(X, y), weight=weight)
    for fitted in fits_on_workers(model, rows):
        ends = prediction_interval(fitted.estimates, fitted.predictor, rows, 0.9)
        assert_allclose(ends, model.predict_interval(X), atol=1e-5)


def test_the_interval_of_a_forecast_widens_and_covers():
    y = np.array(PASSENGERS.split(), float)
    X = pd.DataFrame({"month": pd.date_range("1949", periods=len(y), freq="MS")})
    model = auto(X[:120], y[:120])
    assert covered(model, X[120:], y[120:]).mean() >= 0.8
    widths = np.ptp(model.predict_interval(X[108:]), axis=1) / model.predict(X[108:])
    assert (np.diff(widths.reshape(3, 12), axis=0) > 0).all()
    assert widths.max() < 1


def test_random_walks_are_covered_as_they_wander():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=330)})
    shares = []
    for rng in map(np.random.default_rng, range(20)):
        y = rng.normal(size=330).cumsum()
        shares.append(covered(auto(X[:300], y[:300]), X[300:], y[300:]).mean())
    assert 0.8 < np.mean(shares) < 0.99


@pytest.mark.parametrize("bend", [0, 1])
def test_it_widens_on_both_sides_of_a_curve_and_stays_finite(rng, bend):
    X = pd.DataFrame({"a": rng.uniform(-3, 3, 1000)})
    model = LinearRegressor(formula="s(a)").fit(X, bend * np.sin(X.a) + rng.normal(0, 0.3, 1000))
    for side in (-1, 1):
        far = pd.DataFrame({"a": side * np.array([3, 4, 6, 12, 50, 1e200])})
        widths = np.ptp(model.predict_interval(far), axis=1)
        assert (np.diff(widths) > 0).all()
        assert np.isfinite(widths).all()


def test_a_search_among_more_columns_than_rows_has_honest_intervals():
    shares = []
    for rng in map(np.random.default_rng, range(4)):
        X = pd.DataFrame(rng.normal(size=(1100, 200))).add_prefix("x")
        y = 2 * X.x0 - X.x1 + rng.normal(size=len(X))
        shares.append(covered(auto(X[:100], y[:100]), X[100:], y[100:]).mean())
    assert min(shares) > 0.8
    assert np.mean(shares) == pytest.approx(0.9, abs=0.05)


def test_a_plain_fit_keeps_the_textbooks_interval(rng):
    X = columns(rng, 500)[["a", "b"]]
    y = np.exp(X.a + rng.normal(size=500))
    peer = sm.OLS(y, sm.add_constant(X)).fit().get_prediction().conf_int(obs=True, alpha=0.1)
    assert_allclose(LinearRegressor(formula="a + b").fit(X, y).predict_interval(X), peer)


def test_a_pickle_has_the_same_intervals_and_no_rows(rng):
    X = columns(rng, 10_000)
    model = auto(X, np.sin(X.a) + np.exp(X.b / 2) * rng.normal(size=len(X)))
    pickled = pickle.dumps(model)
    assert sum(cell.tobytes() in pickled for cell in X.b.to_numpy()[:1000]) < 20
    assert_allclose(pickle.loads(pickled).predict_interval(X), model.predict_interval(X), 1e-12)


@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
def test_terms_that_a_search_chose_have_no_p_values(rng, kind):
    X = pd.DataFrame(rng.normal(size=(100, 50))).add_prefix("x")
    y = rng.normal(size=100)
    model = kind(formula="auto", cov_type="classic").fit(X, y if kind is LinearRegressor else y > 0)
    with pytest.warns(TFRegressWarning, match="a search chose the terms"):
        assert list(model.summary()) == ["coef"]
    with pytest.raises(SettingError, match="a search chose the terms"):
        model.test_terms()


def test_the_printed_formula_has_p_values_and_the_same_predictions(rng):
    X = columns(rng, 500)
    y = 3 * X.a + rng.normal(size=500)
    chosen = auto(X, y)
    written = LinearRegressor(formula=chosen.formula_).fit(X, y)
    assert written.test_terms()["p_value"].min() < 1e-9
    assert "p_value" in written.summary()
    assert_allclose(written.predict(X), chosen.predict(X), atol=1e-9)
