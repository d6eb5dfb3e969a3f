"""The committed lessons open whole: today's, and some that the first release wrote."""

import json

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tfregress.experiments.line_plus_network import Correction, Line

from tests.processes import ROOT, python
from tfregress import load
from tfregress.experiments import TITLES

pytestmark = pytest.mark.slow

CURRENT, FIRST = ROOT / "saved_models", ROOT / "tests/export/format_1_lessons"
NETWORK = CURRENT / "line_plus_network/1"
FOLDERS = [*(CURRENT / name / "1" for name in TITLES), *sorted(FIRST.glob("*/1"))]
LINEAR = [folder for folder in FOLDERS if folder != NETWORK]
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
    out = python(TENSORFLOW_ALONE, *FOLDERS).stdout
    return dict(zip(FOLDERS, json.loads(out), strict=True))


@pytest.mark.parametrize("folder", LINEAR, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_each_opens_whole_and_answers_alike(served, folder):
    model = load(folder)
    row = np.full((1, model.n_features_in_), 3.0)
    logits = keras.saving.load_model(folder / "model.keras")(row)
    assert not model.run_.record.data["standin"]
    assert model.history_["step"].iloc[-1] == model.history_["step"].max() >= 50
    assert_allclose(served[folder], getattr(model, "predict_proba", model.predict)(row), atol=1e-12)
    assert_allclose(
        np.ravel(logits), getattr(model, "decision_function", model.predict)(row).ravel()
    )


def test_so_does_the_network_whose_layers_its_lesson_defines(served):
    layers = {"Line": Line, "Correction": Correction}
    row = np.array([[3.0]])
    assert_allclose(served[NETWORK], load(NETWORK).predict(row), 1e-6)
    assert_allclose(served[NETWORK], load(NETWORK).to_keras(layers)(row), 1e-5)
    assert_allclose(load(NETWORK).predict([[0.5]]), 5, atol=0.3)  # The top of the bump.


@pytest.mark.parametrize("models", [CURRENT, FIRST], ids=["current", "format 1"])
def test_they_answer_in_the_targets_own_units(served, models):
    assert_allclose(load(models / "house_prices/1").predict([[1650, 3]]), 293_251.858)
    assert_allclose(served[models / "population_profit/1"], 3 * 1.1930336 - 3.8957808, rtol=1e-6)
    assert_allclose(served[models / "quadratic_feature/1"], 9 * 1.002765 + 0.370147, rtol=1e-6)


@pytest.mark.parametrize("name", TITLES)
def test_the_current_ones_have_their_reports_and_figures(name):
    files = {path.name for path in (CURRENT / name / "1").iterdir()}
    assert {"report.html", "loss.png"} < files
