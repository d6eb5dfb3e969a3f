"""A user's layers on top of `to_keras(raw=True)`, from training to the commands and the server."""

import asyncio
import io
import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import log_loss, mean_poisson_deviance

import tfregress
from tests.export.policies import ANSWERS, new_policies, policies
from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning
from tfregress.serve.budget import Pace
from tfregress.serve.version import Version

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Missing numbers were filled")]

ROWS, NEW = policies(), new_policies()
X = ROWS.drop(columns=ANSWERS)


def with_network(raw, inputs):
    hidden = keras.layers.Dense(8, "relu")(raw.features(X)(raw.input))
    return keras.Model(inputs, raw.output + keras.layers.Dense(raw.output.shape[1])(hidden))


def answers_everywhere(command, run):
    """Export a run. Give what `predict`, `evaluate`, `load` and `:records` make of new rows."""
    folder = run.export("model")
    NEW.to_csv("new.csv", index=False)
    predicted = command("predict", "model", "new.csv")
    assert "'Oslo'" in predicted.err
    scores = json.loads(command("evaluate", "model", "new.csv", "--json").out)
    with pytest.warns(TFRegressWarning, match="not in the network's vocabulary"):
        loaded = tfregress.load("model").predict({name: NEW[name].to_numpy() for name in NEW})
    reader = Version(folder, 1).reader
    records = json.loads(NEW.to_json(orient="records", date_format="iso", double_precision=15))
    cells = asyncio.run(reader.read(records, Pace()))
    assert reader.table.unknown(cells) == {"town": ["Oslo"], "doors": ["3"]}
    return (
        pd.read_csv(io.StringIO(predicted.out)),
        scores,
        loaded,
        reader.predictions(cells, slice(0, 40)),
    )


def test_counts_with_an_exposure(command):
    fitted = LinearRegressor(family="poisson", exposure="years").fit(X, ROWS["claims"])
    raw = fitted.to_keras(raw=True)
    model = with_network(raw, raw.input)
    model.compile("adam", raw.loss)
    history = tfregress.fit(model, ROWS, ROWS["claims"], 100, 2, verbose=0, validation_split=0.25)
    expected = np.exp(model(raw.columns(NEW)))[:, 0]

    written, scores, loaded, served = answers_everywhere(command, history.run)
    for found in (written["prediction"], loaded, served):
        assert_allclose(found, expected, 1e-5)
    assert_allclose(
        scores["metrics"]["mean_deviance"], mean_poisson_deviance(NEW["claims"], expected), 1e-5
    )
    again = tfregress.load("model").to_keras()
    assert_allclose(np.exp(again(raw.columns(NEW)))[:, 0], expected, 1e-6)


def test_three_classes_and_a_list_of_inputs(command):
    raw = LinearClassifier().fit(X, ROWS["band"]).to_keras(raw=True)
    model = with_network(raw, raw.inputs)
    model.compile("adam", raw.loss)
    history = tfregress.fit(model, dict(X), ROWS["band"].to_numpy(), 100, verbose=0)
    expected = special.softmax(model(raw.columns(NEW)), axis=1)

    written, scores, loaded, served = answers_everywhere(command, history.run)
    assert list(written) == ["prediction", "probability_3", "probability_5", "probability_9"]
    assert (written["prediction"] == np.array([3, 5, 9])[expected.argmax(axis=1)]).all()
    chances = [row["probabilities"] for row in served]
    for found in (written.iloc[:, 1:], loaded["probabilities"], chances):
        assert_allclose(found, expected, 1e-5)
    assert_allclose(scores["metrics"]["log_loss"], log_loss(NEW["band"], expected), 1e-5)


def test_a_dataset_gets_its_levels_spelt():
    frame = pd.DataFrame({"doors": pd.Categorical([2, 4, 5] * 20)})
    y = np.tile([1.0, 3, 2], 20)
    raw = LinearRegressor().fit(frame, y).to_keras(raw=True)
    model = keras.Model(raw.input, raw.output + 1)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    batches = tf.data.Dataset.from_tensor_slices(({"doors": [2, 4, 5] * 20}, y)).batch(30)
    assert_allclose(tfregress.fit(model, batches, verbose=0).history["loss"], 1, 1e-6)


class Corrected(keras.Model):
    def __init__(self, raw):
        super().__init__(autocast=False)
        self.raw, self.features, self.last = raw, raw.features(X), keras.layers.Dense(1)

    def call(self, x):
        return self.raw(x) + keras.ops.cast(self.last(self.features(x)), "float64")


@pytest.mark.filterwarnings("ignore:The SavedModel is whole")
def test_a_subclass_with_kerass_loss_and_labels_of_text(command):
    raw = LinearClassifier().fit(X, ROWS["lapsed"]).to_keras(raw=True)
    model = Corrected(raw)
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    history = tfregress.fit(model, X, ROWS["lapsed"], 100, verbose=0)
    logits = model(raw.columns(NEW))[:, 0]

    written, scores, loaded, served = answers_everywhere(command, history.run)
    for found in (written, loaded, served):
        assert_allclose(np.ravel(found), logits, atol=1e-5)
    assert_allclose(
        scores["metrics"]["log_loss"], log_loss(NEW["lapsed"], special.expit(logits)), 1e-5
    )


def test_the_features_are_standardised_numbers_and_indicators():
    frame = pd.DataFrame({"a": [1.0, 3, np.nan, 1, 3], "g": list("ppqqp")})
    features = LinearRegressor().fit(frame, np.arange(5.0)).to_keras(raw=True).features(frame)
    new = {"a": [3, np.nan, 1e9], "g": ["q", "p", "new"]}
    deviation = frame["a"].fillna(2).std(ddof=0)
    assert_allclose(features(new), [[1 / deviation, 0, 0, 1], [0, 1, 1, 0], [5, 0, 0, 0]], 1e-6)


@pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")
def test_a_network_that_equals_its_fit_is_validated_as_the_fit_is(command):
    settings = {"family": "tweedie:1.5", "exposure": "years", "offset": "known"}
    fitted = LinearRegressor(**settings).fit(X, ROWS["claims"])
    fitted.export("fit")
    raw = fitted.to_keras(raw=True)
    raw.compile(keras.optimizers.SGD(0.0), raw.loss)
    tfregress.fit(raw, X, ROWS["claims"], 400, verbose=0).run.export("network")

    expected = tfregress.assess(fitted, NEW, NEW["claims"], by="town")
    for rows in (NEW, dict(NEW)):
        found = tfregress.assess(tfregress.load("network"), rows, NEW["claims"], by="town")
        pd.testing.assert_frame_equal(found.scores, expected.scores)
        pd.testing.assert_frame_equal(found.lift, expected.lift)
    NEW.to_csv("new.csv", index=False)
    fit, network = (
        json.loads(command("evaluate", name, "new.csv", "--json").out)
        for name in ("fit", "network")
    )
    assert network["metrics"] == pytest.approx(fit["metrics"])
