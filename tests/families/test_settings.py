"""Every family with weights, cross-validation, descent, files on disk and workers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import check_estimator

from tests.teams import coef_on_workers
from tfregress import GradientDescent, LinearRegressor, load
from tfregress.diagnostics.assessment import assess, assess_baseline
from tfregress.rows.source import Source

FAMILIES = ["poisson", "gamma", "tweedie:1.5", "negative-binomial", "huber", "quantile:0.8"]
each_family = pytest.mark.parametrize("family", FAMILIES)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The target varies more")]


def claims(rng, rows=300):
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    frame = frame.assign(town=rng.choice(["Ayr", "Ely", "Rye"], rows), o=rng.normal(0, 0.2, rows))
    return frame, rng.gamma(2, np.exp(0.5 * frame["a"] + (frame["town"] == "Ely") + frame["o"]))


@each_family
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks(family):
    results = check_estimator(LinearRegressor(family=family), on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@each_family
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_counts_are_repeated_rows(rng, family, alpha):
    (frame, y), counts = claims(rng), rng.integers(0, 4, 300)
    model = LinearRegressor(2, alpha, family=family, offset="o", weight_kind="counts")
    repeated = model.fit(frame.loc[frame.index.repeat(counts)], y.repeat(counts)).summary()
    frame.loc[counts == 0, "a"] = 1e4
    pd.testing.assert_frame_equal(model.fit(frame, y, counts).summary(), repeated, atol=1e-6)


@each_family
def test_cross_validation_scores_the_familys_loss_and_drops_noise(rng, family):
    frame, y = claims(rng)
    X = np.column_stack([frame["a"], rng.normal(size=(300, 8))])
    model = LinearRegressor(alpha="cv", l1_ratio=1, family=family, folds=KFold(2)).fit(X, y)
    assert model.coef_[0] > 0.3
    assert np.abs(model.coef_[1:]).max() < model.coef_[0] / 3
    ridge = LinearRegressor(alpha="cv", family=family, folds=KFold(2)).fit(X, y)
    assert ridge.cv_results_.index.min() < ridge.alpha_ < ridge.cv_results_.index.max()
    if not (fitted := model.run_.predictor.family).nuisance or fitted.kink:
        one = LinearRegressor(alpha=model.alpha_, l1_ratio=1, family=family)
        link = np.log if fitted.link == "log" else np.asarray
        losses = [
            fitted.loss(y[held], link(one.fit(X[kept], y[kept]).predict(X[held]))).mean()
            for kept, held in KFold(2).split(X)
        ]
        assert_allclose(model.cv_results_["loss"].min(), np.mean(losses), 1e-3)


def test_cross_validating_wide_rows_keeps_hubers_scale_near_the_noise(rng):
    X = rng.normal(size=(60, 80))
    y = 30 * X[:, 0] + 10 * rng.normal(size=60)
    model = LinearRegressor(alpha="cv", l1_ratio=1, family="huber", folds=3).fit(X, y)
    assert 5 < model.statistics_["scale"] < 15
    assert np.count_nonzero(model.coef_) < 20


@each_family
def test_descent_reaches_the_exact_fit(rng, family):
    frame, y = claims(rng)
    model = LinearRegressor(family=family, offset="o", alpha=0.01)
    exact = model.fit(frame, y).run_.record.metrics["loss"]
    model.set_params(solver=GradientDescent(0.1, epochs=3000)).fit(frame, y)
    assert_allclose(model.run_.record.metrics["loss"], exact, 1e-4)


@pytest.mark.parametrize(
    ("family", "name", "peer", "constant"),
    [
        ("poisson", "mean_deviance", metrics.mean_poisson_deviance, np.mean),
        ("gamma", "mean_deviance", metrics.mean_gamma_deviance, np.mean),
        ("quantile:0.5", "pinball_loss", metrics.mean_pinball_loss, np.median),
        ("tweedie:1.5", "rmse", metrics.root_mean_squared_error, np.mean),
    ],
)
def test_scores_and_baselines_equal_scikit_learns(rng, family, name, peer, constant):
    frame, y = claims(rng)
    X = frame[["a", "b"]].to_numpy()
    model, rows = LinearRegressor(family=family).fit(X, y), Source.of(X, y)
    predictor = model.run_.predictor
    assert_allclose(assess(predictor, rows).scores[name], peer(y, model.predict(X)))
    baseline = assess_baseline(predictor, rows).scores[name]
    assert_allclose(baseline, peer(y, np.full(300, constant(y))))


@pytest.mark.parametrize("family", ["negative-binomial", "huber", "quantile:0.8"])
def test_rows_on_disk_equal_rows_in_memory(rng, command, family):
    frame, y = claims(rng, 9000)
    frame.assign(y=y).to_parquet("claims.parquet", row_group_size=2000)
    options = "--family", family, "--offset", "o", "--data-memory", 0
    assert "baseline (the offset" in command("fit", "claims.parquet", *options, "--out", "run").out
    model = LinearRegressor(family=family, offset="o").fit(frame, y)
    pd.testing.assert_frame_equal(load("run").summary(), model.summary(), rtol=1e-5)


@each_family
@pytest.mark.parametrize("l1", [0, 1])
def test_uneven_workers_equal_one(rng, family, l1):
    frame, y = claims(rng, 9000)
    X = frame[["a", "b"]].to_numpy()
    model = LinearRegressor(alpha=l1 / 100, l1_ratio=l1, family=family).fit(X, y)
    assert_allclose(coef_on_workers(model, X, y), [model.coef_] * 3, 1e-6, 1e-8)
