"""Older curves keep their answers. In format 2 the ends were flat, and seasons in UTC."""

import io
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tfregress import load

HERE = Path(__file__).parent

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.fixture(params=["format_2", "format_3"])
def recorded(request):
    return HERE / request.param / "smooth"


@pytest.mark.parametrize("exported_again", [False, True])
def test_every_form_predicts_what_it_did(recorded, tmp_path, exported_again):
    new = pd.read_csv(recorded / "predictions.csv")
    then = new.pop("prediction")
    folder = load(recorded).export(tmp_path) if exported_again else recorded / "1"
    model = load(folder)
    assert_allclose(model.predict(new), then, rtol=1e-12)
    explained = pd.read_csv(recorded / "explained.csv")
    assert_frame_equal(model.explain(new), explained, rtol=1e-10, check_names=False)

    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    served = serve(**{name: tf.constant(cells.to_numpy()) for name, cells in new.items()})
    assert_allclose(served["prediction"], then, rtol=1e-9)
    rows = model.run_.predictor.encode(new)
    layers = keras.saving.load_model(folder / "model.keras")
    eta = layers((rows.numbers, rows.codes) if layers.categories else rows.numbers)[:, 0]
    means = np.exp(eta + explained.smearing) if "smearing" in explained else eta
    assert_allclose(means, then, rtol=1e-9)


def test_the_command_predicts_what_it_did(recorded, command):
    answers = pd.read_csv(
        io.StringIO(command("predict", recorded, recorded / "predictions.csv").out)
    )
    then = pd.read_csv(recorded / "predictions.csv")
    assert_allclose(answers.prediction, then.prediction, rtol=1e-10)


def test_intervals_that_follow_the_noise_are_what_they_were():
    recorded = HERE / "format_3" / "smooth"
    new = pd.read_csv(recorded / "predictions.csv").drop(columns="prediction")
    assert_allclose(load(recorded).predict_interval(new), pd.read_csv(recorded / "bounds.csv"))
