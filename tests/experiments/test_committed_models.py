"""The committed run folders are format 1 as released. They must open in every later release."""

import json

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.processes import ROOT, python
from tfregress import load
from tfregress.experiments import TITLES

MODELS = ROOT / "saved_models"
TENSORFLOW_ALONE = """
    import json, sys
    import tensorflow as tf
    answers = []
    for folder in sys.argv[1:]:
        model = tf.saved_model.load(folder)
        serve = model.signatures["serving_default"]
        specs = serve.structured_input_signature[1]
        outputs = serve(**{k: 3 * tf.ones([1, *v.shape[1:]], v.dtype) for k, v in specs.items()})
        answers.append(outputs.get("probabilities", outputs["prediction"]).numpy().tolist())
    assert "tfregress" not in sys.modules
    print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def served():
    out = python(TENSORFLOW_ALONE, *(MODELS / name / "1" for name in TITLES)).stdout
    return dict(zip(TITLES, json.loads(out), strict=True))


@pytest.mark.parametrize("name", TITLES)
def test_each_opens_whole_and_answers_alike(served, name):
    model = load(MODELS / name / "1")
    row = np.full((1, model.n_features_in_), 3.0)
    logits = keras.saving.load_model(MODELS / name / "1/model.keras")(row)
    assert not model.run_.record.data["standin"]
    assert model.history_["step"].iloc[-1] == model.history_["step"].max() >= 50
    assert_allclose(served[name], getattr(model, "predict_proba", model.predict)(row), atol=1e-12)
    assert_allclose(
        np.ravel(logits), getattr(model, "decision_function", model.predict)(row).ravel()
    )


def test_they_answer_in_the_targets_own_units(served):
    assert_allclose(load(MODELS / "house_prices/1").predict([[1650, 3]]), 293_251.858)
    assert_allclose(served["population_profit"], 3 * 1.1930336 - 3.8957808, rtol=1e-6)
    assert_allclose(served["quadratic_feature"], 9 * 1.002765 + 0.370147, rtol=1e-6)
