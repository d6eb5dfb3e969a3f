"""What users of the families meet first: `score`, arrays, overflow, and a classifier's offset."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import d2_pinball_score, d2_tweedie_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV

from tfregress import GradientDescent, LinearClassifier, LinearRegressor, TFRegressError, load
from tfregress.diagnostics.checks import means_by_tenth
from tfregress.families import Family
from tfregress.reports import plots


@pytest.fixture
def counts(rng):
    X = pd.DataFrame({"years": rng.uniform(0.2, 4, 400), "age": rng.normal(size=400)})
    return X, rng.poisson(X["years"] * np.exp(0.5 * X["age"]))


@pytest.mark.parametrize(
    ("family", "peer", "options"),
    [
        ("gaussian", r2_score, {}),
        ("poisson", d2_tweedie_score, {"power": 1}),
        ("tweedie:1.5", d2_tweedie_score, {"power": 1.5}),
        ("quantile:0.9", d2_pinball_score, {"alpha": 0.9}),
    ],
)
def test_score_is_the_share_of_the_familys_loss_explained(counts, rng, family, peer, options):
    X, y = counts
    model, weight = LinearRegressor(family=family).fit(X, y), rng.integers(0, 3, 400)
    expected = peer(y, model.predict(X), sample_weight=weight, **options)
    assert model.score(X, y, weight) == pytest.approx(expected)


def test_a_grid_search_ranks_quantile_fits_by_the_pinball_loss(rng):
    x = rng.uniform(-1, 1, (1500, 1))
    y = rng.normal(0, 0.1 + 3 * x[:, 0] ** 2)  # The curved quantile has the worse squared error.
    search = GridSearchCV(LinearRegressor(family="quantile:0.9"), {"degree": [1, 2]}, cv=3)
    assert search.fit(x, y).best_params_ == {"degree": 2}


def test_an_array_gives_its_exposure_and_clusters_by_position(counts, tmp_path):
    (years, age), y, firm = counts[0].to_numpy().T, counts[1], np.arange(400) % 40
    X = np.column_stack([firm, years, age])
    peer = sm.GLM(y, sm.add_constant(age), sm.families.Poisson(), exposure=years)
    peer = peer.fit(cov_type="cluster", cov_kwds={"groups": firm}, tol=1e-12)
    model = LinearRegressor(family="poisson", cluster=0, exposure=1).fit(X, y)
    assert_allclose(model.summary()["std_err"], peer.bse, rtol=1e-6)
    assert model.score(X, y) == pytest.approx(1 - peer.deviance / peer.null_deviance)
    for fitted in (model, load(model.export(tmp_path))):
        assert_allclose(fitted.predict(X), peer.predict(), rtol=1e-7)
        with pytest.raises(TFRegressError, match="expecting 3 features"):
            fitted.predict(X[:, 1:])


def test_a_prediction_that_overflows_is_an_error(counts):
    model = LinearRegressor(family="poisson", exposure="years").fit(*counts)
    with pytest.raises(TFRegressError, match="prediction overflows"):
        model.predict(counts[0].assign(age=1e5))


@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_missing_target_is_named_by_its_row(counts, kind, bad):
    with pytest.raises(TFRegressError, match="Row 7: the target"):
        kind().fit(counts[0], np.where(np.arange(400) == 7, bad, counts[1] > 1))


@pytest.fixture
def loans(rng):
    X = pd.DataFrame({"prior": rng.normal(0, 1, 400), "age": rng.normal(size=400)})
    return X, np.where(rng.random(400) < special.expit(X["prior"] + X["age"]), "paid", "lost")


def test_a_classifiers_offset_is_added_to_the_log_odds(loans, tmp_path):
    X, y = loans
    peer = sm.GLM(y == "paid", sm.add_constant(X["age"]), sm.families.Binomial(), offset=X["prior"])
    peer = peer.fit(tol=1e-12)
    model = LinearClassifier(offset="prior", alpha=0).fit(X, y)
    assert_allclose(model.summary()[["coef", "std_err"]].T, [peer.params, peer.bse], rtol=1e-6)
    assert model.statistics_["null_deviance"] == pytest.approx(peer.null_deviance)
    saved = tf.saved_model.load(str(folder := model.export(tmp_path)))
    served = saved.signatures["serving_default"](**{name: tf.constant(X[name]) for name in X})
    model.set_params(solver=GradientDescent(2.0, epochs=300, mode="graph")).fit(X, y)
    for chances in served["probabilities"], load(folder).predict_proba(X), model.predict_proba(X):
        assert_allclose(chances[:, 1], peer.predict(), rtol=1e-6)
    with pytest.raises(TFRegressError, match="log odds of the second class"):
        LinearClassifier(offset="prior", positive="lost").fit(X, y)
    with pytest.raises(TFRegressError, match="An offset needs two classes"):
        LinearClassifier(offset="prior").fit(X, np.arange(400) % 3)


def test_the_command_gives_a_classifier_and_its_baseline_the_offset(loans, command):
    X, y = loans
    X.assign(y=y).to_csv("loans.csv", index=False)
    command("fit", "loans.csv", "--offset", "prior", "--holdout", 0)
    null = sm.GLM(y == "paid", np.ones(400), sm.families.Binomial(), offset=X["prior"]).fit()
    record = json.loads(Path("saved_models/loans/1/run.json").read_bytes())
    assert record["baseline"]["log_loss"] == pytest.approx(log_loss(y, null.predict()))


def test_the_hold_out_survives_taking_an_indicators_only_event(rng, command):
    table = pd.DataFrame({"day": pd.date_range("2020", periods=300), "bus": 0})
    table["claims"] = rng.poisson(2, 300)
    table.loc[[5, 50, 100, 295], ["bus", "claims"]] = [[1, 0]] * 3 + [[1, 1]]
    table.to_csv("cars.csv", index=False)
    report = command("fit", "cars.csv", "--family", "poisson", "--cov-type", "HC1").out
    assert "Scores on 60 held-out rows" in report
    assert "slight penalty" in " ".join(report.split())
    assert load("saved_models/cars").alpha_ == 0
    assert Path("saved_models/cars/1/calibration.png").exists()


def test_the_calibration_figure_shows_weighted_means_by_tenth(rng):
    predicted, y, weight = np.sort(rng.random(200)), rng.random(200), rng.random(200)
    figure = plots.calibration(means_by_tenth(predicted, y, weight), "y")
    points = figure.axes[0].lines[0].get_xydata()
    means = [np.average(v.reshape(10, 20), 1, weight.reshape(10, 20)) for v in (predicted, y)]
    assert_allclose(points.T, means)


def test_a_loaded_model_does_not_guess_a_familys_own_mean(counts, tmp_path):
    class Root(Family):
        def loss(self, target, eta):
            return (tf.sqrt(target) - eta) ** 2

        def mean(self, eta):
            return eta**2

    folder = LinearRegressor(family=Root()).fit(*counts).export(tmp_path)
    with pytest.raises(TFRegressError, match="its own mean"):
        load(folder).predict(counts[0])


def test_a_run_folder_keeps_half_of_a_triangular_covariance(rng, tmp_path):
    model = LinearRegressor().fit(rng.normal(size=(400, 200)), rng.normal(size=400))
    folder = model.export(tmp_path)
    with np.load(folder / "parameters.npz") as saved:
        stored = sum(saved[name].nbytes for name in saved if name.startswith(("covar", "noise")))
    assert 0.5 < stored / (8 * 201**2) < 0.55
    assert_allclose(load(folder).covariance_, model.covariance_, atol=1e-15)


def test_a_constant_in_a_familys_own_loss_changes_nothing(rng, tmp_path):
    class Counts(Family):
        link = "log"

        def loss(self, target, eta):
            return tf.exp(eta) - target * eta  # With a mean of e, the null model's loss is 0.

    X = rng.normal(size=(300, 8))
    y = rng.poisson(np.exp(0.1 * X[:, 0])) * 1.0
    y *= np.e / y.mean()
    own, known = (LinearRegressor(family=f, alpha="cv").fit(X, y) for f in (Counts(), "poisson"))
    assert own.cv_results_["loss"].argmin() == known.cv_results_["loss"].argmin()
    assert own.score(X, y) == pytest.approx(d2_tweedie_score(y, own.predict(X), power=1))
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    found = own.set_params(alpha=0).fit(X, y).statistics_
    assert_allclose(
        [found["deviance"], found["null_deviance"]], [peer.deviance, peer.null_deviance]
    )
    with pytest.raises(TFRegressError, match=r"^A run folder does not keep the loss"):
        load(own.export(tmp_path)).fit(X, y)
