"""A column of true and false is a factor in a formula, as it is in R and in patsy."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tensorflow as tf
from numpy.testing import assert_allclose

from tfregress import LinearRegressor, load


@pytest.fixture
def table(table):
    return table.assign(flag=table.h == "v", big=table.k > 4)


@pytest.mark.parametrize(
    "terms",
    [
        *("a:flag", "flag:a", "a * flag", "a + a:flag", "flag / a", "flag - 1", "flag + big - 1"),
        *("g:flag", "flag + g:flag", "flag + g - 1", "a:g:flag", "flag:big", "a + a:flag:big"),
        *("a:flag + a:flag:big", "a:flag + a:g", "a:flag + a:big", "flag * big * a"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_fit_and_its_rank_equal_statsmodels(table, terms):
    peer = smf.ols(f"price ~ {terms}", table).fit()
    model = LinearRegressor(formula=f"price ~ {terms}").fit(table)
    assert_allclose(model.predict(table), peer.fittedvalues, 1e-8)
    assert model.summary()["std_err"].count() == np.linalg.matrix_rank(peer.model.exog)


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "bool[pyarrow]"])
def test_a_slope_for_false_and_one_for_true(table, dtype):
    peer = smf.ols("price ~ a:flag", table).fit()
    model = LinearRegressor(formula="price ~ a:flag").fit(table.astype({"flag": dtype}))
    assert model.terms_.tolist() == ["a:flag=False", "a:flag=True"]
    assert_allclose(model.summary()[["coef", "std_err"]].T, [peer.params, peer.bse])


def test_numbers_that_are_0_or_1_have_one_slope(table):
    table = table.astype({"flag": int})
    peer = smf.ols("price ~ a:flag", table).fit()
    assert_allclose(LinearRegressor(formula="price ~ a:flag").fit(table).coef_, peer.params[1:])


def test_the_coefficients_of_a_ridge_give_its_predictions(table):
    model = LinearRegressor(formula="price ~ b + a:flag + a:b", alpha=0.1).fit(table)
    a, b, flag = table.a, table.b, table.flag
    columns = np.column_stack([b, a * ~flag, a * flag, a * b])
    assert_allclose(columns @ model.coef_ + model.intercept_, model.predict(table))


def test_a_file_gets_two_slopes_and_its_export_still_takes_numbers(command, table):
    expected = smf.ols("price ~ a:flag", table).fit().fittedvalues
    table.to_csv("rows.csv", index=False)
    command("fit", "rows.csv", "--formula", "price ~ a:flag", "--holdout", 0, "--out", "model")
    answers = pd.read_csv(io.StringIO(command("predict", "model", "rows.csv").out))
    numbers = table[["a", "flag"]].astype(float)
    served = tf.saved_model.load("model/1").signatures["serving_default"](**numbers)
    for predicted in (answers["prediction"], served["prediction"], load("model").predict(numbers)):
        assert_allclose(predicted, expected)
