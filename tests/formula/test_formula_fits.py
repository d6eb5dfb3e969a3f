"""Fits with a formula, against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import d2_pinball_score

from tfregress import GradientDescent, LinearClassifier, LinearRegressor
from tfregress.errors import DataError, SettingError

pytestmark = pytest.mark.filterwarnings("error::tfregress.TFRegressWarning")


def peers(formula):
    for ours, theirs in [
        ("a:poly(a, 3)", "(I(a**2) + I(a**3) + I(a**4))"),
        ("log(", "np.log("),
        ("sqrt(", "np.sqrt("),
        ("poly(a, 3)", "(a + I(a**2) + I(a**3))"),
        ("poly(b, 1)", "b"),
        ("poly(year, 3)", "(I(year - 2000) + I((year - 2000)**2) + I((year - 2000)**3))"),
        ('reference="r"', 'Treatment("r")'),
        ("reference=6", "Treatment(6)"),
    ]:
        formula = formula.replace(ours, theirs)
    return formula


@pytest.mark.parametrize(
    "formula",
    [
        *("a + g", "g", "a * b", "a:b", "a * g", "a:g", "g + a:g", "g * h", "g:h", "g + g:h"),
        *("g:h + g:C(k)", "a * g * h", "a:g:h + a", "a:g + a:h", "g * h * C(k)", "year * g"),
        *("0 + g:h", "0 + a * g", "a + g * h - 1", "0 + a:g + h:C(k)", "(a + b) * (g + h) - b:h"),
        *("log(a) + sqrt(b)", "log(a) * g + a:log(a)", "poly(a, 3) + poly(b, 1) + a"),
        *("poly(a, 3) * g", "poly(a, 3):g + a", "poly(a, 3) * sqrt(b)", "poly(year, 3) * h"),
        "a + a:poly(a, 3):g",
        'C(g, reference="r") * C(k, reference=6)',
    ],
)
def test_least_squares_equals_statsmodels_on_new_rows(table, formula):
    old, new = table[:500], table[500:]
    model = LinearRegressor(formula=f"price ~ {formula}").fit(old)
    peer = smf.ols(f"price ~ {peers(formula)}", old).fit()
    assert_allclose(model.predict(new), peer.predict(new), rtol=1e-8)
    assert model.statistics_["df_residual"] == peer.df_resid


@pytest.mark.parametrize("seed", range(10))
def test_any_set_of_interactions_spans_what_patsys_does(table, seed):
    rng, factors = np.random.default_rng(seed), ["a", "log(b)", "g", "h", "C(k)"]
    terms = [":".join(rng.permutation(factors)[: rng.integers(1, 4)]) for _ in range(5)]
    formula = f"price ~ {seed % 2} + {' + '.join(terms)}"
    expected = smf.ols(peers(formula), table).fit().fittedvalues
    assert_allclose(LinearRegressor(formula=formula).fit(table).predict(table), expected, 1e-8)


def test_coefficients_errors_and_tests_equal_statsmodels(table):
    formula = 'price ~ log(a) * C(g, reference="r") + C(g, reference="r") * h'
    model, peer = LinearRegressor(formula=formula).fit(table), smf.ols(peers(formula), table).fit()
    g = 'C(g, Treatment("r"))'
    names = {
        "intercept": "Intercept",
        "g=p": f"{g}[T.p]",
        "log(a)": "np.log(a)",
        "log(a):g=q": f"np.log(a):{g}[T.q]",
        "g=p:h=v": f"{g}[T.p]:h[T.v]",
    }
    summary, theirs = model.summary().loc[list(names)], list(names.values())
    assert_allclose(summary["coef"], peer.params[theirs], rtol=1e-9)
    assert_allclose(summary["std_err"], peer.bse[theirs], rtol=1e-9)
    tests = peer.wald_test_terms(scalar=True).table
    found = model.test_terms().loc[["log(a):g", "g:h"], "p_value"]
    assert_allclose(found, tests["pvalue"][[f"np.log(a):{g}", f"{g}:h"]].astype(float), 1e-7)
    assert model.formula_ == formula


FORMULA = "log(a) * g + g * h + a:b"
LOG = sm.families.links.Log()


@pytest.mark.parametrize(
    ("family", "theirs"),
    [
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(LOG)),
        ("tweedie:1.5", sm.families.Tweedie(LOG, 1.5)),
    ],
)
def test_other_families_equal_statsmodels(table, family, theirs):
    model = LinearRegressor(family=family, formula=FORMULA).fit(table, table.price)
    peer = smf.glm(f"price ~ {peers(FORMULA)}", table, family=theirs)
    assert_allclose(model.predict(table), peer.fit(tol=1e-14, tol_criterion="params").mu, 1e-8)


@pytest.mark.parametrize("family", ["huber", "quantile:0.7", "negative-binomial"])
def test_the_remaining_families_equal_a_fit_of_patsys_columns(table, family):
    columns = smf.ols(f"price ~ {peers(FORMULA)}", table).exog[:, 1:]
    y = np.round(5 * table.price) if family == "negative-binomial" else table.price
    model = LinearRegressor(family=family, formula=FORMULA).fit(table, y)
    peer = LinearRegressor(family=family).fit(columns, y)
    assert model.statistics_["deviance"] == pytest.approx(peer.statistics_["deviance"], rel=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_equal_statsmodels(table, classes):
    table["label"] = pd.qcut(table.price, classes, labels=False)
    model = LinearClassifier(alpha=0, formula=f"label ~ {FORMULA}").fit(table)
    peer = smf.mnlogit(f"label ~ {peers(FORMULA)}", table).fit(disp=0)
    assert_allclose(model.predict_proba(table), peer.predict(table), atol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_ridge_keeps_every_cell_and_shrinks_them_alike(table, standardize):
    logs, cells = np.log(table.b), pd.get_dummies(table.g + table.h)
    units = (logs.std(ddof=0), np.sqrt(np.mean(table.a**2))) if standardize else (1, 1)
    slopes = pd.get_dummies(table.g).mul(table.a / units[1], axis=0)
    columns = np.column_stack([logs / units[0], slopes, cells])
    model = LinearRegressor(alpha=0.1, standardize=standardize, formula="log(b) + a:g + g:h")
    expected = Ridge(0.1 * len(table)).fit(columns, table.price).predict(columns)
    assert_allclose(model.fit(table, table.price).predict(table), expected, 1e-9)


@pytest.mark.parametrize(
    "formula", ["year * g", "year * log(b)", "poly(year, 2) * sqrt(b) * g", "h:g + year * g * h"]
)
def test_a_penalty_ignores_origins_and_the_coefficients_are_the_raw_columns(table, formula):
    labels = table.price + (table.year - 2007) / 10 * (table.g == "q") > 1.7
    model = LinearClassifier(formula=formula).fit(table, labels)
    moved = table.assign(year=(table.year - 2000) * 12, b=table.b * 100)
    twin = LinearClassifier(formula=formula).fit(moved, labels)
    assert_allclose(model.decision_function(table), twin.decision_function(moved), atol=1e-6)

    raw = pd.get_dummies(table, prefix_sep="=")
    raw = raw.assign(**{"log(b)": np.log(raw.b), "sqrt(b)": raw.b**0.5, "year^2": raw.year**2})
    columns = [raw[name.split(":")].astype(float).prod(axis=1) for name in model.terms_]
    by_hand = model.intercept_ + model.coef_[0] @ columns
    assert_allclose(by_hand, model.decision_function(table), atol=1e-7)


def test_descent_reaches_the_exact_fit(table):
    settings = {"alpha": 0.1, "formula": "log(price) ~ log(a) * g + g:h"}
    stepped = LinearRegressor(solver=GradientDescent(0.3, None, 600), **settings).fit(table)
    exact = LinearRegressor(**settings).fit(table)
    assert_allclose(stepped.predict(table), exact.predict(table), 1e-5)


@pytest.mark.parametrize("formula", ["g * h", "log(a) * g"])
def test_cross_validation_equals_the_fit_at_its_alpha(table, formula):
    chosen = LinearRegressor(alpha="cv", l1_ratio=0.5, formula=formula).fit(table, table.price)
    fixed = LinearRegressor(alpha=chosen.alpha_, l1_ratio=0.5, formula=formula)
    assert_allclose(chosen.predict(table), fixed.fit(table, table.price).predict(table), 1e-6)


def test_a_log_target_is_smeared_and_its_interval_is_not(table):
    weights = np.resize([1, 2, 3], len(table))
    model = LinearRegressor(formula="log(price) ~ a * g", weight_kind="counts")
    model.fit(table, sample_weight=weights)
    peer = smf.ols("np.log(price) ~ a * g", table.loc[table.index.repeat(weights)]).fit()
    smeared = np.exp(peer.predict(table)) * np.exp(peer.resid).mean()
    assert_allclose(model.predict(table), smeared, 1e-10)
    ends = peer.get_prediction(table).conf_int(obs=True, alpha=0.1)
    assert_allclose(model.predict_interval(table), np.exp(ends), 1e-8)


def test_a_quantile_of_a_log_target_is_not_smeared(table):
    logged = LinearRegressor(family="quantile:0.9", formula="log(y) ~ a").fit(table, table.price)
    assert np.mean(table.price <= logged.predict(table)) == pytest.approx(0.9, abs=0.004)
    expected = d2_pinball_score(np.log(table.price), np.log(logged.predict(table)), alpha=0.9)
    assert logged.score(table, table.price) == pytest.approx(expected)


def test_an_unseen_level_gets_the_average_of_the_others_predictions(table):
    model = LinearRegressor(formula="price ~ a * g * h").fit(table)
    shares = table.g.value_counts(normalize=True)
    expected = sum(share * model.predict(table.assign(g=g)) for g, share in shares.items())
    with pytest.warns(UserWarning, match="levels that training did not"):
        assert_allclose(model.predict(table.assign(g="new")), expected, 1e-10)


def test_only_the_formulas_columns_are_read(table):
    wide = table.assign(junk=pd.Timedelta(1), y=table.a**2, firm=np.arange(len(table)) % 30)
    model = LinearRegressor(formula="log(y) ~ . - junk - price - year", cluster="firm")
    assert list(model.fit(wide, table.price).terms_[:4]) == ["a", "b", "k", "y"]
    assert_allclose(model.predict(wide[["y", "k", "h", "g", "b", "a"]]), model.predict(wide))
    named = LinearRegressor(formula="price ~ a + C(firm)", cluster="firm").fit(wide)
    assert_allclose(named.predict(wide), smf.ols("price ~ a + C(firm)", wide).fit().fittedvalues)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_columns_of_a_matrix_have_numbers(table, form):
    X = form(table[["a", "year", "b"]].to_numpy())
    model = LinearRegressor(formula="log(x1) * x3").fit(X, table.price)
    assert_allclose(model.predict(X), smf.ols("price ~ np.log(a) * b", table).fit().fittedvalues)
    with pytest.raises(SettingError, match="must be a DataFrame"):
        model.set_params(offset=1).fit(X, table.price)


@pytest.mark.parametrize(
    ("formula", "column", "value"),
    [("log(a)", "a", 0), ("sqrt(a):g", "a", -1), ("log(price) ~ a", "price", 0)],
)
def test_a_value_out_of_range_is_refused_with_its_row(table, formula, column, value):
    wrong = table.set_axis(table.index + 100)
    wrong.loc[107, column] = value
    model, message = LinearRegressor(formula=formula), f"Row 107: .*'{column}' is {value}, but"
    with pytest.raises(DataError, match=message):
        model.fit(wrong, wrong.price)
    if column != "price":
        with pytest.raises(DataError, match=message):
            model.fit(table, table.price).predict(wrong)


def test_an_interaction_that_is_too_large_is_refused(rng):
    frame = pd.DataFrame({name: rng.integers(0, 300, 3000) for name in "abc"})
    with pytest.raises(DataError, match="the limit is 10,000,000"):
        LinearRegressor(formula="C(a):C(b):C(c)").fit(frame, rng.normal(size=3000))
