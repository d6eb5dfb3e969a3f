"""`monotonic_cst` keeps its promise on any row, or is refused by name."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.monotone_tables import GRADES, assert_monotone, target, turning
from tfregress import GradientDescent, LinearClassifier, LinearRegressor
from tfregress.errors import DataError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

FAMILIES = ["gaussian", "poisson", "gamma", "negative-binomial", "huber", "quantile:0.3"]
FORMULAS = [
    None,
    "auto",
    "s(a) + s(c) + s(b, k=5) + grade + town",
    "log(a) + sqrt(a) + missing(a) + clip(b, -1, 1) + shrunk(grade) + s(c, by=town)",
    "bands(a, 0.5, 2, 4, 4.0001, 6, 8, 20) + s(a) + b + C(grade, reference='good') + c * town",
]
WAYS = st.sampled_from([1, -1])


@settings(max_examples=50)
@given(
    family=st.sampled_from([*FAMILIES, "binomial"]),
    formula=st.sampled_from(FORMULAS),
    penalty=st.sampled_from([{}, {"alpha": 0.02}, {"alpha": 0.01, "l1_ratio": 1}]),
    directions=st.fixed_dictionaries({"a": WAYS, "b": WAYS, "grade": WAYS}),
    seed=st.integers(0, 1000),
)
def test_no_row_moves_the_wrong_way(family, formula, penalty, directions, seed):
    rng = np.random.default_rng(seed)
    X, eta = turning(rng, 200)
    y = target(rng, eta, family)
    weight = X.grade != rng.choice(["low", "top", "fair", "none"])
    asked = {"formula": formula, "monotonic_cst": directions, **penalty}
    if family == "binomial":
        positive = seed % 2
        model = LinearClassifier(positive=bool(positive), **asked).fit(X, y, weight)
        assert_monotone(lambda rows: model.predict_proba(rows)[:, positive], directions, rng)
    else:
        model = LinearRegressor(family=family, **asked).fit(X, y, weight)
        assert_monotone(model.predict, directions, rng)
    assert model.converged_


def test_the_free_fit_of_that_table_breaks_the_promise(rng):
    X, eta = turning(rng)
    model = LinearRegressor(formula=FORMULAS[2]).fit(X, target(rng, eta, "gaussian"))
    for name in ("a", "b", "grade"):
        with pytest.raises(AssertionError):
            assert_monotone(model.predict, {name: 1}, rng)


def test_a_curve_does_not_share_the_falling_end_of_a_like_column(rng):
    X, _ = turning(rng, 1000)
    y = np.minimum(X.a, 5) - X.c**2 + rng.normal(0, 0.05, 1000)
    X["c"] += rng.normal(0, 0.1, 1000)
    model = LinearRegressor(formula="s(a) + s(c)", monotonic_cst={"a": 1}).fit(X, y)
    assert_monotone(model.predict, {"a": 1}, rng)


@pytest.mark.parametrize("formula", ["log(y) ~ s(a) + b + grade", "auto"])
def test_intervals_cover_new_rows(rng, formula):
    X, eta = turning(rng, 3000)
    y = target(rng, eta, "gamma")
    directions = {"a": 1, "b": -1, "grade": 1}
    model = LinearRegressor(formula=formula, monotonic_cst=directions).fit(X[:1000], y[:1000])
    low, high = model.predict_interval(X[1000:]).T
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) == pytest.approx(0.9, abs=0.03)
    assert_monotone(model.predict, directions, rng)


def test_auto_gives_a_monotone_column_only_terms_that_keep_the_promise(rng):
    X, _ = turning(rng, 1500)
    X["spiked"] = np.where(rng.random(1500) < 0.2, 0.5, rng.random(1500))
    X["flag"] = rng.integers(0, 2, 1500)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 60, 1500), "D")
    y = X.a * X.b + 4 * X.b * (X.town == "v") + X.a + X.spiked + 30 * (X.spiked == 0.5) + X.flag
    y += X.day.dt.day_of_week + rng.normal(size=1500)
    free = LinearRegressor(formula="auto").fit(X, y).formula_
    for term in ("equals(spiked", "season(day", "shrunk(flag)", "s(a, b"):
        assert term in free
    directions = {"a": 1, "spiked": 1, "flag": 1, "day": 1}
    held = LinearRegressor(formula="auto", monotonic_cst=directions).fit(X, y)
    for term in held.run_.predictor.basis.terms:
        if term.is_smooth and directions.keys() & set(term.columns):
            assert term.kind == "spline"
            assert len(term.columns) == 1
    assert "equals" not in held.formula_
    assert "s(b, by=town" in held.formula_


def test_auto_drops_a_column_that_could_only_go_the_wrong_way(rng):
    X, _ = turning(rng, 500)
    y = X.a - 2 * X.b + rng.normal(size=500)
    model = LinearRegressor(formula="auto", monotonic_cst={"b": 1}).fit(X, y)
    assert "b" not in model.run_.predictor.basis.columns
    again = clone(model).set_params(formula=model.formula_).fit(X, y)
    assert_allclose(again.predict(X), model.predict(X))


def test_a_list_a_dict_and_positions_say_the_same(rng):
    X, eta = turning(rng)
    X = X[["a", "b", "c"]]
    named = LinearRegressor(monotonic_cst={"b": 1, "c": 0}).fit(X, eta)
    assert named.coef_[1] == 0
    for rows, asked in [
        (X, [0, 1, 0]),
        (X, pd.Series({"b": 1, "a": 0})),
        (X.to_numpy(), np.array([0.0, 1.0, 0.0])),
        (X.to_numpy(), {1: 1}),
        (X.to_numpy(), {"x2": 1}),
    ]:
        model = LinearRegressor(monotonic_cst=asked).fit(rows, eta)
        for copy in (model, clone(model).fit(rows, eta), pickle.loads(pickle.dumps(model))):
            assert_allclose(copy.coef_, named.coef_)
    nothing = LinearRegressor(monotonic_cst=[0, 0, 0]).fit(X, eta)
    assert_array_equal(nothing.coef_, LinearRegressor().fit(X, eta).coef_)


def test_the_declared_order_of_the_target_sets_the_class(rng):
    X, eta = turning(rng)
    labels = np.where(target(rng, eta, "binomial"), "bad", "good")
    y = pd.Series(pd.Categorical(labels, ["good", "bad"]))
    model = LinearClassifier(monotonic_cst={"b": -1}).fit(X, y)
    assert model.summary().coef["b"] < 0 < model.coef_[0, 1]


def test_levels_that_are_numbers_are_in_order_and_a_missing_one_is_free():
    X = pd.DataFrame({"k": [10, -2, 0.5, 3, np.nan] * 4})
    y = np.array([5, 1, 4, 2, -7] * 4)
    model = LinearRegressor(formula="C(k)", monotonic_cst={"k": 1}).fit(X, y)
    assert_allclose(model.predict(X[:5]), [5, 1, 3, 3, -7])


def test_a_declared_level_without_rows_takes_its_place_in_the_order():
    X = pd.DataFrame({"grade": pd.Categorical(["fair", "high"] * 5, GRADES, ordered=True)})
    model = LinearRegressor(monotonic_cst=[1]).fit(X, [1.0, 3.0] * 5)
    assert_allclose(model.predict(pd.DataFrame({"grade": GRADES})), [1, 1, 2, 3, 3])
    assert_allclose(model.coef_, [0, 0, 1, 2, 2])


def test_a_boolean_can_stand_in_for_the_intercept():
    X = pd.DataFrame({"flag": [False, True] * 5})
    model = LinearRegressor(formula="flag - 1", monotonic_cst=[1]).fit(X, [3.0, 1.0] * 5)
    assert_allclose(model.predict(X), 2)


@pytest.mark.parametrize(
    ("column", "term"),
    [
        ("a", "a:b"),
        ("a", "a:town"),
        ("a", "poly(a, 2)"),
        ("a", "s(a, b)"),
        ("a", "s(a, by=town)"),
        ("a", "equals(a, 2)"),
        ("a", "shrunk(a)"),
        ("a", "bands(a, 5):town"),
        ("grade", "s(a, by=grade)"),
        ("grade", "lump(grade, 60)"),
    ],
)
def test_a_term_that_cannot_keep_the_promise_is_refused(rng, column, term):
    X, eta = turning(rng)
    model = LinearRegressor(formula=f"c + {term}", family="poisson", monotonic_cst={column: 1})
    with pytest.raises(SettingError) as refused:
        model.fit(X, target(rng, eta, "poisson"))
    assert f"{column!r} is to be monotone, and the term {term} cannot" in str(refused.value)


@pytest.mark.parametrize(
    ("asked", "more", "message"),
    [
        ({"age": 1}, {}, "no column 'age' for monotonic_cst"),
        ([1, 0], {}, "2 entries, but X has 5 columns"),
        ({"a": 2}, {}, "must give 1, -1 or 0"),
        ("a", {}, "must give 1, -1 or 0"),
        (["a"], {}, "must give 1, -1 or 0"),
        ({"town": 1}, {}, "'town' is to be monotone, but its levels have no order.*ordered=True"),
        ({"a": 1}, {"degree": 2}, r"the term poly\(a, b, c, 2\) cannot"),
        ({"a": 1}, {"offset": "a"}, "'a' is the offset"),
        ({"a": 1}, {"solver": GradientDescent()}, "Gradient descent cannot"),
    ],
)
def test_what_cannot_be_kept_is_refused(rng, asked, more, message):
    with pytest.raises((SettingError, DataError), match=message):
        LinearRegressor(monotonic_cst=asked, **more).fit(*turning(rng))


def test_an_unordered_categorical_and_a_softmax_are_refused(rng):
    X, eta = turning(rng)
    with pytest.raises(DataError, match="its levels have no order"):
        LinearRegressor(monotonic_cst={"grade": 1}).fit(
            X.assign(grade=X.grade.cat.as_unordered()), eta
        )
    with pytest.raises(SettingError, match="'a' can be monotone for a number or for two classes"):
        LinearClassifier(monotonic_cst={"a": 1}).fit(X.drop(columns="town"), X.town)
