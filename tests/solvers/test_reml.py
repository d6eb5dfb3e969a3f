"""Fits and their strengths against dense algebra, a direct search and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special

from tests.smooth_tables import design, rows, target
from tfregress import GradientDescent, LinearClassifier, LinearRegressor

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

FORMULA = "b + s(a, k=8) + shrunk(k)"


def implied_ridge(model, matrix, slopes):
    """Find the strengths under which the fit is stationary, and check that there are such."""
    coef, penalties = model.run_.predictor.coef[:, 0], model.run_.predictor.basis.penalties
    pulls = penalties.toarray().T * coef[:, None]
    sizes = np.linalg.norm(pulls, axis=0)
    strengths, misfit = optimize.nnls(pulls / sizes, -matrix.T @ slopes)
    assert misfit < 1e-4
    return strengths / sizes @ penalties


def test_least_squares_is_at_the_optimum_of_the_restricted_likelihood(rng):
    frame, eta = rows(rng, 400)
    model = LinearRegressor(formula=FORMULA).fit(frame, y := rng.normal(eta, 0.5))
    matrix, penalties = design(model, frame), model.run_.predictor.basis.penalties.toarray()

    def deviance(ridge):
        hessian = matrix.T @ matrix + np.diag(ridge)
        squares = y @ y - y @ matrix @ np.linalg.solve(hessian, matrix.T @ y)
        return 398 * np.log(squares) + np.linalg.slogdet(hessian)[1] - np.log(ridge[2:]).sum()

    best = optimize.minimize(lambda logs: deviance(np.exp(logs) @ penalties), np.zeros(3))
    ridge = implied_ridge(model, matrix, model.predict(frame) - y)
    assert deviance(ridge) < best.fun + 0.5

    inverse = np.linalg.inv(matrix.T @ matrix + np.diag(ridge))
    assert_allclose(model.predict(frame), matrix @ inverse @ matrix.T @ y, atol=1e-6)
    used = np.trace(inverse @ matrix.T @ matrix)
    assert model.statistics_["df_residual"] == pytest.approx(400 - used, abs=1e-3)
    assert sum(model.run_.estimates.edf.values()) == pytest.approx(used - 2, abs=1e-3)


@pytest.mark.parametrize("errors", ["classic", "HC0", "HC3", "cluster"])
def test_covariances_equal_dense_algebra(rng, errors):
    frame, eta = rows(rng, 400)
    frame["firm"], y = rng.integers(0, 40, 400), rng.normal(eta, 0.5)
    asked = {"cluster": "firm"} if errors == "cluster" else {"cov_type": errors}
    model = LinearRegressor(formula=f"{FORMULA} + h", **asked).fit(frame, y)
    free = np.isfinite(model.run_.estimates.std_err[:, 0])
    matrix, residuals = design(model, frame), model.predict(frame) - y
    ridge, matrix = implied_ridge(model, matrix, residuals)[free], matrix[:, free]
    inverse = np.linalg.inv(matrix.T @ matrix + np.diag(ridge))
    leverage = np.einsum("ij,jk,ik->i", matrix, inverse, matrix)
    variance = residuals @ residuals / (left := 400 - leverage.sum())
    scores = matrix * (residuals / (1 - leverage * (errors == "HC3")))[:, None]
    if errors == "cluster":
        scores = pd.DataFrame(scores).groupby(frame.firm).sum().to_numpy()
        scores = scores * np.sqrt(40 / 39 * 399 / left)
    meat = variance * matrix.T @ matrix if errors == "classic" else scores.T @ scores
    expected = inverse @ (meat + variance * np.diag(ridge)) @ inverse
    root = model.run_.estimates.covariance.root
    assert_allclose(root @ root.T, expected, atol=1e-4 * expected.max())


def test_a_logistic_fit_is_stationary(rng):
    frame, eta = rows(rng, 1500)
    model = LinearClassifier(alpha=0, formula=FORMULA).fit(frame, y := target(rng, eta, "binary"))
    matrix, chances = design(model, frame), model.predict_proba(frame)[:, 1]
    coef, gradient = model.run_.predictor.coef[:, 0], matrix.T @ (chances - y)
    assert_allclose(gradient[:2], 0, atol=1e-4)
    levels = model.run_.predictor.basis.parts["shrunk(k)"]
    assert_allclose(ridge := -gradient[levels] / coef[levels], ridge[0], rtol=1e-3)


def test_shrunk_levels_equal_a_mixed_model(rng):
    frame = pd.DataFrame(
        {"x": rng.normal(size=300), "g": rng.choice(30, 300, p=rng.dirichlet([3] * 30))}
    )
    frame["y"] = frame.x + rng.normal(size=30)[frame.g] + rng.normal(size=300)
    peer = smf.mixedlm("y ~ x", frame, groups="g").fit()
    model = LinearRegressor(formula="y ~ x + shrunk(g)").fit(frame)
    assert_allclose(model.predict(frame), peer.fittedvalues, atol=0.03)
    assert model.summary().loc["x", "std_err"] == pytest.approx(peer.bse["x"], rel=0.01)

    new = pd.DataFrame({"x": [0.0], "g": [99]})
    variance = peer.scale + peer.cov_re.iloc[0, 0] + peer.bse["Intercept"] ** 2
    assert model.predict(new) == pytest.approx(peer.params["Intercept"], abs=0.01)
    assert np.ptp(model.predict_interval(new)) == pytest.approx(3.3 * variance**0.5, rel=0.03)


def test_weak_levels_survive_a_poor_first_round(rng):
    frame = pd.DataFrame({"a": rng.uniform(-3, 3, 15_000), "k": rng.integers(0, 5000, 15_000)})
    effects = rng.normal(0, 0.6, 5000)[frame.k]
    y = rng.random(15_000) < special.expit(1.5 * np.sin(2 * frame.a.to_numpy()) + effects)
    model = LinearClassifier(formula="s(a) + shrunk(k)").fit(frame, y)
    assert model.run_.estimates.edf["shrunk(k)"] > 200
    assert np.corrcoef(model.explain(frame)["shrunk(k)"], effects)[0, 1] > 0.3


@pytest.mark.parametrize(("kind", "l1_ratio"), [("gaussian", 1), ("gaussian", 0), ("binary", 1)])
def test_cross_validation_shrinks_only_the_plain_terms(rng, kind, l1_ratio):
    frame = pd.DataFrame(rng.uniform(-2, 2, (400, 41))).add_prefix("x")
    eta = 2 * np.sin(2 * frame.x0.to_numpy()) + 0.5 * frame.x1.to_numpy()
    y, estimator = target(rng, eta, kind), LinearClassifier if kind == "binary" else LinearRegressor
    formula = ". - x0 + s(x0, k=8)"
    model = estimator(alpha="cv", l1_ratio=l1_ratio, folds=3, formula=formula).fit(frame, y)
    assert model.alpha_ == model.cv_results_["loss"].idxmin()
    again = estimator(alpha=model.alpha_, l1_ratio=l1_ratio, formula=formula).fit(frame, y)
    assert_allclose(model.coef_, again.coef_, atol=1e-6)
    free = estimator(alpha=0, formula=formula).fit(frame, y)
    errors = [np.std(one.explain(frame).sum(axis=1) - eta) for one in (model, free)]
    assert errors[0] < errors[1] * (0.8 if l1_ratio else 1)


def test_smooth_terms_alone_have_no_alpha(rng):
    frame, eta = rows(rng, 300)
    for alpha in (None, "cv", 5.0):
        model = LinearClassifier(alpha=alpha, formula="s(a)").fit(frame, eta > 0.3)
        assert model.alpha_ == 0
        assert model.test_terms().loc["s(a)", "p_value"] < 1e-6


@pytest.mark.parametrize(
    ("kind", "penalty"), [("gaussian", {"alpha": 0.02, "l1_ratio": 0.5}), ("softmax", {})]
)
def test_descent_reaches_the_exact_fit(rng, kind, penalty):
    frame, eta = rows(rng, 300)
    frame["noise"], y = rng.normal(size=300), target(rng, eta, kind)
    estimator = LinearClassifier if kind == "softmax" else LinearRegressor
    exact = estimator(formula=f"{FORMULA} + s(noise, k=5)", **penalty).fit(frame, y)
    solver = GradientDescent(0.4, epochs=1500, mode="graph")
    model = estimator(formula=exact.formula, solver=solver, **penalty).fit(frame, y)
    method = "predict_proba" if kind == "softmax" else "predict"
    assert_allclose(getattr(model, method)(frame), getattr(exact, method)(frame), atol=5e-3)
    assert model.run_.record.metrics == pytest.approx(exact.run_.record.metrics, rel=1e-5)
