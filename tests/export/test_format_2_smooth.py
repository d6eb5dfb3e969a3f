"""A run folder whose curves had flat ends, and whose season was in UTC, keeps its answers."""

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

FOLDER = Path(__file__).parent / "format_2" / "smooth"
THEN = pd.read_csv(FOLDER / "predictions.csv")
NEW = THEN.drop(columns="prediction")

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.mark.parametrize("exported_again", [False, True])
def test_every_form_predicts_what_it_did(tmp_path, exported_again):
    folder = load(FOLDER).export(tmp_path) if exported_again else FOLDER / "1"
    model = load(folder)
    assert_allclose(model.predict(NEW), THEN.prediction, rtol=1e-12)
    explained = pd.read_csv(FOLDER / "explained.csv")
    assert_frame_equal(model.explain(NEW), explained, rtol=1e-10, check_names=False)

    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    served = serve(**{name: tf.constant(cells.to_numpy()) for name, cells in NEW.items()})
    assert_allclose(served["prediction"], THEN.prediction, rtol=1e-9)
    numbers = model.run_.predictor.encode(NEW).numbers
    eta = keras.saving.load_model(folder / "model.keras")(numbers)[:, 0]
    assert_allclose(np.exp(eta + explained.smearing), THEN.prediction, rtol=1e-9)


def test_the_command_predicts_what_it_did(command):
    answers = command("predict", FOLDER, FOLDER / "predictions.csv").out
    assert_allclose(pd.read_csv(io.StringIO(answers)).prediction, THEN.prediction, rtol=1e-10)
