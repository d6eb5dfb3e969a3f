"""The summaries behind a report's checks, against scikit-learn and SciPy."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn import calibration, metrics

from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.families.gamma import Gamma
from tfregress.families.negative_binomial import NegativeBinomial
from tfregress.families.poisson import Poisson
from tfregress.families.tweedie import Tweedie
from tfregress.reports import plots

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.mark.parametrize("cuts", [[0.8], [-0.8], [-0.5, 0.7]])
def test_a_classifiers_curves_and_scores(rng, cuts):
    X, weight = rng.normal(size=(900, 2)).round(1), rng.integers(1, 4, 900)
    y = np.digitize(X[:, 0] + rng.normal(size=900), cuts)
    model = LinearClassifier().fit(X, y, weight)
    checks, chances = model.run_.diagnostics.checks, model.predict_proba(X)
    rarest = np.bincount(y, weight).argmin()
    assert [one["label"] for one in checks.by_class] == ([0, 1, 2] if cuts[1:] else [rarest])
    for one in checks.by_class:
        given = y == one["label"], chances[:, one["label"]]
        assert_allclose(one["auc"], metrics.roc_auc_score(*given, sample_weight=weight))
        expected = metrics.average_precision_score(*given, sample_weight=weight)
        assert_allclose(one["average_precision"], expected)
        rate, recall, _ = metrics.roc_curve(*given, sample_weight=weight, drop_intermediate=False)
        precision = metrics.precision_recall_curve(*given, sample_weight=weight)[0][::-1]
        ours = np.column_stack(
            [one[name] for name in ("false_positive_rate", "recall", "precision")]
        )
        gaps = abs(ours[:, None] - np.column_stack([rate, recall, precision])).max(axis=2)
        assert gaps.min(axis=1).max() < 1e-4
        assert ours[-1, :2].tolist() == [1, 1]
    counts = metrics.confusion_matrix(y, model.predict(X), sample_weight=weight)
    assert_allclose(checks.confusion["counts"], counts)
    assert_allclose(checks.scores["log_loss"], metrics.log_loss(y, chances, sample_weight=weight))


def test_calibration(rng):
    X = rng.normal(size=(1000, 2))
    model = LinearClassifier().fit(X, y := X[:, 0] + rng.logistic(size=1000) > 1)
    means = model.run_.diagnostics.checks.by_class[0]["calibration"]
    chance = model.predict_proba(X)[:, 1]
    expected = calibration.calibration_curve(y, chance, n_bins=10, strategy="quantile")
    assert_allclose([means["actual"], means["predicted"]], expected)


@pytest.mark.parametrize("role", ["exposure", "offset"])
@pytest.mark.parametrize("family", ["poisson", "tweedie:1.5"])
def test_calibration_with_an_exposure_is_of_rates(rng, family, role):
    x, years = rng.normal(size=1000), np.exp(rng.normal(0, 2, 1000))
    frame = pd.DataFrame({"x": x, "years": years if role == "exposure" else np.log(years)})
    claims = pd.Series(rng.poisson(years * np.exp(0.3 * x)), name="claims")
    model = LinearRegressor(family=family, **{role: "years"}).fit(frame, claims)
    rows = pd.DataFrame({"actual": claims, "predicted": model.predict(frame), "years": years})
    sums, means = rows.groupby(pd.qcut(x, 10)).sum(), model.run_.diagnostics.checks.calibration
    for side in "actual", "predicted":
        assert_allclose(means[side], sums[side] / sums["years"])
    unit = "years" if role == "exposure" else "exp(years)"
    assert f"Rates are per unit of {unit}." in model._repr_html_()
    (axes,) = plots.calibration(means, "claims").axes
    assert axes.get_xlabel() == f"predicted claims per unit of {unit}"


def test_a_regressions_scores_and_residuals(rng):
    X = rng.normal(size=(40, 2))
    model = LinearRegressor().fit(X, y := X[:, 0] + rng.standard_t(3, 40))
    checks, predicted = model.run_.diagnostics.checks, model.predict(X)
    assert_allclose(checks.scores["rmse"], metrics.root_mean_squared_error(y, predicted))
    assert_allclose(checks.scores["r2"], metrics.r2_score(y, predicted))
    assert_allclose(checks.baseline["rmse"], y.std())
    assert_allclose(checks.quantiles["observed"], np.sort(stats.zscore(y - predicted)), atol=0.006)
    normal = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    assert_allclose(checks.quantiles["normal"], normal, atol=1e-3)
    counts = np.histogram2d(predicted, y - predicted, (64, 44))[0]
    assert_allclose(checks.residuals["share"], counts[counts > 0] / 40)


def test_the_families_distribution_functions():
    y, mean = np.array([0.0, 1, 4, 9]), np.array([0.3, 2, 3, 5])
    for family, peer in (
        (Poisson(), stats.poisson(mean)),
        (NegativeBinomial().with_nuisance(0.5), stats.nbinom(2, 2 / (2 + mean))),
    ):
        assert_allclose(family.cumulative(y, np.log(mean), 1), [peer.cdf(y - 1), peer.cdf(y)])
    gamma = stats.gamma(4, scale=mean / 4).cdf(y + 1)
    assert_allclose(Gamma().cumulative(y + 1, np.log(mean), 0.25), [gamma, gamma])

    def density(amount):
        return np.exp(Tweedie().log_likelihood(np.array([amount]), np.ones(1), 2.0))[0]

    below, at_most = Tweedie().cumulative(np.array([0.0, 3]), np.ones(2), 2.0)
    assert_allclose(at_most, [density(0), density(0) + integrate.quad(density, 0, 3)[0]])
    assert_allclose(below, [0, at_most[1]])


@pytest.mark.parametrize(
    ("family", "draw", "is_right"),
    [
        ("poisson", lambda rng, mean: rng.poisson(mean), True),
        ("poisson", lambda rng, mean: rng.negative_binomial(0.3, 0.3 / (0.3 + mean)), False),
        ("negative-binomial", lambda rng, mean: rng.negative_binomial(1, 1 / (1 + mean)), True),
        ("gamma", lambda rng, mean: rng.gamma(2, mean / 2), True),
        ("tweedie:1.5", lambda rng, mean: rng.gamma(rng.poisson(mean**0.5), mean**0.5), True),
    ],
)
def test_the_qq_plot_is_straight_only_for_the_right_family(family, draw, is_right):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(4000, 1))
    model = LinearRegressor(family=family).fit(x, draw(rng, np.exp(0.5 * x[:, 0])))
    points = pd.DataFrame(model.run_.diagnostics.checks.quantiles).query("abs(normal) < 2.3")
    assert (abs(points.observed - points.normal).max() < 0.2) == is_right


def test_rates_get_deviance_residuals(rng):
    x = rng.normal(size=(50, 1))
    model = LinearRegressor(family="poisson").fit(x, y := (1 + rng.poisson(9, 50)) / 4)
    mean, checks = model.predict(x), model.run_.diagnostics.checks
    roots = np.sign(y - mean) * np.sqrt(2 * (y * np.log(y / mean) - y + mean))
    assert checks.residuals["kind"] == "deviance"
    assert_allclose(checks.quantiles["observed"], np.sort(stats.zscore(roots)), atol=0.006)


@pytest.mark.parametrize("rows", [4, 12, 300])
def test_the_summaries_hold_nobodys_target_or_prediction(rng, rows):
    X = rng.normal(size=(rows, 2))
    model = LinearRegressor().fit(X, y := 100 + X[:, 0] + rng.normal(size=rows))
    saved = json.dumps(vars(pickle.loads(pickle.dumps(model)).run_.diagnostics.checks))
    assert not any(f"{value:.12f}"[:11] in saved for value in [*y, *model.predict(X)])


def test_the_command_checks_the_held_out_rows(command, rng):
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=500), "x": rng.normal(size=500)})
    frame["y"] = frame.x + rng.logistic(size=500) > 1
    frame.to_csv("rows.csv", index=False)
    command("fit", "rows.csv", "--drop", "day", "--out", "model")
    checks, train, held = load("model").run_.diagnostics.checks, frame[:400], frame[400:]
    peer = LinearClassifier().fit(train[["x"]], train.y)
    assert checks.rows == 100
    assert_allclose(checks.by_class[0]["auc"], metrics.roc_auc_score(held.y, held.x))
    expected = metrics.confusion_matrix(held.y, peer.predict(held[["x"]]))
    assert_allclose(checks.confusion["counts"], expected)
