"""R's `/` and `^`, against statsmodels, and the hints for R's other habits."""

import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tfregress import LinearRegressor, TFRegressError


@pytest.mark.parametrize(
    "terms", ["g / h", "g / a", "(g + h) / a", "g / h / a", "(a + b + g)^2", "(a + g + h)^3 - a:h"]
)
def test_predictions_equal_statsmodels(table, terms):
    peer = smf.ols(f"price ~ {terms.replace('^', '**')}", table).fit()
    model = LinearRegressor(formula=f"price ~ {terms}").fit(table)
    assert_allclose(model.predict(table), peer.fittedvalues, 1e-8)


def test_a_dot_squared_is_all_pairs(table):
    table = table[["a", "b", "g", "price"]]
    peer = smf.ols("price ~ (a + b + g)**2", table).fit()
    for terms in (".^2", "(.)^2"):
        model = LinearRegressor(formula=f"price ~ {terms}").fit(table)
        assert_allclose(model.predict(table), peer.fittedvalues, 1e-8)


@pytest.mark.parametrize(
    ("terms", "hint"),
    [
        ("(a)^2", r"poly\(a, 2\)"),
        ("(a + b)^99", "from 1 to 10"),
        ("a + (1 | g)", r"shrunk\(c\)"),
        ("log(a + 1)", "takes a column"),
        ("s(log(a))", "takes a column"),
    ],
)
def test_errors_say_what_to_write(table, terms, hint):
    with pytest.raises(TFRegressError, match=hint):
        LinearRegressor(formula=f"price ~ {terms}").fit(table)


def test_a_target_that_only_inherits_a_terms_name(table):
    model = LinearRegressor(formula="a + b").fit(table, 2 * table.a)
    assert_allclose(model.coef_, [2, 0], atol=1e-12)
