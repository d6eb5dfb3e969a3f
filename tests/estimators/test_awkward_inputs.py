"""Small inputs of the kinds on which linear-model libraries have gone wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tests.problems import correlated, houses, target_for
from tfregress import LinearClassifier, LinearRegressor, TFRegressError, TFRegressWarning


def column(values):
    return np.asarray(values)[:, None]


@pytest.mark.parametrize(
    ("x", "slope", "intercept"),
    [
        (np.arange(500, 5000, 50), 120, 30000),
        (np.linspace(900, 901, 40), 1, 5000),
        (1.7e9 + np.arange(60), 0.5, -0.85e9),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_lines_far_from_the_origin(x, slope, intercept, form):
    model = LinearRegressor().fit(form(column(x)), slope * x + intercept)
    assert_allclose([*model.coef_, model.intercept_], [slope, intercept], rtol=1e-10)
    assert_allclose(model.predict(column(x)), slope * x + intercept, atol=1e-9)


def test_columns_sixteen_orders_of_magnitude_apart(rng):
    X = rng.normal(size=(50, 2)) * [1e9, 1e-7]
    assert_allclose(LinearRegressor().fit(X, X @ [2e-9, 3e7]).coef_, [2e-9, 3e7], rtol=1e-12)


def test_sixth_powers_of_integer_years():
    years = np.arange(2000, 2021)
    model = LinearRegressor(degree=6).fit(column(years), ((years - 2010) / 10) ** 6)
    assert_allclose(model.predict([[2025]]), 11.390625, rtol=1e-11)


@pytest.mark.parametrize("settings", [{}, {"degree": 2}, {"alpha": 0.1, "standardize": False}])
@pytest.mark.parametrize("value", [7, 0.1, 1e12])
def test_a_constant_column_gets_zero(settings, value):
    frame = pd.DataFrame({"x": np.arange(10), "fixed": value})
    with pytest.warns(TFRegressWarning, match="constant.*'fixed'"):
        model = LinearRegressor(**settings).fit(frame, 2 * frame["x"])
    assert model.coef_[1] == 0
    assert_allclose(model.predict(frame.assign(fixed=8)), model.predict(frame))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_dependent_column_is_named(rng, classes, origin):
    frame = pd.DataFrame(rng.normal(size=(90, 3)) + origin, columns=["a", "b", "c"])
    y = target_for(rng, frame.to_numpy(), classes)
    kind = LinearClassifier if classes else LinearRegressor
    without = kind(alpha=0).fit(frame, y)
    frame.insert(2, "total", frame["a"] + frame["b"])
    with pytest.warns(TFRegressWarning, match=r"dependent.*: 'total'\.$"):
        model = kind(alpha=0).fit(frame, y)
    assert_allclose(model.predict(frame), without.predict(frame), rtol=1e-9)
    assert_allclose(
        model.summary()["std_err"].dropna(), without.summary()["std_err"].dropna(), 1e-6
    )


def test_more_columns_than_rows_fit_exactly(rng):
    X, y = rng.normal(size=(8, 30)), rng.normal(size=8)
    with pytest.warns(TFRegressWarning) as caught:
        model = LinearRegressor().fit(X, y)
    assert any("more terms than rows" in str(warning.message) for warning in caught)
    assert_allclose(model.predict(X), y, atol=1e-10)


def separable_cases():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 3))
    noisy, flag = (X[:, 0] + rng.logistic(size=400) > 0).astype(int), np.arange(400) < 3
    yield column([-3, -2, -1, 1, 2, 3]), [0, 0, 0, 1, 1, 1]
    yield column([-2, -1, 0, 0, 1, 2]), [0, 0, 0, 1, 1, 1]
    yield column([1, 2, 3, 3, 3, 9]) * 1e5, [0, 0, 0, 1, 1, 1]
    yield np.column_stack([X, flag]), noisy | flag
    yield np.column_stack([X, X[:, 0] - X[:, 1] + flag]), noisy | flag
    yield pd.DataFrame({"x": X[:, 0], "level": np.where(flag, "a", "b")}), noisy | flag
    yield X, np.where(X[:, 1] > 1, 2, noisy)
    yield X, np.digitize(X[:, 1], [-1, 1])
    yield rng.normal(size=(10, 40)), np.arange(10) % 2


@pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")
@pytest.mark.parametrize(("X", "y"), list(separable_cases()))
def test_separable_classes_need_a_penalty(X, y):
    with pytest.raises(TFRegressError, match=r"separable.*penalty"):
        LinearClassifier(alpha=0).fit(X, y)
    model = LinearClassifier().fit(X, y)
    assert model.converged_
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("outlier", [50, 1e4, 1e6])
def test_an_outlier_on_the_right_side_is_not_separation(rng, outlier):
    x = rng.normal(size=100)
    y = x + rng.logistic(size=100) > 0
    model = LinearClassifier(alpha=0).fit(column([*x, outlier]), [*y, True])
    assert_allclose(model.coef_, LinearClassifier(alpha=0).fit(column(x), y).coef_, rtol=1e-6)


def test_classes_that_overlap_by_a_hair_are_not_separable():
    x = np.array([-3, -2, -1, 1e-3, -1e-3, 1, 2, 3])
    model = LinearClassifier(alpha=0).fit(column(x), [0, 0, 0, 0, 1, 1, 1, 1])
    assert abs(x @ (model.predict_proba(column(x))[:, 1] - (np.arange(8) > 3))) < 1e-12


def test_logistic_on_large_unscaled_numbers():
    model = LinearClassifier(alpha=0).fit(column([1e5] * 4 + [1.5e5] * 4), [1, 0, 0, 0, 1, 1, 1, 0])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [4.394449e-5, -5.493061], rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [range(1, 11), [-1, 1], ["low", "mid", "high"], [False, True], [0.5, 1.5]]
)
def test_the_same_labels_come_back(labels):
    y = np.repeat(list(labels), 6)
    X = np.repeat(np.eye(len(labels)), 6, axis=0)
    model = LinearClassifier().fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert model.predict(X).tolist() == y.tolist()


def test_columns_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 2)), columns=["a", "b"])
    model = LinearRegressor().fit(frame, 10 * frame["a"] + frame["b"])
    assert_allclose(model.predict(pd.DataFrame({"B": [1], "a": [2], "id": ["x99"]})), 21)
    with pytest.raises(TFRegressError, match="'b', which is missing"):
        model.predict(frame[["a"]])


def test_an_unseen_level_gets_the_average_effect():
    model = LinearRegressor().fit(pd.DataFrame({"colour": ["red"] * 3 + ["blue"]}), [1, 1, 1, 5])
    with pytest.warns(TFRegressWarning, match="teal"):
        assert_allclose(model.predict(pd.DataFrame({"colour": ["teal", "blue"]})), [2, 5])


def test_missing_numbers_get_the_mean_and_missing_text_a_level(rng):
    frame, price = houses(rng)
    frame.loc[:6, "area"], frame.loc[4:30, "town"] = np.nan, None
    with pytest.warns(TFRegressWarning, match="7 in 'area'"):
        model = LinearRegressor(alpha=0.1).fit(frame, price)
    filled = frame.fillna({"area": frame["area"].mean(), "town": "none"})
    assert_allclose(
        model.predict(frame), LinearRegressor(alpha=0.1).fit(filled, price).predict(filled)
    )
    assert model.terms_[-1] == "town=(missing)"


def test_the_first_category_of_a_categorical_type_is_the_reference(rng):
    frame, price = houses(rng)
    frame["town"] = pd.Categorical(frame["town"], ["York", "Hull", "Bath", "Leeds"])
    table = LinearRegressor().fit(frame, price).summary()
    assert table.loc["town=York", "coef"] == 0
    assert "town=Hull" not in table.index


X, Y = correlated(np.random.default_rng(0), 6, 2), np.array([0, 1, 0, 1, 1, 0])


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, (np.where(X[0] < X, np.inf, X), Y), "'x1' holds an infinity"),
        ({}, (X * 1e200, Y), "too large"),
        ({}, (X, np.where(Y, np.nan, 0)), "missing value"),
        ({}, (X, Y[:5]), "6 rows"),
        ({}, (X[:0], Y[:0]), "0 sample"),
        ({}, (pd.DataFrame({"a": []}), []), "no rows"),
        ({}, (X[:, 0], Y), "Reshape"),
        ({}, (X, Y, -Y), "Negative"),
        ({}, (X, Y, 0 * Y), "weight is zero"),
        ({}, (pd.DataFrame({"a": [1, 2, "about 12", 4, 5, 6]}), Y), "row 2 holds 'about 12'"),
        ({}, (pd.DataFrame(X, columns=["a", "a"]), Y), "more than once"),
        ({"degree": 9}, (np.tile(X, 10), Y), "limit is 20,000"),
        ({"degree": 0}, (X, Y), "degree"),
        ({"alpha": -1}, (X, Y), "alpha"),
        ({"alpha": 0, "l1_ratio": 1}, (X, Y), "'cv'"),
        ({"solver": "lbfgs"}, (X, Y), "solver"),
    ],
)
@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
def test_bad_input_names_its_cause(kind, settings, arguments, cause):
    with pytest.raises(TFRegressError, match=cause):
        kind(**settings).fit(*arguments)


def test_bad_labels_and_bad_rows_to_predict_name_their_cause():
    with pytest.raises(TFRegressError, match="only one class, 'a'"):
        LinearClassifier().fit(X, ["a"] * 6)
    with pytest.raises(TFRegressError, match="not fitted"):
        LinearRegressor().predict(X)
    with pytest.raises(TFRegressError, match="'x2' holds an infinity"):
        LinearRegressor().fit(X, Y).predict([[0, 0], [1, np.inf]])


def test_a_masked_number_is_missing():
    X = np.ma.masked_equal([[0], [2], [-999], [4]], -999)
    with pytest.warns(TFRegressWarning, match="1 in 'x1'"):
        assert_allclose(LinearRegressor().fit(X, [0, 2, 2, 4]).coef_, [1])


def test_iso_text_is_dates():
    frame = pd.DataFrame({"day": ["2024-01-01", "2024-01-03", "2024-01-11"]})
    assert_allclose(LinearRegressor().fit(frame, [0, 6, 30]).coef_, [3])


@pytest.mark.parametrize(
    ("unit", "kind"), [("M", str), ("M", object), *((unit, None) for unit in "DWMQY")]
)
def test_a_period_or_a_month_is_its_first_day(rng, unit, kind):
    periods = pd.DataFrame({"when": pd.period_range("2015-01-05", periods=40, freq=unit)})
    periods.loc[3, "when"] = pd.NaT
    dates = periods.assign(when=periods["when"].dt.start_time)
    frame = periods.astype(kind) if kind else periods
    y = rng.normal(size=30)
    formula = "when + season(when, 'year', k=4)"
    with pytest.warns(TFRegressWarning, match="Missing"):
        expected = LinearRegressor(formula=formula).fit(dates[:30], y).predict(dates)
        model = LinearRegressor(formula=formula).fit(frame[:30], y)
        assert_allclose(model.predict(frame), expected)
        assert_allclose(model.predict(dates), expected)


def test_dates_in_the_index_are_pointed_to():
    sales = pd.DataFrame({"units": [1, 2, 4]}, pd.date_range("2024", periods=3, name="day"))
    with pytest.raises(TFRegressError, match=r"'day', which is not a column.*reset_index"):
        LinearRegressor(formula="units ~ day").fit(sales)
    with pytest.raises(TFRegressError, match=r"no columns.*reset_index"):
        LinearRegressor(formula="auto").fit(sales.drop(columns="units"), sales["units"])
    model = LinearRegressor(formula="units ~ day").fit(sales.reset_index())
    assert_allclose(model.coef_, [1.5])


@pytest.mark.parametrize(
    ("kind", "X", "y", "cause"),
    [
        (LinearRegressor, column([1, 2]), pd.to_timedelta(["1D", None]), "timedelta"),
        (LinearClassifier, column([1, 2, 3]), ["a", np.nan, "b"], "missing value"),
        (LinearRegressor, pd.DataFrame({"d": ["1/2/2024", "3/2/2024"]}), [1, 2], "to_datetime"),
    ],
)
def test_values_that_numpy_would_garble_are_refused(kind, X, y, cause):
    with pytest.raises(TFRegressError, match=cause):
        kind().fit(X, y)


def test_one_column_cannot_stand_for_two(rng):
    frame = pd.DataFrame(rng.normal(size=(5, 2)), columns=["t", "T"])
    with pytest.raises(TFRegressError, match="'T', which is missing"):
        LinearRegressor().fit(frame, range(5)).predict(frame[["t"]])
