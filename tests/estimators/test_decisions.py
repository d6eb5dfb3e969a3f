"""The positive class and the threshold."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone

from tfregress import LinearClassifier, TFRegressError, load


@pytest.fixture
def loans(rng):
    X = pd.DataFrame({"debt": rng.normal(size=400), "age": rng.normal(size=400)})
    return X, pd.Series(np.where(X["debt"] + rng.logistic(size=400) > 2, "bad", "good"), name="y")


@pytest.mark.parametrize(("positive", "threshold"), [("bad", 0.2), ("good", 0.9), (None, 0.7)])
def test_every_way_to_predict_uses_the_threshold(loans, tmp_path, positive, threshold):
    X, y = loans
    model = LinearClassifier(alpha=0, positive=positive, threshold=threshold).fit(X, y)
    positive, other = ("bad", "good") if positive == "bad" else ("good", "bad")
    peer = sm.Logit(y == positive, sm.add_constant(X)).fit(disp=0)
    expected = np.where(peer.predict() > threshold, positive, other)
    loaded = load(folder := model.export(tmp_path))
    served = tf.saved_model.load(str(folder)).signatures["serving_default"](**X)
    for labels in (model.predict(X), loaded.predict(X), served["prediction"].numpy().astype(str)):
        assert_array_equal(labels, expected)
    assert_allclose(served["probabilities"], model.predict_proba(X))
    for fitted in (model, loaded):
        assert_allclose(fitted.summary()[["coef", "std_err"]].T, [peer.params, peer.bse], 1e-6)
    assert loaded.get_params() == model.get_params()
    assert json.loads((folder / "run.json").read_bytes())["format"] == 4


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "neg_brier_score"])
def test_scorers_of_probabilities_ignore_the_decision(loans, scoring):
    X, y = loans[0], (loans[1] == "good").astype(int)
    plain, decided = LinearClassifier(), LinearClassifier(positive=0, threshold=0.2)
    scorer = metrics.get_scorer(scoring)
    assert scorer(decided.fit(X, y), X, y) == scorer(plain.fit(X, y), X, y)


def test_a_clone_keeps_the_class_that_a_declared_order_makes_positive(loans):
    X, y = loans
    y = y.astype(pd.CategoricalDtype(["good", "bad"]))
    peer = sm.Logit(y == "bad", sm.add_constant(X)).fit(disp=0)
    for threshold in (0.5, 0.2):
        model = LinearClassifier(alpha=0, threshold=threshold).fit(X, y)
        for fitted in (model, clone(model).fit(X, y)):
            assert fitted.classes_.tolist() == ["bad", "good"]
            assert_allclose(fitted.coef_[0], -peer.params[1:])
            assert_allclose(fitted.summary()["coef"], peer.params)
            assert_array_equal(fitted.predict(X) == "bad", peer.predict() > threshold)


def test_three_ordered_classes_are_sorted(loans):
    y = pd.cut(loans[0]["debt"], [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    assert LinearClassifier().fit(loans[0], y).classes_.tolist() == ["high", "low", "mid"]


def test_a_files_declared_order_sets_the_positive_class_of_the_explanations(loans, command):
    X, y = loans
    X.assign(y=y.astype(pd.CategoricalDtype(["good", "bad"], True))).to_parquet("loans.parquet")
    command("fit", "loans.parquet", "--alpha", 0, "--holdout", 0, "--out", "model")
    assert load("model").classes_.tolist() == ["bad", "good"]
    parts = pd.read_csv(io.StringIO(command("predict", "model", "loans.parquet", "--explain").out))
    peer = sm.Logit(y == "bad", sm.add_constant(X)).fit(disp=0)
    assert_allclose(parts[["intercept", "debt", "age"]].sum(axis=1), peer.fittedvalues, 1e-6)


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_explanations_are_of_the_positive_class(loans, positive):
    X, y = loans
    parts = LinearClassifier(alpha=0, positive=positive).fit(X, y).explain(X)
    peer = sm.Logit(y == positive, sm.add_constant(X)).fit(disp=0)
    assert_allclose(parts[X.columns], (X - X.mean()) * peer.params[1:], 1e-6)
    assert_allclose(parts.sum(axis=1), peer.fittedvalues, 1e-6)


@pytest.mark.parametrize(
    ("settings", "classes", "message"),
    [
        ({"positive": 7}, 2, "one of 0, 1, not 7"),
        ({"threshold": 1}, 2, "between 0 and 1"),
        ({"threshold": 0.3}, 3, "need two classes"),
    ],
)
def test_mistakes(loans, settings, classes, message):
    with pytest.raises(TFRegressError, match=message):
        LinearClassifier(**settings).fit(loans[0], np.arange(400) % classes)


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_the_commands(loans, command, positive):
    X, y = loans
    X.assign(y=y).to_csv("loans.csv", index=False)
    options = "--positive", positive, "--threshold", 0.3, "--holdout", 0
    report = command("fit", "loans.csv", *options).out
    assert f"{positive!r} against" in report and "above 0.3" in report
    assert f"{np.mean(y == 'bad'):.1%} are 'bad'" in report and "positive class" in report
    answers = pd.read_csv(io.StringIO(command("predict", "saved_models/loans", "loans.csv").out))
    chosen = answers["prediction"] == positive
    assert_array_equal(chosen, answers[f"probability_{positive}"] > 0.3)
    record = json.loads(command("show", "saved_models/loans", "--json").out)
    scored = json.loads(command("evaluate", "saved_models/loans", "loans.csv", "--json").out)
    for scores in (record["metrics"], scored["metrics"]):
        assert scores["recall"] == pytest.approx(metrics.recall_score(y == positive, chosen))
        assert scores["precision"] == pytest.approx(metrics.precision_score(y == positive, chosen))
    assert (record["coefficients"]["debt"] > 0) == (positive == "bad")
