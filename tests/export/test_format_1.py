"""Run folders of the first release open whole, and give the answers that it gave."""

import io
import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

from tfregress import load

FOLDERS = Path(__file__).parent / "format_1"
NEW = FOLDERS / "new.csv"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning"),
    pytest.mark.parametrize(
        "name", ["categories", "dates", "polynomial", "softmax", "no_intercept", "descent"]
    ),
]


def expected(name):
    return pd.read_csv(FOLDERS / name / "predictions.csv")


def assert_answers(name, prediction, probabilities=None):
    then = expected(name)
    if then.shape[1] == 1:
        assert_allclose(prediction, then["prediction"], rtol=1e-11)
    else:
        assert list(prediction) == list(then["prediction"])
        assert_allclose(probabilities, then.iloc[:, 1:], rtol=1e-10)


def assert_predicts(name, model):
    rows = pd.read_csv(NEW)
    chances = model.predict_proba(rows) if hasattr(model, "classes_") else None
    assert_answers(name, model.predict(rows), chances)
    then = pd.read_csv(FOLDERS / name / "summary.csv")
    assert_frame_equal(model.summary().reset_index()[then.columns], then, rtol=1e-10)


def assert_serves(name, folder):
    rows = pd.read_csv(NEW).fillna({"town": ""})
    names = json.loads((folder / "run.json").read_bytes())["inputs"]
    loaded = tf.saved_model.load(str(folder))
    inputs = {served: tf.constant(rows[column].to_numpy()) for column, served in names.items()}
    answers = loaded.signatures["serving_default"](**inputs)
    prediction = answers["prediction"].numpy()
    labels = prediction.astype(str) if prediction.dtype == object else prediction
    assert_answers(name, labels, answers.get("probabilities"))


def assert_keras_predicts(name, folder):
    rows, schema = pd.read_csv(NEW), json.loads((folder / "schema.json").read_bytes())
    rows["sold"] = rows["sold"].to_numpy("datetime64[D]").astype(float)
    numbers = rows[[column for column in schema["columns"] if column != "town"]].to_numpy()
    codes = pd.Index(schema["levels"]["town"]).get_indexer(rows["town"].fillna(""))
    model = keras.saving.load_model(folder / "model.keras")
    eta = model((tf.constant(numbers), tf.constant(codes[:, None], tf.int32))).numpy()
    if schema["classes"] is None:
        return assert_answers(name, eta[:, 0])
    chances = special.expit(eta * [-1, 1]) if eta.shape[1] == 1 else special.softmax(eta, axis=1)
    return assert_answers(name, np.array(schema["classes"])[chances.argmax(axis=1)], chances)


def test_load(name):
    assert_predicts(name, load(FOLDERS / name))


def test_the_commands(name, command):
    answers = pd.read_csv(io.StringIO(command("predict", FOLDERS / name, NEW).out))
    assert_frame_equal(answers, expected(name), rtol=1e-10)
    then = json.loads((FOLDERS / name / "scores.json").read_bytes())["metrics"]
    now = json.loads(command("evaluate", FOLDERS / name, NEW, "--json").out)["metrics"]
    assert {score: now[score] for score in then} == pytest.approx(then)
    report = command("show", FOLDERS / name).out
    assert all(part in report for part in ("Rows:     120", "Area (m2)", "town", "baseline"))


def test_the_saved_model_and_the_keras_file(name):
    assert_serves(name, FOLDERS / name / "1")
    assert_keras_predicts(name, FOLDERS / name / "1")


def test_a_new_export(name, tmp_path):
    folder = load(FOLDERS / name).export(tmp_path)
    assert_predicts(name, load(folder))
    assert_serves(name, folder)
    assert_keras_predicts(name, folder)
