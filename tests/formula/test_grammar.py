"""What a formula's text means, and how a wrong one is refused."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from patsy import ModelDesc
from statsmodels.formula.api import ols

from tfregress import LinearClassifier, LinearRegressor, TFRegressError
from tfregress.errors import DataError, SettingError
from tfregress.formula.formula import Formula
from tfregress.formula.grammar import Factor, parse
from tfregress.reports.terminal import printable
from tfregress.terms.term import Term

EXPRESSIONS = st.recursive(
    st.sampled_from("abcde"),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*:"), inner)
        | inner.map("({})".format)
    ),
    max_leaves=8,
)


@given(st.lists(EXPRESSIONS, min_size=8, max_size=8))
def test_the_algebra_equals_patsys(texts):
    for text in texts:
        theirs = ModelDesc.from_formula(text).rhs_termlist
        expected = {frozenset(f.code for f in term.factors) for term in theirs if term.factors}
        assert {frozenset(map(str, term)) for term in parse(text).terms} == expected


@given(st.text(min_size=1))
def test_any_name_can_be_written(name):
    assert parse(f"y ~ log({Factor.bare(name)})").terms[0][0].columns == [name]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a + b + -1", "a + b - 1"),
        ("a + b + -a", "b"),
        ("a + 0 - -1", "a"),
        ("(a + b + c)**2 + -1", "(a + b + c)**2 - 1"),
    ],
)
def test_runs_of_signs_and_double_stars(text, meaning):
    theirs, ours = ModelDesc.from_formula(meaning).rhs_termlist, parse(text)
    expected = {frozenset(f.code for f in term.factors) for term in theirs}
    assert {frozenset(map(str, term)) for term in ours.terms} == expected - {frozenset()}
    assert ours.intercept == (frozenset() in expected)


@given(st.lists(st.sampled_from([*"a` \\\t\r\n\x1b\xad\u200d\U000e0001", "u200d", "x5c", "x41"])))
def test_any_name_can_be_read_back_from_a_terminal(pieces):
    name = "".join(["x", *pieces])
    assert parse(printable(Factor.bare(name))).mentioned[0].columns == [name]


def test_a_backslash_that_escapes_nothing_invisible_is_itself():
    assert Formula(r"`net\total` + `C:\x64`").named == [r"net\total", r"C:\x64"]


def test_a_printed_formula_with_zero_width_joiners_can_be_pasted_back(command, table):
    a, g, price = "क्\u200dष", "unit\u200c cost", "price\xadtag"
    table.rename(columns={"a": a, "g": g, "price": price}).to_csv("rows.csv", index=False)
    formula = f"{price} ~ {a} * `{g}`"
    report = command("fit", "rows.csv", "--formula", formula, "--holdout", 0).out
    printed = re.search("Formula: +(.*)", report)[1]
    model = LinearRegressor(formula=printed).fit(pd.read_csv("rows.csv"))
    assert_allclose(
        model.predict(pd.read_csv("rows.csv")), ols("price ~ a * g", table).fit().predict()
    )


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([":".join(f"poly({v}, 50)" for v in "abcd")], "6,250,000 powers and products"),
        ([f"poly(a{i}, 50):poly(b, 50)" for i in range(9)], "22,500 powers and products"),
        ([f"s(a{i}, b{i})" for i in range(5000)], "5,000 smooth terms of two columns"),
        ([f"shrunk(a{i}, b)" for i in range(5000)], "5,000 smooth terms of two columns"),
        ([f"s(a{i}, b, k=50)" for i in range(30)], "75,000 knots"),
        ([f"s(a{i})" for i in range(5000)], "100,000 knots"),
    ],
)
def test_a_huge_formula_is_refused_before_any_row_is_read(terms, message):
    with pytest.raises(SettingError, match=message):
        LinearRegressor(formula=" + ".join(terms)).fit(None)


def test_a_dot_counts_towards_the_size(rng):
    X = pd.DataFrame(rng.normal(size=(5, 9))).add_prefix("x")
    with pytest.raises(SettingError, match="22,500 powers and products"):
        LinearRegressor(formula="poly(x0, 50):poly(x1, 50):.").fit(X, np.arange(5))


@given(st.lists(st.text("ab ~+-*:().,`\"'=01C", max_size=9), min_size=40, max_size=40))
def test_any_text_is_a_formula_or_a_clear_error(texts):
    for text in texts:
        try:
            assert Formula(text).text == text
        except SettingError as error:
            assert "formula" in str(error)


def test_names_need_no_backticks_for_dots_digits_or_other_scripts():
    names = ["Sepal.Length", "2nd", "class", "面积", "कीमत"]
    assert Formula(" + ".join(names)).named == names


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + yaer", "names 'yaer', but there is no such column. Did you mean 'year'?"),
        (". - YEAR", "Did you mean 'year'?"),
        ("te(a)", "unknown function, 'te'. The functions are bands, C, clip, equals, log, lump,"),
        ("s(g)", "s(g) needs numbers, but 'g' is a category."),
        ('season(a, "year")', "needs dates"),
        ("__import__('os')", "unknown function, '__import__'"),
        ("log(a + 1)", "needs ')' after 'log(a', but it has '+'"),
        ("a^2", "For powers, write poly(a, 2)."),
        ("a**2", "For powers, write poly(a, 2)."),
        ("(a + b - 1):g", "outside any brackets"),
        ("unit cost", "backticks"),
        ("a +", "needs a column after 'a+', but it ends."),
        ("poly(a)", "is written poly(a, 3)"),
        ("poly(a, 2.5)", "whole number from 1 to 50"),
        ("log(g)", "log(g) needs numbers, but 'g' is a category."),
        ('C(g, reference="Q")', "no level 'Q' to be its reference. Did you mean 'q'?"),
        ('C(g, reference="q") + a:C(g, reference="r")', "two reference levels"),
        ("C(k) + k:a", "both as a number and in C()"),
        ("sqrt(y) ~ a", "y or log(y), or poisson(y) for counts, not sqrt(y)"),
        ("b ~ a", "predicts 'b', but the target is 'price'"),
        ("a + price", "'price' is the target"),
        ("y ~ 1", "no term"),
        ("(" * 5000 + "a", "more than 50 deep"),
        ("*".join(f"(a{i} + b{i})" for i in range(40)), "more than 2,000 interactions"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_formula_is_refused_with_its_cause(table, formula, message):
    with pytest.raises(TFRegressError, match=re.escape(message)):
        LinearRegressor(formula=formula).fit(table, table.price)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegressor(degree=2, formula="a"), "does not go with a degree"),
        (LinearRegressor(family="gamma", formula="log(y) ~ a"), "has a log link"),
        (LinearRegressor(offset="a", formula="a + b"), "'a' is the offset"),
        (LinearClassifier(formula="log(y) ~ a"), "cannot take its log"),
    ],
)
def test_settings_that_do_not_go_with_a_formula(table, model, message):
    with pytest.raises(SettingError, match=message):
        model.fit(table, table.price)


def test_a_new_kind_of_term_brings_its_own_function(table, monkeypatch):
    monkeypatch.setattr(Term, "kinds", dict(Term.kinds))

    @dataclass(frozen=True, kw_only=True, eq=False)
    class Gap(Term):
        usages, size, label = ("gap(a, to=b)",), 1, "gap"

        def names(self, schema):
            return ["gap"]

        def values(self, numbers, codes):
            return np.abs(np.diff(numbers))

    model = LinearRegressor(formula="gap(a, to=b)").fit(table, 3 * abs(table.a - table.b))
    assert_allclose(model.coef_, [3])
    with pytest.raises(SettingError, match="cannot be in an interaction"):
        LinearRegressor(formula="gap(a, to=b):g").fit(table, table.price)
    with pytest.raises(DataError, match="needs numbers, but 'g' is a category"):
        LinearRegressor(formula="gap(a, to=g)").fit(table, table.price)
    with pytest.raises(TypeError, match="already has a term of the kind 'spline'"):
        type("Spline", (Term,), {"__module__": "mine"})


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:.17E}"]))
def test_a_number_is_read_as_python_writes_it(number, spelling):
    ((factor,),) = parse(f"y ~ bands(x, {spelling.format(number)})").terms
    assert factor.arguments == ("x", number)
    assert parse(str(factor)).terms == [(factor,)]


def test_edges_with_exponents_make_the_bands_of_pandas(rng):
    rows = pd.DataFrame({"x": 10 ** rng.uniform(-8, 6, 100), "y": rng.normal(size=100)})
    model = LinearRegressor(formula="y ~ bands(x, 1e-05, 2.5e3)").fit(rows)
    bands = pd.cut(rows.x, [0, 1e-05, 2500, np.inf], right=False)
    assert_allclose(model.predict(rows), rows.y.groupby(bands).transform("mean"))


def test_a_name_may_start_like_a_number_with_an_exponent():
    terms = parse("y ~ 1e5x + 2e + `1e5` + 3e-2e").terms
    assert [term[0].columns for term in terms] == [["1e5x"], ["1e5"], ["3e"]]


def test_a_number_that_overflows_is_refused():
    with pytest.raises(SettingError, match="1e999 is too large"):
        parse("y ~ clip(x, 0, 1e999)")
