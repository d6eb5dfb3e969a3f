"""`network=True` learns what a formula misses, and every face of the model agrees on it."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss, mean_pinball_loss, root_mean_squared_error

import tfregress
from tfregress import GradientDescent, LinearClassifier, LinearRegressor
from tfregress.errors import SettingError
from tfregress.fitting.network import add_network

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

NOISE = 0.3


def table(rows, seed=0):
    """Return columns, a signal that is mostly interactions, and standard noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "junk"])
    X["town"] = rng.choice(["Ayr", "Bute", "Crail"], rows)
    signal = X.a + 2 * X.a * X.b + (X.town == "Ayr") * X.b
    X.loc[::25, "junk"] = np.nan
    return X, signal, rng.normal(size=rows)


X, SIGNAL, ERRORS = table(1000)
Y = SIGNAL + NOISE * ERRORS
NEW, NEW_SIGNAL, NEW_ERRORS = table(3000, seed=1)
NEW_Y = NEW_SIGNAL + NOISE * NEW_ERRORS
ODD = pd.DataFrame(
    {"a": [np.nan, 50, 0.2], "b": [0.5, -9, np.nan], "junk": 0.0, "town": ["Ayr", "new", "Bute"]}
)


@pytest.fixture(scope="module")
def model():
    return LinearRegressor(network=True).fit(X, Y)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    return model.export(tmp_path_factory.mktemp("network"))


def served(folder, rows):
    inputs = {name: tf.constant(column.to_numpy()) for name, column in rows.items()}
    return tf.saved_model.load(str(folder)).signatures["serving_default"](**inputs)


def test_it_comes_near_the_noise_where_the_formula_cannot(model):
    alone = LinearRegressor().fit(X, Y)
    assert root_mean_squared_error(NEW_Y, alone.predict(NEW)) > 2 * NOISE
    assert root_mean_squared_error(NEW_Y, model.predict(NEW)) < 1.15 * NOISE
    pd.testing.assert_frame_equal(model.summary(), alone.summary())
    assert model.predict(X).mean() == pytest.approx(Y.mean())
    assert model.network_history_["val_loss"].min() < 0.3


def test_the_intervals_cover_new_rows_and_are_as_narrow_as_the_noise(model):
    low, high = model.predict_interval(NEW, 0.9).T
    assert 0.87 < NEW_Y.between(low, high).mean() < 0.94
    assert np.mean(high - low) < 1.3 * 2 * special.ndtri(0.95) * NOISE


@pytest.mark.parametrize("by", ["term", "column"])
def test_explain_has_one_more_part(model, by):
    rows = pd.concat([NEW[:50], ODD])
    parts, alone = model.explain(rows, by), LinearRegressor().fit(X, Y).explain(rows, by)
    assert_allclose(parts.sum(axis=1), model.predict(rows), atol=1e-10)
    pd.testing.assert_frame_equal(parts.drop(columns="network"), alone)


def test_a_column_that_only_the_network_uses_is_important(model):
    a, b, junk, _ = model.feature_importances_
    assert b == pytest.approx(np.sqrt(4 / 9 + 1 / 9), rel=0.25)
    assert a > b > 5 * junk


def test_a_selector_keeps_such_a_column():
    rows = X[["a", "b"]].assign(weak=NEW.a[:1000])
    selector = SelectFromModel(LinearRegressor(network=True), threshold=-np.inf, max_features=2)
    assert list(selector.fit(rows, Y + rows.weak / 2).get_feature_names_out()) == ["a", "b"]


def test_outliers_do_not_stop_a_robust_loss_from_learning():
    wild = Y + 1e4 * (np.arange(len(Y)) % 30 == 0)
    model = LinearRegressor(family="huber", network=True).fit(X, wild)
    assert root_mean_squared_error(NEW_Y, model.predict(NEW)) < 1.25 * NOISE


def test_it_gets_no_credit_for_what_the_floor_mends():
    def amounts(rows, errors):
        return np.maximum(rows.a + rows.b + NOISE * errors, 0)

    fitted, alone = (
        LinearRegressor(formula="s(a) + s(b)", network=network).fit(X, amounts(X, ERRORS))
        for network in (True, False)
    )
    truth = amounts(NEW, NEW_ERRORS)
    errors = [root_mean_squared_error(truth, one.predict(NEW)) for one in (fitted, alone)]
    true_gain = 1 - (errors[0] / errors[1]) ** 2
    facts = fitted.run_.record.network
    assert facts["gain"] == pytest.approx(true_gain, abs=3 * facts["gain_error"])
    assert fitted.predict(X).mean() == pytest.approx(amounts(X, ERRORS).mean(), rel=0.02)


def test_past_the_range_only_the_formula_goes_on(model):
    rows = pd.DataFrame({"a": [1.0, 5, 1e6], "b": 0.5, "junk": 0.0, "town": "Ayr"})
    assert np.ptp(model.explain(rows)["network"]) < 1e-12
    assert_allclose(np.diff(model.predict(rows)), model.coef_[0] * np.diff(rows.a))


def test_every_export_predicts_the_same(model, folder):
    rows = pd.concat([NEW[:300], ODD])
    expected = model.predict(rows)
    for copy in (tfregress.load(folder), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(rows), expected)
        assert_allclose(copy.predict_interval(rows), model.predict_interval(rows))
        assert_allclose(copy.feature_importances_, model.feature_importances_)
        pd.testing.assert_frame_equal(copy.network_history_, model.network_history_)
        assert copy.network is True
    assert_allclose(served(folder, rows)["prediction"], expected, atol=1e-10)
    assert_allclose(model.to_keras(raw=True)(rows)[:, 0], expected, atol=1e-10)
    block = model.run_.predictor.encode(rows)
    layers = keras.saving.load_model(folder / "model.keras")
    assert_allclose(layers((block.numbers, block.codes))[:, 0], expected, atol=1e-10)
    assert "lowers the loss by" in (folder / "report.html").read_text("utf-8")


def test_a_run_folder_predicts_without_tensorflow(model, folder, tmp_path):
    NEW[:5].to_csv(tmp_path / "new.csv", index=False)
    script = "import sys; sys.modules['tensorflow'] = None; from tfregress.cli import main; main()"
    command = [sys.executable, "-c", script, "predict", folder, tmp_path / "new.csv"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert_allclose(pd.read_csv(io.StringIO(printed))["prediction"], model.predict(NEW[:5]))


def test_a_seed_repeats_and_rows_without_weight_take_no_part(model):
    wild = pd.concat([X, X[:100].assign(a=99.0)]), np.append(Y, np.full(100, 1e6))
    weight = np.append(np.ones(1000), np.zeros(100))
    again = LinearRegressor(network=True).fit(*wild, sample_weight=weight)
    assert_allclose(again.predict(NEW), model.predict(NEW), atol=0.02)


def test_it_is_dropped_where_the_formula_is_right():
    y = X.a + ERRORS
    model = LinearRegressor(formula="y ~ a + b", network=True).fit(X.assign(y=y))
    assert model.network_share_ == 0 and "within their noise" in model.notices_[-1]
    assert_array_equal(model.predict(NEW), LinearRegressor().fit(X[["a", "b"]], y).predict(NEW))
    assert "network" not in model.explain(NEW)


@pytest.mark.parametrize(("rows", "noise", "reason"), [(20, 1, "50 rows"), (200, 0, "exactly")])
def test_it_says_why_it_was_not_trained(rows, noise, reason):
    model = LinearRegressor(network=True).fit(X[:rows], (X.a + noise * ERRORS)[:rows])
    assert model.network_share_ == 0 and reason in model.notices_[-1]


def test_it_gets_no_credit_for_knowing_a_group():
    rng = np.random.default_rng(0)
    groups = np.arange(40).repeat(15)
    rows = rng.normal(size=(40, 3))[groups] + 0.01 * rng.normal(size=(600, 3))
    y = rng.normal(size=40)[groups] + 0.1 * rng.normal(size=600)
    leaky = LinearRegressor(network=True).fit(rows, y).run_.record.network
    honest = LinearRegressor(network=True).fit(rows, y, groups=groups).run_.record.network
    assert leaky["gain"] > 0.9 and honest["gain"] < 0.3


def test_the_intervals_count_the_variance_of_a_new_group_once():
    def people(count, visits, seed):
        rows, signal, errors = table(count * visits, seed)
        person = np.arange(count).repeat(visits)
        own = np.random.default_rng(seed + 1).normal(size=count)[person]
        return rows.assign(person=[f"{seed}-{at}" for at in person]), signal + own + 0.5 * errors

    rows, y = people(300, 8, seed=0)
    formula = "a + b + town + shrunk(person)"
    model = LinearRegressor(formula=formula, network=True).fit(rows, y, groups=rows["person"])
    assert model.network_share_ > 0
    new, truth = people(3000, 1, seed=5)
    low, high = model.predict_interval(new, level=0.9).T
    assert 0.86 < truth.between(low, high).mean() < 0.94


def test_a_forecast_keeps_the_formulas_trend():
    days = pd.date_range("2020-01-01", periods=1000)
    model = LinearRegressor(network=True).fit(X.assign(day=days), Y + np.arange(1000) / 100)
    later = model.predict(NEW.assign(day=days[0] + pd.Timedelta(days=2000)))
    assert root_mean_squared_error(NEW_SIGNAL + 20, later) < 0.35


def test_a_log_target_is_unbiased_in_its_own_units():
    model = LinearRegressor(formula="log(y) ~ a + b + town", network=True)
    means = model.fit(X.assign(y=np.exp(Y))).predict(NEW)
    assert means.mean() == pytest.approx(np.exp(NEW_SIGNAL + NOISE**2 / 2).mean(), rel=0.05)
    assert_allclose(np.exp(model.explain(NEW).sum(axis=1)), means)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_an_exposure_still_multiplies_the_prediction(family):
    rng = np.random.default_rng(0)
    years = rng.uniform(1, 9, len(X))
    means = years * np.exp(SIGNAL)
    y = rng.poisson(means) if family == "poisson" else rng.gamma(years, means / years)
    model = LinearRegressor(family=family, exposure="years", network=True)
    rates = model.fit(X.assign(years=years), y).predict(NEW.assign(years=1.0))
    assert root_mean_squared_error(NEW_SIGNAL, np.log(rates)) < 0.25
    assert_allclose(model.predict(NEW.assign(years=3.0)), 3 * rates)
    assert model.predict(X.assign(years=years)).sum() == pytest.approx(y.sum(), rel=0.03)
    low, high = model.predict_interval(NEW.assign(years=4.0)).T
    means = 4 * np.exp(NEW_SIGNAL)
    new = rng.poisson(means) if family == "poisson" else rng.gamma(4, means / 4)
    assert 0.85 < np.mean((low <= new) & (new <= high)) < 0.97


def test_a_quantile_of_a_sparse_array_in_any_units():
    old, new = (sparse.csr_array(rows[["a", "b"]].to_numpy()) for rows in (X, NEW))
    y, new_y = 1e9 + 1e6 * Y, 1e9 + 1e6 * NEW_Y
    both = [LinearRegressor(family="quantile:0.8", network=on).fit(old, y) for on in (True, False)]
    with_it, alone = (mean_pinball_loss(new_y, one.predict(new), alpha=0.8) for one in both)
    assert with_it < 0.7 * alone
    assert np.mean(new_y < both[0].predict(new)) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(("cuts", "positive"), [([0], 0), ([-0.5, 0.5], None)])
def test_classes(cuts, positive, tmp_path):
    old, new = np.digitize(Y, cuts), np.digitize(NEW_Y, cuts)
    model = LinearClassifier(network=True, positive=positive).fit(X, old)
    chances = model.predict_proba(NEW)
    alone = LinearClassifier().fit(X, old).predict_proba(NEW)
    assert log_loss(new, chances) < 0.8 * log_loss(new, alone)
    assert_allclose(served(model.export(tmp_path), NEW)["probabilities"], chances, atol=1e-10)
    parts = model.explain(NEW)
    if positive is None:
        assert_allclose(special.softmax(parts.T.groupby("class").sum().T, axis=1), chances)
    else:
        assert_allclose(special.expit(parts.sum(axis=1)), chances[:, 0])
        reported = model.run_.as_reported().predictor
        assert_allclose(special.expit(reported.eta(NEW)[:, 0]), chances[:, 0])


def test_the_command_reports_it_and_scores_it(command):
    X.assign(y=Y + 5).to_csv("old.csv", index=False)
    NEW.assign(y=NEW_Y + 5).to_csv("new.csv", index=False)
    assert "Network:  lowers the loss by" in command("fit", "old.csv", "--network").out
    record = json.loads(Path("saved_models/old/1/run.json").read_bytes())
    assert record["metrics"]["rmse"] < 1.3 * NOISE
    assert record["baseline"]["rmse"] == pytest.approx(Y.std(), rel=0.15)
    assert 0.83 < record["coverage"]["share"] < 0.98
    error = root_mean_squared_error(NEW_Y + 5, tfregress.load("saved_models/old").predict(NEW))
    assert f"{error:.3f}"[:-1] in command("evaluate", "saved_models/old", "new.csv").out


@pytest.mark.parametrize(
    ("cautions", "note"),
    [((-np.inf, np.inf), "dropped its network"), ((np.inf, -np.inf), "kept its network")],
)
def test_the_report_says_if_only_one_fit_kept_its_network(command, monkeypatch, cautions, note):
    each = iter(cautions)

    def add_with_next_caution(*arguments):
        monkeypatch.setattr("tfregress.fitting.network._CAUTION", next(each))
        return add_network(*arguments)

    monkeypatch.setattr("tfregress.fitting.fit.add_network", add_with_next_caution)
    X.assign(y=Y)[:200].to_csv("old.csv", index=False)
    assert note in " ".join(command("fit", "old.csv", "--network").out.split())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": True, "monotonic_cst": {"a": 1}}, "monotone"),
        ({"network": True, "solver": GradientDescent()}, "gradient descent"),
        ({"network": "yes"}, "True or False"),
    ],
)
def test_what_cannot_hold_is_refused(settings, cause):
    with pytest.raises(SettingError, match=cause):
        LinearRegressor(**settings).fit(X, Y)


def test_the_command_refuses_before_it_reads(command, monkeypatch):
    X.assign(y=Y).to_csv("old.csv", index=False)
    monkeypatch.setattr("tfregress.cli.training.train", None)
    for option, cause in [
        ("--increasing=a", "monotone"),
        ("--epochs=3", "gradient descent"),
        ("--compare", "--compare"),
    ]:
        assert cause in command("fit", "old.csv", "--network", option, fails=True).err
    monkeypatch.setenv("TF_CONFIG", "{}")
    assert "one worker" in command("fit", "old.csv", "--network", fails=True).err


def test_it_cannot_be_written_as_tables_or_code(model, tmp_path):
    for write in (model.tables, lambda: model.to_sql("t"), lambda: model.to_onnx(tmp_path / "m")):
        with pytest.raises(SettingError, match="network"):
            write()
