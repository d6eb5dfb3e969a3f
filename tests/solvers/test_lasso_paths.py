"""Lasso and elastic-net fits and paths, held to their optimality conditions and to scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import Ridge, enet_path
from sklearn.model_selection import KFold

from tests.processes import python
from tests.teams import coef_on_workers
from tfregress import LinearClassifier, LinearRegressor
from tfregress.solvers.lasso import coordinate
from tfregress.solvers.lasso.active_set import Quadratic


@pytest.fixture(params=["newton", "descent", "descent gives up"])
def method(request, monkeypatch):
    """Send even a small problem to one solver or the other."""
    monkeypatch.setattr(coordinate, "_LEAST_WORK", np.inf if request.param == "newton" else 0)
    if request.param == "descent gives up":
        monkeypatch.setattr(coordinate, "_MOST_SWEEPS", 6)


def wide(rng, layout="dense", rows=70, columns=600):
    """Return X, its matrix with indicators, and three linear predictors."""
    X = rng.normal(1, 1, (rows, columns)) + rng.normal(size=(rows, 1))
    if layout == "sparse":
        X *= rng.random(X.shape) < np.geomspace(1, 0.02, columns)
    eta = (X[:, :6] - X[:, :6].mean(axis=0)) @ rng.normal(0, 0.5, (6, 3))
    if layout != "table":
        return sparse.csr_array(X) if layout == "sparse" else X, X, eta
    town = np.arange(rows) % 5
    frame = pd.DataFrame(X).add_prefix("x").assign(town=pd.Categorical(town))
    return frame, np.hstack([X, np.eye(5)[town]]), eta + (town == 1)[:, None]


def violation(gradient, coef, l1, l2=0):
    """How far the Karush-Kuhn-Tucker conditions are from holding."""
    slope = gradient + l2 * coef
    return np.where(coef == 0, np.abs(slope) - l1, np.abs(slope + l1 * np.sign(coef))).max()


@pytest.mark.parametrize(
    ("family", "layout", "l1_ratio", "intercept"),
    [
        ("gaussian", "dense", 1, True),
        ("gaussian", "sparse", 0.3, False),
        ("gaussian", "table", 1, True),
        ("poisson", "sparse", 1, True),
        ("logistic", "dense", 0.5, False),
        ("logistic", "table", 1, True),
        ("softmax", "sparse", 1, True),
    ],
)
def test_a_weighted_fit_meets_its_conditions(rng, method, family, layout, l1_ratio, intercept):
    X, matrix, eta = wide(rng, layout)
    weight, classes = rng.integers(0, 4, len(eta)), {"logistic": 2, "softmax": 3}.get(family)
    settings = {"alpha": 0.03, "l1_ratio": l1_ratio, "fit_intercept": intercept}
    if classes:
        y = (eta + rng.gumbel(size=eta.shape))[:, :classes].argmax(axis=1)
        model = LinearClassifier(standardize=False, **settings).fit(X, y, weight)
        slopes = (model.predict_proba(X) - np.eye(classes)[y])[:, classes == 2 :]
    else:
        y = rng.poisson(np.exp(eta[:, 0] / 2))
        model = LinearRegressor(family=family, standardize=False, **settings).fit(X, y, weight)
        slopes = (model.predict(X) - y)[:, None]
    gradient, coef = (slopes.T * weight) @ matrix / weight.sum(), np.atleast_2d(model.coef_)
    assert model.converged_
    assert 5 < np.count_nonzero(coef) < 300
    assert violation(gradient, coef, 0.03 * l1_ratio, 0.03 * (1 - l1_ratio)) < 1e-6
    assert not intercept or np.abs(weight @ slopes).max() < 1e-5


@pytest.mark.parametrize(("layout", "l1_ratio"), [("dense", 1), ("sparse", 0.5)])
def test_a_wide_cross_validation_equals_scikit_learn(rng, method, layout, l1_ratio):
    X, matrix, eta = wide(rng, layout, 60, 520)
    y, folds = eta[:, 0] + rng.normal(size=60), KFold(2)
    model = LinearRegressor(alpha="cv", l1_ratio=l1_ratio, folds=folds).fit(X, y)
    alphas = model.cv_results_.index.to_numpy()[:60]

    def path(rows):
        center, scale = matrix[rows].mean(axis=0), matrix[rows].std(axis=0)
        scaled = (matrix - center) / np.where(scale > 0, scale, np.inf)
        settings = {"l1_ratio": l1_ratio, "alphas": alphas, "tol": 1e-8, "max_iter": 10**5}
        return scaled, enet_path(scaled[rows], y[rows] - y[rows].mean(), **settings)[1]

    def losses(train, held):
        scaled, coef = path(train)
        return np.mean((scaled[held] @ coef + y[train].mean() - y[held, None]) ** 2, axis=0) / 2

    def objectives(coef):
        penalty = l1_ratio * np.abs(coef) + (1 - l1_ratio) / 2 * coef**2
        errors = scaled @ coef + y.mean() - y[:, None]
        return np.mean(errors**2, axis=0) / 2 + alphas * penalty.sum(axis=0)

    expected = np.mean([losses(*split) for split in folds.split(y)], axis=0)
    assert_allclose(model.cv_results_["loss"].iloc[:60], expected, rtol=1e-2)
    scaled, coef = path(slice(None))
    ours = (model.path_.to_numpy()[:60] * matrix.std(axis=0)).T
    assert_allclose(objectives(ours), objectives(coef), rtol=1e-5)


def test_both_solvers_cross_validate_alike_with_offsets_levels_and_gaps(rng, monkeypatch):
    frame, _, eta = wide(rng, "table", 90)
    frame["years"] = rng.uniform(1, 3, 90)
    y = rng.poisson(frame["years"] * np.exp(eta[:, 0] / 2))
    model = LinearRegressor(alpha="cv", l1_ratio=0.9, family="poisson", exposure="years", folds=2)
    for table in (frame, frame.assign(x1=frame["x1"].where(frame.index > 3))):
        results = []
        for least in (0, np.inf):
            monkeypatch.setattr(coordinate, "_LEAST_WORK", least)
            results.append(model.fit(table, y).cv_results_["loss"].iloc[:20])
        assert_allclose(*results, rtol=5e-3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_huge_row_without_weight_changes_nothing(rng, method, layout):
    _, X, eta = wide(rng, "sparse")
    model, y = LinearRegressor(alpha=0.1, l1_ratio=1), eta[:, 0] + rng.normal(size=70)
    expected = model.fit(layout(X[1:]), y[1:]).predict(X[1:])
    X[0, :9] = 1e60
    assert_allclose(model.fit(layout(X), y, np.arange(70) > 0).predict(X[1:]), expected, atol=1e-6)


def test_a_tall_logistic_lasso_with_rare_columns_meets_its_conditions(rng):
    X = rng.normal(size=(40_000, 12))
    X[:, 8:] = rng.random((40_000, 4)) < [1e-4, 3e-4, 1e-3, 1e-2]
    y = rng.random(40_000) < special.expit(X[:, 4:] @ rng.normal(0, 1.5, 8))
    model = LinearClassifier(alpha=1e-5, l1_ratio=1, standardize=False).fit(X, y)
    gradient = (model.predict_proba(X)[:, 1] - y) @ X / len(y)
    assert violation(gradient, model.coef_[0], 1e-5) < 1e-8


@pytest.mark.parametrize("seed", range(20))
def test_the_active_set_stays_exact_as_it_grows_and_shrinks(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(5, 60), 40)) + rng.normal(size=40)
    X[:, 1], X[:, 2] = X[:, 0], X[:, 3] + X[:, 4]
    hessian, pull = X.T @ X, X.T @ rng.normal(size=len(X))
    model, coef = Quadratic(hessian[:10, :10].copy()), np.zeros(40)
    for size in range(20, 50, 10):
        model.extend(hessian[size - 10 : size, :size])
        for l1 in 10 ** rng.uniform(-2, 1, 4):
            gradient = (hessian @ coef - pull)[:size]
            coef[:size], _ = model.minimize(gradient, np.full(size, l1), coef[:size], 1e-14)
            assert violation((hessian @ coef - pull)[:size], coef[:size], l1) < 1e-6


def test_a_small_path_does_not_import_numba():
    python("""
    import sys, numpy as np
    from tfregress import LinearClassifier

    X = np.random.default_rng(0).normal(size=(300, 20))
    LinearClassifier(alpha="cv", l1_ratio=1).fit(X, X[:, 0] > X[::-1, 1])
    assert "numba" not in sys.modules
    """)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("columns", [8, 600])
def test_a_weighted_ridge_path_equals_scikit_learn(rng, columns, intercept):
    X, matrix, eta = wide(rng, "table", 50, columns)
    y, weight = 3 + eta[:, 0] + rng.normal(size=50), np.arange(50) % 4
    model = LinearRegressor(alpha="cv", fit_intercept=intercept, standardize=False, folds=KFold(2))
    model.fit(X, y, weight)

    def ridge(alpha, rows):
        peer = Ridge(alpha * weight[rows].sum(), fit_intercept=intercept, solver="svd")
        return peer.fit(matrix[rows], y[rows], weight[rows])

    for alpha in model.path_.index[::6]:
        assert_allclose(model.path_.loc[alpha], ridge(alpha, slice(None)).coef_, atol=1e-7)
        losses = [
            np.average((ridge(alpha, kept).predict(matrix[held]) - y[held]) ** 2, 0, weight[held])
            for kept, held in KFold(2).split(y)
        ]
        assert model.cv_results_["loss"][alpha] == pytest.approx(np.mean(losses) / 2)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_workers_reach_the_wide_optimum_of_one_process(rng, family):
    X, _, eta = wide(rng)
    y = rng.poisson(np.exp(eta[:, 0] / 2)).astype(float)
    model = LinearRegressor(alpha="cv", l1_ratio=0.8, family=family, folds=KFold(2)).fit(X, y)
    assert_allclose(coef_on_workers(model, X, y), [model.coef_] * 3, atol=1e-6)
