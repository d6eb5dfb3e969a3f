"""A formula's model in a run folder, in the SavedModel, from a stream and from the commands."""

import io
import json

import keras
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.processes import TFREGRESS, finish, workers
from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.reports.effects.ranking import Effects

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

EVERY_KIND = "poly(year, 2) + b + sqrt(b):a + log(a) * g + poly(b, 2):h + g * C(k, reference=6)"


@pytest.mark.parametrize("kind", ["log target", "no numbers", "softmax"])
def test_the_run_folder_and_the_saved_model_predict_the_same(table, tmp_path, kind):
    table["label"] = pd.qcut(table.price, 3, labels=False)
    model = {
        "log target": LinearRegressor(formula=f"log(price) ~ {EVERY_KIND}"),
        "no numbers": LinearRegressor(family="poisson", formula="price ~ 0 + g:h"),
        "softmax": LinearClassifier(formula=f"label ~ {EVERY_KIND}"),
    }[kind].fit(table)
    new = table[:40].copy()
    new.loc[:5, "a"], new.loc[3:9, "g"], new.loc[8:12, "k"] = np.nan, "unseen", 5
    method, output = ("predict", "prediction")
    if kind == "softmax":
        method, output = "predict_proba", "probabilities"
    expected, folder = getattr(model, method)(new), model.export(tmp_path)
    assert_allclose(getattr(load(folder), method)(new), expected, 1e-12)
    pd.testing.assert_frame_equal(load(folder).explain(new), model.explain(new))
    assert load(folder).formula_ == model.formula

    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    names = model.run_.predictor.schema.names
    cells = {name: tf.constant(new.astype({"k": str})[name].to_numpy()) for name in names}
    assert_allclose(served(**cells)[output], expected, 1e-9)
    if kind == "softmax":
        with pytest.raises(tf.errors.InvalidArgumentError, match="column a must be above 0"):
            served(**cells | {"a": tf.zeros(40, tf.float64)})
        rows = model.run_.predictor.encode(new)
        logits = keras.saving.load_model(folder / "model.keras")((rows.numbers, rows.codes))
        assert_allclose(logits, model.decision_function(new), atol=1e-9)


def test_a_dataset_equals_a_frame(table):
    columns = {name: cells.to_numpy() for name, cells in table.drop(columns="price").items()}
    dataset = tf.data.Dataset.from_tensor_slices((columns, table.price.to_numpy())).batch(64)
    model = LinearRegressor(formula=f"log(price) ~ {EVERY_KIND}")
    assert_allclose(model.fit(dataset).predict(table), model.fit(table).predict(table), 1e-9)


def test_the_commands_fit_show_predict_and_evaluate(table, command):
    table.insert(0, "unit cost", table.pop("b"))
    table.assign(note="x").to_csv("sales.csv", index=False)
    formula = 'log(price) ~ log(a) * C(g, reference="r") + `unit cost` + C(k)'
    report = command("fit", "sales.csv", "--formula", formula, "--data-memory", "1KB").out
    assert report == command("show", "saved_models/sales").out
    assert all(part in report for part in (formula, "log(a):g=q", "against g=r", "for bias"))
    assert "log(a):g=r" not in report

    peer = smf.ols("np.log(price) ~ np.log(a) * g + Q('unit cost') + C(k)", table).fit()
    expected = np.exp(peer.fittedvalues) * np.exp(peer.resid).mean()
    table.drop(columns=["h", "year"]).to_csv("new.csv", index=False)
    answers = command("predict", "saved_models/sales", "new.csv", "--explain").out
    answers = pd.read_csv(io.StringIO(answers))
    assert_allclose(answers.pop("prediction"), expected, 1e-9)
    assert_allclose(np.exp(answers.sum(axis=1)), expected, 1e-9)
    assert list(answers) == ["intercept", "unit cost", "log(a)", "g", "k", "log(a):g", "smearing"]
    scores = json.loads(command("evaluate", "saved_models/sales", "new.csv", "--json").out)
    assert scores["metrics"]["mae"] == pytest.approx(np.abs(expected - table.price).mean())

    table.assign(a=table.a.mask(table.index == 3, -1)).to_csv("bad.csv", index=False)
    for arguments in (["predict", "saved_models/sales"], ["fit", "--formula", formula]):
        error = command(*arguments, "bad.csv", fails=True).err
        assert "line 5" in error
        assert "'a' is -1, but for log it must be above 0" in error


def test_a_long_report_says_that_a_level_has_interactions_too(table):
    effects = Effects(LinearRegressor(formula="price ~ a * g + h").fit(table).run_)
    assert effects.strongest("g").meaning.endswith("before its interactions")
    assert "interactions" not in effects.strongest("h").meaning


def test_workers_equal_one_process(table, command):
    table.sort_values("g").to_csv("sales.csv", index=False)
    formula = f"log(price) ~ {EVERY_KIND}"
    with workers([*TFREGRESS, "fit", "sales.csv", "--formula", formula], 2) as processes:
        for process in processes:
            finish(process)
    expected = LinearRegressor(formula=formula).fit(table).predict(table)
    assert_allclose(load("saved_models/sales").predict(table), expected, 1e-9)
