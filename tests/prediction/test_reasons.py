"""`explain(by="column")`: each column's part in a row's linear predictor."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import SettingError


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "Floor area": rng.uniform(1, 5, 600),
            "town": rng.choice(["Ayr", "Bath", "Cork"], 600, p=[0.2, 0.5, 0.3]),
            "age": rng.normal(50, 10, 600),
            "lift": rng.random(600) < 0.3,
            "kind": rng.choice(["flat", "house"], 600),
        }
    )
    area = X["Floor area"]
    y = area * (1 + (X.town == "Ayr") + X.lift) + np.sin(X.age / 8) * area + rng.normal(size=600)
    return X.rename(columns={"Floor area": "area"}), y.to_numpy()


def test_a_slope_and_a_level_are_measured_from_the_average_row(rows):
    X, y = rows
    X = X[["area", "town", "age"]].rename(columns={"area": "Floor area"})
    weight = np.arange(600) % 3 + 1.0
    parts = LinearRegressor().fit(X, y, weight).explain(X, by="column")
    design = pd.get_dummies(X, dtype=float)
    centred = design - np.average(design, 0, weight)
    root = np.sqrt(weight)
    effects = centred * np.linalg.lstsq(centred * root[:, None], y * root)[0]
    assert list(parts) == ["intercept", "Floor area", "town", "age"]
    assert_allclose(parts["intercept"], np.average(y, weights=weight))
    assert_allclose(parts[["Floor area", "age"]], effects[["Floor area", "age"]], atol=1e-9)
    assert_allclose(parts["town"], effects.filter(like="town").sum(axis=1), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"formula": "area * town * age", "alpha": 0.01},
        {"formula": "area * town * kind + log(area) + poly(age, 2) + age:area"},
        {"formula": "lift * area + shrunk(town, kind) + s(area, age)"},
        {"formula": "s(age, by=town) + area:kind"},
        {"formula": "bands(age, 45, 55) * clip(area, 2, 4) + lump(town, 150) * kind"},
        {"formula": "s(area) + s(age) + town", "monotonic_cst": {"area": 1}},
    ],
)
def test_parts_add_up_to_the_prediction_and_average_zero(rows, settings):
    X, y = rows
    model = LinearRegressor(**settings).fit(X, y)
    parts = model.explain(X, by="column")
    assert set(parts) <= {"intercept", *X}
    assert_allclose(parts.mean().drop("intercept"), 0, atol=2e-3)
    new = X.head(50).assign(area=X.area * 1.5, age=X.age.where(X.age > 45) + 15)
    new.loc[:5, "town"] = "Derry"
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(model.explain(new, by="column").sum(axis=1), model.predict(new), atol=1e-9)


@pytest.mark.parametrize("settings", [{"degree": 2}, {"formula": "poly(area, 2) + area * age"}])
def test_a_product_of_two_numbers_is_shared_equally(rows, settings):
    X = rows[0][["area", "age"]]
    a, b = (X - X.mean()).to_numpy().T
    parts = LinearRegressor(**settings).fit(X, 2 * a + a**2 + 3 * a * b).explain(X, by="column")
    together = 3 * (a * b - np.mean(a * b))
    assert_allclose(parts["area"], 2 * a + a**2 - np.mean(a**2) + together / 2, atol=1e-8)
    assert_allclose(parts["age"], together / 2, atol=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "area * town + town * kind + lift * age",
        "age * kind * town + log(area) * age",
        "poly(age, 2) * area * town",
        "bands(area, 2, 4) * age",
    ],
)
def test_the_shares_depend_on_no_reference_level_or_origin(rows, formula):
    X, y = rows
    other = X.assign(town=X.town.replace("Ayr", "Zennor"), lift=~X.lift, age=X.age - 50)
    first, second = (
        LinearRegressor(formula=formula).fit(one, y).explain(one, by="column") for one in (X, other)
    )
    assert_allclose(first, second, atol=1e-7)
    assert_allclose(first.mean().drop("intercept"), 0, atol=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "s(area, by=town)",
        "s(area, by=town) + town",
        "s(area) + shrunk(town) + s(area, by=town)",
        "s(area, by=lift)",
        "shrunk(town, lift)",
    ],
)
def test_a_smooth_pair_with_levels_gets_the_shapley_values(rows, formula):
    X, y = rows
    model = LinearRegressor(formula=formula).fit(X, y)
    parts = model.explain(X.head(5), by="column")
    first, second = parts.columns[1:]
    for row in range(5):
        with_first, with_second = (
            model.predict(X.assign(**{name: X[name][row]})).mean() for name in (first, second)
        )
        # The Shapley values of two columns differ by what each does alone.
        difference = parts[first][row] - parts[second][row]
        assert_allclose(difference, with_first - with_second, atol=1e-8)


def test_a_surface_that_goes_on_gives_each_column_its_own_rise(rows):
    X, _ = rows
    model = LinearRegressor(formula="s(area, age)").fit(X, X.area + X.age / 10)
    new = pd.DataFrame({"area": [3, 5.5, 3], "age": [50, 50, X.age.max() + 5]})
    change = model.explain(new, by="column").diff()
    assert change.loc[1, "area"] > 2 and abs(change.loc[1, "age"]) < 0.01
    assert_allclose(change.loc[2, "area"], -change.loc[1, "area"], atol=0.01)


@pytest.mark.parametrize(("positive", "column"), [("bad", 0), ("good", 1)])
def test_parts_are_towards_the_positive_class(rows, positive, column):
    X, y = rows
    model = LinearClassifier(positive=positive).fit(X, np.where(y > 5, "good", "bad"))
    chance = model.predict_proba(X)[:, column]
    assert_allclose(model.explain(X, by="column").sum(axis=1), np.log(chance / (1 - chance)))


def test_a_softmax_has_parts_for_each_class(rows):
    X, y = rows
    model = LinearClassifier(formula="area * town").fit(X, np.digitize(y, [3, 6]))
    parts = model.explain(X, by="column")
    assert list(parts[2]) == ["intercept", "area", "town"]
    assert_allclose(parts.T.groupby("class").sum().T, model.decision_function(X), atol=1e-9)


def test_an_exposure_and_an_offset_have_their_columns_names(rows):
    X, y = rows
    X = X[["town"]].assign(years=X.area, known=X.age / 100, intercept=X.lift)
    model = LinearRegressor(family="poisson", exposure="years", offset="known")
    parts = model.fit(X, np.abs(y).round()).explain(X, by="column")
    assert list(parts) == ["intercept'", "town", "intercept", "years", "known"]
    assert_allclose(parts[["years", "known"]], np.column_stack([np.log(X.years), X.known]))
    assert_allclose(np.exp(parts.sum(axis=1)), model.predict(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_slopes_without_an_intercept_are_still_from_the_average_row(rows, form):
    X = rows[0][["area", "age"]].to_numpy()
    model = LinearRegressor(fit_intercept=False).fit(form(X), rows[1])
    parts = model.explain(form(X), by="column")
    assert_allclose(parts[["x1", "x2"]], (X - X.mean(axis=0)) * model.coef_, atol=1e-9)
    assert_allclose(parts.sum(axis=1), X @ model.coef_)


def test_a_log_target_keeps_its_smearing_and_an_unknown_split_is_refused(rows):
    X, y = rows
    model = LinearRegressor(formula="log(y) ~ area * town").fit(X, np.exp(y / 9))
    parts = model.explain(X, by="column")
    assert parts.columns[-1] == "smearing"
    assert_allclose(np.exp(parts.sum(axis=1)), model.predict(X))
    assert model.explain(X.head(0), by="column").shape == (0, 4)
    with pytest.raises(SettingError, match="'term' or 'column'"):
        model.explain(X, by="town")


def test_a_level_of_weight_zero_is_average_in_an_interaction(rows):
    X, y = rows
    model = LinearRegressor(formula="age * town").fit(X, y, X.town != "Cork")
    assert_allclose(model.explain(X, by="column").sum(axis=1), model.predict(X))


def test_predict_writes_the_reasons_beside_kept_columns(rows, command, no_saved_model):
    X, y = rows
    model = LinearRegressor(formula="area * town").fit(X, y)
    model.export("model")
    X.to_csv("rows.csv", index=False)
    command("predict", "model", "rows.csv", "--reasons", "--keep", "town", "--out", "out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["town", "prediction", "intercept", "area", "town'"]
    assert_allclose(written.iloc[:, 2:], model.explain(X, by="column"), atol=1e-12)
    both = command("predict", "model", "rows.csv", "--reasons", "--explain", fails=True)
    assert "or --reasons" in both.err
