"""Run folders of format 4 keep their answers, their tables and their training distributions."""

from pathlib import Path

import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tfregress import assess, load

FOLDERS = Path(__file__).parent / "format_4"
NEW = pd.read_csv(FOLDERS / "new.csv")

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.mark.parametrize("exported_again", [False, True])
@pytest.mark.parametrize("name", ["tariff", "network"])
def test_a_folder_answers_as_it_did(name, exported_again, tmp_path):
    folder = load(FOLDERS / name).export(tmp_path) if exported_again else FOLDERS / name / "1"
    then = pd.read_csv(FOLDERS / name / "answers.csv")
    model = load(folder)
    assert_allclose(model.predict(NEW), then["prediction"], rtol=1e-9)
    assert_allclose(model.predict_interval(NEW), then[["low", "high"]], rtol=1e-9)
    reasons = model.explain(NEW, by="column")
    assert ("network" in reasons) == (name == "network")
    assert_allclose(reasons, then[reasons.columns], atol=1e-9)

    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    inputs = {column: tf.constant(NEW[column].to_numpy()) for column in ["age", "power", "make"]}
    assert_allclose(serve(**inputs)["prediction"], then["prediction"], rtol=1e-9)


def test_the_tables_and_the_drift_are_what_they_were():
    model = load(FOLDERS / "tariff")
    then = pd.read_csv(FOLDERS / "tariff/tables.csv", index_col=[0, 1])
    assert_allclose(pd.concat(model.tables())[then.columns], then, atol=1e-9)
    then = pd.read_csv(FOLDERS / "tariff/drift.csv", index_col=0)
    assert_allclose(assess(model, NEW, NEW["cost"]).drift["psi"], then["psi"], rtol=1e-9)
