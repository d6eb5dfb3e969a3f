import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests.problems import correlated, houses, target_for
from tfregress import GradientDescent, LinearClassifier, LinearRegressor
from tfregress.rows.source import Source
from tfregress.rows.splits import fold_numbers


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [LinearRegressor(), LinearClassifier()])
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_grid_search_over_a_pipeline_finds_the_degree(rng):
    x = rng.uniform(-2, 2, (80, 1))
    pipeline = make_pipeline(FunctionTransformer(np.negative), LinearRegressor())
    search = GridSearchCV(pipeline, {"linearregressor__degree": [1, 2, 3]})
    assert search.fit(x, x[:, 0] ** 3).best_params_ == {"linearregressor__degree": 3}


def test_pickling_and_cloning(rng):
    frame, price = houses(rng)
    model = LinearClassifier(solver=GradientDescent(epochs=5)).fit(frame, price > 350)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
    assert_array_equal(clone(model).fit(frame, price > 350).coef_, model.coef_)


def test_cross_validation_equals_a_grid_search_that_scales_inside_each_fold(rng):
    X = correlated(rng, 70, 10)
    y = target_for(rng, X)
    model = LinearRegressor(alpha="cv", l1_ratio=1).fit(X, y)
    scores = model.cv_results_.iloc[::9]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Lasso(tol=1e-12, max_iter=100_000)),
        {"lasso__alpha": list(scores.index)},
        cv=PredefinedSplit(fold_numbers(Source.of(X, y), 5, 0, seed=0)),
        scoring="neg_mean_squared_error",
    ).fit(X, y)
    assert_allclose(scores["loss"], -search.cv_results_["mean_test_score"] / 2, rtol=1e-7)
    assert model.alpha_ == model.cv_results_["loss"].idxmin()
    assert_allclose(model.coef_, LinearRegressor(alpha=model.alpha_, l1_ratio=1).fit(X, y).coef_)
    assert_allclose(model.path_.loc[model.alpha_], model.coef_, rtol=1e-5)
    assert (model.path_.iloc[0].abs() < 1e-12).all()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_cross_validation_finds_an_inner_minimum_and_plots_it(rng, classes, l1_ratio):
    X = correlated(rng, 200, 25)
    kind = LinearClassifier if classes else LinearRegressor
    model = kind(alpha="cv", l1_ratio=l1_ratio).fit(X, target_for(rng, X[:, :3], classes))
    assert model.cv_results_.index.min() < model.alpha_ < model.cv_results_.index.max()
    assert len(model.plot_path().axes) == 2


def test_a_grid_search_reaches_into_the_solver(rng):
    X = rng.normal(size=(40, 1))
    model = LinearRegressor(solver=GradientDescent(epochs=20, mode="graph"))
    search = GridSearchCV(model, {"solver__learning_rate": [0.001, 0.5]}, cv=2).fit(X, X[:, 0])
    assert search.best_estimator_.solver == GradientDescent(0.5, epochs=20, mode="graph")
