import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.problems import correlated, houses, objective, target_for
from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning

pytestmark = pytest.mark.slow


def assert_same_table(table, peer):
    assert_allclose(table["coef"], peer.params, rtol=1e-6)
    assert_allclose(table["std_err"], peer.bse, rtol=1e-6)
    assert_allclose(table["statistic"], peer.tvalues, rtol=1e-6)
    assert_allclose(table["p_value"], peer.pvalues, rtol=1e-5, atol=1e-12)
    assert_allclose(table[["ci_low", "ci_high"]], peer.conf_int(), rtol=1e-5)


@pytest.mark.parametrize("name", ["longley", "stackloss", "ccard", "scotland", "randhie"])
def test_linear_statistics_equal_statsmodels(name):
    data = getattr(sm.datasets, name).load_pandas()
    peer = sm.OLS(data.endog, sm.add_constant(data.exog)).fit(method="qr")
    assert_same_table(LinearRegressor().fit(data.exog, data.endog).summary(), peer)


@pytest.mark.parametrize("name", ["spector", "fair"])
def test_logistic_statistics_equal_statsmodels(name):
    data = getattr(sm.datasets, name).load_pandas()
    peer = sm.Logit(data.endog > 0, sm.add_constant(data.exog)).fit(disp=0, tol=1e-13)
    assert_same_table(LinearClassifier(alpha=0).fit(data.exog, data.endog > 0).summary(), peer)


def test_softmax_statistics_equal_statsmodels():
    data = sm.datasets.anes96.load_pandas()
    peer = sm.MNLogit(data.endog, sm.add_constant(data.exog)).fit(disp=0, tol=1e-13)
    table = LinearClassifier(alpha=0).fit(data.exog, data.endog).summary()
    assert (table.loc[0.0, "coef"] == 0).all()
    assert_allclose(table["coef"].to_numpy().reshape(7, -1)[1:], peer.params.T, rtol=1e-6)
    assert_allclose(table["std_err"].to_numpy().reshape(7, -1)[1:], peer.bse.T, rtol=1e-6)


def test_categories_powers_and_weights_equal_statsmodels(rng):
    frame, price = houses(rng)
    weight = rng.integers(1, 4, len(frame))
    model = LinearRegressor(degree=2, weight_kind="counts")
    model.fit(frame[["area", "rooms", "town"]], price, weight)
    repeated = frame.assign(price=price).loc[frame.index.repeat(weight)]
    formula = "price ~ town + area + rooms + I(area**2) + I(area*rooms) + I(rooms**2)"
    peer = smf.ols(formula, repeated).fit(method="qr")
    terms = ["town=Leeds", "town=York", "area", "rooms", "area^2", "area rooms", "rooms^2"]
    assert_same_table(model.summary().loc[["intercept", *terms]], peer)


def test_a_penalised_summary_says_why_it_has_no_errors(rng):
    model = LinearRegressor(alpha=1).fit(*houses(rng))
    with pytest.warns(TFRegressWarning, match="penalty biases"):
        assert list(model.summary().columns) == ["coef"]


@pytest.mark.parametrize("shape", [(200, 12), (40, 90), (60, 700)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("intercept", [True, False])
def test_penalised_regression_is_no_worse_than_scikit_learn(rng, shape, l1_ratio, intercept):
    X = correlated(rng, *shape)
    y = target_for(rng, X)
    settings = {"alpha": 0.05, "l1_ratio": l1_ratio, "fit_intercept": intercept}
    model = LinearRegressor(standardize=False, **settings).fit(X, y)
    if l1_ratio:
        peer = linear_model.ElasticNet(tol=1e-12, max_iter=500_000, **settings).fit(X, y)
        assert ((model.coef_ == 0) == (peer.coef_ == 0)).all()
    else:
        peer = linear_model.Ridge(0.05 * len(y), fit_intercept=intercept, solver="svd").fit(X, y)
    ours, theirs = (objective(X, y, m.coef_, m.intercept_, 0.05, l1_ratio) for m in (model, peer))
    assert model.converged_
    assert ours <= theirs * (1 + 1e-9)


@pytest.mark.parametrize("classes", [2, 3, 12])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_penalised_classification_is_no_worse_than_scikit_learn(rng, classes, l1_ratio):
    X = correlated(rng, 400, 8, mixed=not l1_ratio)
    y = target_for(rng, X, classes)
    model = LinearClassifier(alpha=0.01, l1_ratio=l1_ratio, standardize=False).fit(X, y)
    solver = "saga" if l1_ratio else "newton-cholesky"
    peer = linear_model.LogisticRegression(
        C=1 / 4, l1_ratio=l1_ratio, solver=solver, tol=1e-10, max_iter=20_000, random_state=0
    )
    if l1_ratio and getattr(peer, "penalty", None) == "l2":  # The default before 1.8.
        peer.set_params(penalty="elasticnet")
    peer.fit(X, y)
    ours, theirs = (
        objective(X, y, m.coef_, m.intercept_, 0.01, l1_ratio, classify=True) for m in (model, peer)
    )
    assert model.coef_.shape == peer.coef_.shape
    assert ours <= theirs * (1 + 1e-11)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("classify", [False, True])
def test_elastic_net_is_no_worse_than_glum(rng, classify):
    X = correlated(rng, 500, 30)
    y = target_for(rng, X, 2 * classify)
    kind, family = (LinearClassifier, "binomial") if classify else (LinearRegressor, "normal")
    model = kind(alpha=0.02, l1_ratio=0.7, standardize=False).fit(X, y)
    peer = GeneralizedLinearRegressor(family=family, alpha=0.02, l1_ratio=0.7, gradient_tol=1e-9)
    peer.fit(X, y)
    ours, theirs = (
        objective(X, y, m.coef_, m.intercept_, 0.02, 0.7, classify) for m in (model, peer)
    )
    assert ours <= theirs * (1 + 1e-11)


@pytest.mark.parametrize("standardize", [True, False])
def test_polynomial_ridge_equals_a_pipeline(rng, standardize):
    X = rng.normal(2, 1, (80, 3))
    y = target_for(rng, X)
    steps = [PolynomialFeatures(3, include_bias=False), linear_model.Ridge(8, solver="svd")]
    peer = make_pipeline(*[StandardScaler()] * standardize, *steps).fit(X, y)
    model = LinearRegressor(degree=3, alpha=0.1, standardize=standardize).fit(X, y)
    assert_allclose(model.predict(X), peer.predict(X), rtol=1e-9)
    assert_allclose(steps[0].fit_transform(X) @ model.coef_ + model.intercept_, peer.predict(X))


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 2: 0.5}])
def test_the_default_classifier_is_scikit_learns_on_scaled_columns(rng, class_weight):
    X = correlated(rng, 300, 4)
    y = target_for(rng, X, 3)
    weight = np.ones(3) if class_weight is None else np.array([3, 1, 0.5])
    weight = (100 / np.bincount(y) if class_weight == "balanced" else weight)[y]
    scaled = StandardScaler().fit(X, sample_weight=weight).transform(X)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    model = LinearClassifier(class_weight=class_weight).fit(X, y)
    assert model.alpha_ == pytest.approx(1 / weight.sum())
    assert_allclose(model.predict_proba(X), peer.fit(scaled, y, weight).predict_proba(scaled), 1e-7)


@pytest.mark.parametrize("case", ["plain", "rare columns", "rare class", "sorted", "softmax"])
def test_a_sampled_hessian_still_ends_at_the_optimum_of_all_rows(rng, case):
    X = correlated(rng, 200_000, 12)
    y = target_for(rng, X, 4 if case == "softmax" else 2)
    if case == "rare columns":
        X[:, :6] = rng.random((len(X), 6)) < 1e-4
    if case == "rare class":
        y = y * (rng.random(len(y)) < 0.002)
    if case == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    model = LinearClassifier(standardize=False).fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("classes", "l1_ratio"), [(0, 0), (0, 1), (2, 0), (2, 1), (3, 0)])
def test_wide_sparse_data_reaches_the_optimum(rng, classes, l1_ratio):
    X = sparse.random_array((8000, 6000), density=0.003, rng=rng, format="csr")
    signal = X @ rng.normal(size=(6000, 3)) + rng.gumbel(size=(8000, 3))
    y = signal[:, :classes].argmax(axis=1) if classes else signal[:, 0]
    kind, alpha = LinearClassifier if classes else LinearRegressor, 3e-5
    model = kind(alpha=alpha, l1_ratio=l1_ratio, standardize=False).fit(X, y)
    fitted = model.predict_proba(X) - np.eye(classes)[y] if classes else model.predict(X) - y
    gradient = (X.T @ (fitted[:, 1] if classes == 2 else fitted)).T / len(y)
    coef = model.coef_.reshape(gradient.shape)
    slope = gradient + alpha * (np.sign(coef) if l1_ratio else coef)
    violation = np.where(coef == 0, np.abs(gradient) - alpha * l1_ratio, np.abs(slope))
    assert model.converged_
    assert violation.max() < alpha * (1e-2 if classes == 3 else 1e-3)
    assert not l1_ratio or 100 < np.count_nonzero(coef == 0) < 4000


def test_sparse_and_dense_input_give_one_model(rng):
    X = sparse.random_array((300, 10), density=0.3, rng=rng, format="csc")
    y = target_for(rng, X.toarray())
    tables = [LinearRegressor().fit(given, y).summary() for given in (X, X.toarray())]
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)


@pytest.mark.parametrize("gap", [0.0, np.nan])
def test_an_array_of_mostly_zeros_equals_scikit_learn(rng, gap):
    X = rng.poisson(0.04, (1500, 500)).astype(float)
    y, X[1, 0] = X @ rng.normal(size=500) + rng.logistic(size=1500) > 0, gap
    with warnings.catch_warnings(action="ignore", category=TFRegressWarning):
        model = LinearClassifier(alpha=0.01).fit(X, y)
    X[1, 0] = np.nanmean(X[:, 0]) if gap else gap
    logistic = linear_model.LogisticRegression(C=1 / 15, solver="newton-cholesky", tol=1e-12)
    peer = make_pipeline(StandardScaler(), logistic).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)


def test_ten_thousand_levels_equal_one_hot_columns(rng):
    codes, x = rng.integers(0, 10_000, 60_000), rng.normal(size=60_000)
    y = rng.normal(size=10_000)[codes] + x + rng.logistic(size=60_000) > 0
    frame = pd.DataFrame({"x": x, "shop": pd.Categorical(codes)})
    model = LinearClassifier(standardize=False).fit(frame, y)
    one_hot = sparse.hstack([x[:, None], sparse.eye_array(10_000, format="csr")[codes]], "csr")
    with warnings.catch_warnings(action="ignore"):
        peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-11).fit(one_hot, y)
    assert_allclose(model.predict_proba(frame), peer.predict_proba(one_hot), atol=1e-5)
