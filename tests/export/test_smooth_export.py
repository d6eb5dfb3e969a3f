"""Smooth terms in run folders, in the SavedModel, from streams, on workers and in the commands."""

import io
import json
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tests.processes import finish, program, workers
from tests.serve.client import Server
from tests.smooth_tables import EVERY_KIND, rows, target
from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.rows.runtime import Progress

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]


def strange_rows(rng):
    new, _ = rows(rng, 40)
    new.loc[:3, "a"], new.loc[2:5, "b"] = [1e300, -1e300, np.nan, 2], [np.nan, -7, 1e9, 0]
    new.loc[5:9, "c"], new.loc[8:11, "h"] = "unseen", "unseen"
    new.loc[11:14, "k"] = [-1, 2.5, 1e300, np.nan]
    new.loc[18:19, ["a", "k"]] = [[np.inf, -np.inf], [-np.inf, np.inf]]
    new.loc[15:17, "d"] = pd.to_datetime(["1700-03-01", "2250-12-31", None])
    return new


def as_sent(frame):
    return frame.assign(d=frame.d.dt.strftime("%Y-%m-%dT%H:%M:%S").fillna(""))


@pytest.mark.parametrize("kind", ["gaussian", "softmax"])
def test_the_run_folder_and_the_saved_model_predict_the_same(rng, tmp_path, kind):
    (frame, eta), new = rows(rng, 600), strange_rows(rng)
    eta = eta + frame.a * frame.b + (frame.c == "q") * (frame.h == "u") + frame.d.dt.day_of_week / 5
    eta = (eta + np.cos(frame.d.dt.hour / 24 * 2 * np.pi)).to_numpy()
    model = LinearClassifier(alpha=0) if kind == "softmax" else LinearRegressor()
    model.set_params(formula=EVERY_KIND).fit(frame, target(rng, eta, kind))
    method, output = ("predict", "prediction")
    if kind == "softmax":
        method, output = "predict_proba", "probabilities"
    expected, folder = getattr(model, method)(new), model.export(tmp_path)
    assert np.abs(expected).max() < np.abs(eta).max() + 2

    loaded = load(folder)
    assert_allclose(getattr(loaded, method)(new), expected, 1e-12)
    assert_frame_equal(loaded.explain(new), model.explain(new))
    assert_frame_equal(loaded.summary(), model.summary())
    assert_frame_equal(loaded.test_terms(), model.test_terms())
    if kind == "gaussian":
        assert_allclose(loaded.predict_interval(new), model.predict_interval(new), 1e-12)

    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    cells = {name: tf.constant(column.to_numpy()) for name, column in as_sent(new).items()}
    assert_allclose(served(**cells)[output], expected, atol=1e-9, rtol=0)
    block = model.run_.predictor.encode(new)
    logits = keras.saving.load_model(folder / "model.keras")((block.numbers, block.codes))
    assert_allclose(logits, model.run_.predictor.block_eta(block), atol=1e-9, rtol=0)


def test_a_dataset_equals_a_frame(rng):
    frame, eta = rows(rng, 20_000)
    frame, y = frame.drop(columns="d"), target(rng, eta, "poisson")
    columns = {name: cells.to_numpy() for name, cells in frame.items()}
    dataset = tf.data.Dataset.from_tensor_slices((columns, y)).batch(999)
    model = LinearRegressor(family="poisson", formula="s(a) + s(b, by=c) + shrunk(k) + missing(z)")
    assert_allclose(model.fit(dataset).predict(frame), model.fit(frame, y).predict(frame), 1e-6)


def test_the_commands_and_the_server(rng, command, tmp_path):
    (frame, eta), new = rows(rng, 500), as_sent(strange_rows(rng)[:18])
    frame.assign(y=(y := target(rng, eta, "gaussian"))).to_parquet("rows.parquet")
    new.assign(y=0.5).to_csv("new.csv", index=False)
    model = LinearRegressor(formula=EVERY_KIND).fit(frame, y)
    arguments = ["rows.parquet", "--formula", EVERY_KIND, "--data-memory", 0, "--out", "model"]
    report = command("fit", *arguments).out
    assert "shrunk(k)" in report
    assert report == command("show", "model").out

    with closing(Server(tmp_path / "model", tmp_path / "log")) as server:
        answers = command("predict", "model", "new.csv", "--explain", "--interval", 0.9).out
        answers = pd.read_csv(io.StringIO(answers))
        assert_allclose(answers["prediction"], expected := model.predict(new), atol=1e-6)
        assert_allclose(answers.iloc[:, 1:3], model.predict_interval(new), atol=1e-6)
        assert_allclose(answers.iloc[:, 3:].sum(axis=1), expected, atol=1e-6)
        scores = json.loads(command("evaluate", "model", "new.csv", "--json").out)["metrics"]
        assert scores["mae"] == pytest.approx(np.abs(expected - 0.5).mean())
        server.wait_until_ready()
        served = server.predict(instances=new.to_dict("records"))
        assert_allclose(served["predictions"], expected, atol=1e-6)


def test_the_comparison_with_keras_and_a_path(rng, command):
    frame, eta = rows(rng, 60)
    frame.assign(y=target(rng, eta, "gaussian")).to_csv("rows.csv", index=False)
    for formula in ("s(a, k=5) + b", "s(a, k=5)"):
        arguments = ["rows.csv", "--formula", formula, "--alpha", "cv", "--out", "model"]
        command("fit", *arguments, *["--compare"] * ("b" in formula))
    compared = load("model/1").run_.record.compare
    assert compared["keras_loss"] == pytest.approx(compared["loss"], rel=0.03)


@pytest.mark.parametrize("options", [["--family", "huber"], ["--alpha", "cv", "--l1-ratio", 1]])
def test_a_resumed_run_equals_an_unbroken_one(rng, command, monkeypatch, options):
    frame, eta = rows(rng, 200)
    frame.assign(y=target(rng, eta, "gaussian")).to_csv("rows.csv", index=False)
    arguments = ["fit", "rows.csv", "--formula", "s(a, k=6) + b", "--holdout", 0, *options]
    passes, limit = [], [np.inf]

    def count(_):
        passes.append(1)
        if len(passes) > limit[0]:
            raise KeyboardInterrupt

    for kind in (Progress, *Progress.__subclasses__()):
        monkeypatch.setattr(kind, "pass_done", count)
    command(*arguments, "--out", "unbroken")
    limit[0] = 1.6 * len(passes)
    command(*arguments, "--out", "resumed", "--checkpoint-every", 0, fails=True)
    assert not Path("resumed/1").exists()
    limit[0] = np.inf
    assert "no checkpoint" not in command(*arguments, "--out", "resumed", "--resume").err
    assert_allclose(load("resumed").predict(frame), load("unbroken").predict(frame), atol=1e-9)


IN_SCOPE = """
    import numpy as np, tensorflow as tf
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    from tests.smooth_tables import EVERY_KIND, rows, target
    from tfregress import GradientDescent, LinearClassifier, LinearRegressor

    rng, rank = np.random.default_rng(0), strategy.cluster_resolver.task_id
    frame, eta = rows(rng, 300)
    small, descent = "s(a, k=5) + b + shrunk(c)", GradientDescent(0.1, epochs=5)
    for model, kind, cut in [
        (LinearRegressor(formula=EVERY_KIND, cluster="k"), "gaussian", 100),
        (LinearRegressor(formula=EVERY_KIND, family="poisson", cluster="k"), "poisson", 300),
        (LinearClassifier(formula=small), "softmax", 0),
        (LinearRegressor(formula=small, family="quantile:0.5"), "gaussian", 100),
        (LinearRegressor(formula=small, alpha="cv", folds=2), "gaussian", 100),
        (LinearRegressor(formula=small, alpha=0.1, l1_ratio=1, solver=descent), "gaussian", 100),
    ]:
        y, share = target(rng, eta, kind), [slice(cut), slice(cut, None)][rank]
        expected = model.fit(frame, y).summary().iloc[:, :2]
        with strategy.scope():
            model.fit(frame[share], y[share])
        np.testing.assert_allclose(model.summary().iloc[:, :2], expected, atol=1e-5)
"""


def test_uneven_workers_and_one_with_no_rows():
    with workers(program(IN_SCOPE), 2) as processes:
        for process in processes:
            finish(process)
