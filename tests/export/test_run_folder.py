import errno
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.problems import houses
from tests.processes import python, run
from tfregress import GradientDescent, LinearClassifier, LinearRegressor, TFRegressError, load
from tfregress.layers.text_ops import iso_days
from tfregress.runs.versions import publish, versions

pytestmark = pytest.mark.slow

X = np.arange(1000.0, 1021)[:, None]


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    return LinearRegressor().fit(X, 3 * X[:, 0] + 50000).export(tmp_path_factory.mktemp("line"))


def served(folder, **inputs):
    model = tf.saved_model.load(folder)
    tensors = {name: tf.constant(np.asarray(values)) for name, values in inputs.items()}
    return {k: v.numpy() for k, v in model.signatures["serving_default"](**tensors).items()}


def test_saved_model_cli_serves_a_line(line):
    tool = Path(sys.executable).with_name("saved_model_cli")
    options = ["--tag_set", "serve", "--signature_def", "serving_default"]
    done = run([tool, "run", "--dir", line, *options, "--input_exprs", "features=[[1010.0]]"])
    assert "[53030.]" in done.stdout


@pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")
@pytest.mark.parametrize("labels", [None, ["low", "mid", "高"], [-1, 1], [False, True], [0.5, 2]])
@pytest.mark.parametrize("columns", [["area", "town", "sold", "rooms"], ["town"]])
def test_every_interface_gives_the_same_answers(rng, tmp_path, labels, columns):
    frame, y = houses(rng)
    model = LinearRegressor(degree=2)
    if labels:
        model, y = LinearClassifier(degree=2), np.array(labels)[pd.qcut(y, len(labels)).cat.codes]
    frame.loc[:9, "town"] = None
    folder = model.fit(frame[columns], y).export(tmp_path)
    frame.loc[5:15, ["area", "sold"]], frame.loc[12:20, "town"] = None, "Hull"
    text = frame.assign(town=frame["town"].fillna(""), rooms=frame["rooms"] * 1.0)
    text["sold"] = frame["sold"].dt.strftime("%Y-%m-%d").fillna("")
    answers, loaded = served(folder, **text[columns]), load(tmp_path)

    assert_array_equal(loaded.predict(frame), model.predict(frame))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_frame_equal(loaded.history_, model.history_, check_dtype=False)
    assert loaded.get_params() == model.get_params()
    if labels:
        decode = np.vectorize(bytes.decode) if isinstance(labels[0], str) else np.asarray
        assert_allclose(answers["probabilities"], model.predict_proba(frame), atol=1e-12)
        assert_array_equal(decode(answers["prediction"]), model.predict(frame))
        assert_array_equal(decode(answers["classes"]), np.tile(model.classes_, (300, 1)))
    else:
        assert_allclose(answers["prediction"], model.predict(frame), rtol=1e-12)


def test_awkward_column_names_get_distinct_inputs(rng, tmp_path):
    names = [
        "Area (m2)",
        "unit-cost",
        "unit_cost",
        "面积",
        "Unit_Cost",
        "2020",
        "class",
        "self",
        "é",
    ]
    frame = pd.DataFrame(rng.normal(size=(30, len(names))), columns=names)
    folder = LinearRegressor().fit(frame, frame @ np.arange(len(names))).export(tmp_path)
    inputs = json.loads((folder / "run.json").read_bytes())["inputs"]
    assert list(inputs.values())[:4] == ["Area_m2", "unit_cost_3", "unit_cost", "column_4"]
    for rows in (0, 1, 7):
        answers = served(folder, **frame[:rows].rename(columns=inputs))
        assert_allclose(answers["prediction"], frame[:rows] @ np.arange(len(names)), atol=1e-12)


def test_timestamps_are_served_in_float64(tmp_path):
    t, y = 1.7e9 + np.arange(60.0)[:, None], 0.5 * np.arange(60)
    folder = LinearRegressor().fit(t, y).export(tmp_path)
    assert_allclose(served(folder, features=t)["prediction"], y, atol=1e-12)


@given(st.datetimes(), st.sampled_from(["", "Z", "+05:30", "-0800", "-03"]))
def test_served_dates_equal_numpys(moment, zone):
    hours = {"+05:30": 5.5, "-0800": -8, "-03": -3}.get(zone, 0)
    days = (np.datetime64(moment) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    found = iso_days(tf.constant([moment.isoformat() + zone, moment.date().isoformat()]), "x")
    whole = np.datetime64(moment.date()).astype(int)
    assert_allclose(found, [days - hours / 24, whole], rtol=1e-14, atol=1e-9)


@pytest.mark.parametrize("text", ["2023-02-29", "01/02/2024", "2024-13-01", "2024-01-01T25:00"])
def test_a_served_date_that_is_not_iso_is_refused(text):
    with pytest.raises(tf.errors.InvalidArgumentError, match="sold must be an ISO date"):
        iso_days(tf.constant([text]), "sold")


def test_a_cubic_loads_in_a_new_process_and_trains_on_in_keras(rng, tmp_path):
    x = rng.normal(size=(20, 1))
    solver = GradientDescent(keras.optimizers.schedules.CosineDecay(0.01, 99), epochs=20)
    model = LinearRegressor(3, alpha=0.1, solver=solver).fit(x, x[:, 0] ** 3)
    folder = model.export(tmp_path)
    script = "import sys, tfregress; print(tfregress.load(sys.argv[1]).predict([[1.5]])[0].hex())"
    assert float.fromhex(python(script, folder).stdout) == model.predict([[1.5]])[0]

    reloaded = keras.saving.load_model(folder / "model.keras")
    assert_allclose(reloaded(x)[:, 0], model.predict(x), rtol=1e-12)
    reloaded.compile("sgd", "mse")
    losses = reloaded.fit(x, x**3, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("parameters.npz", lambda data: data[:-9], "parameters.npz has changed"),
        ("saved_model.pb", None, "saved_model.pb"),
        ("run.json", None, "run.json"),
        ("run.json", lambda data: data[:99], "not valid"),
        ("run.json", lambda data: data.replace(b'"alpha"', b'"beta"'), "not valid"),
        ("run.json", lambda data: data.replace(b'"format": 4', b'"format": 99'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_folder_is_a_clear_error(line, tmp_path, name, change, cause):
    file = shutil.copytree(line, tmp_path / "1") / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(TFRegressError, match=cause):
        load(tmp_path)


def test_a_full_disk_leaves_nothing_behind(line, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = load(line)
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(TFRegressError, match="No space left"):
        model.export(line.parent)
    assert [path.name for path in line.parent.iterdir()] == ["1"]
    assert_allclose(load(line).coef_, 3)


def test_a_kill_leaves_no_version(tmp_path):
    script = """
        import os, pathlib, sys
        from tfregress.runs.versions import publish
        publish(pathlib.Path(sys.argv[1]), lambda to: ((to / "half").touch(), os._exit(0)))
    """
    python(script, tmp_path)
    assert versions(tmp_path) == []
    assert publish(tmp_path, lambda folder: (folder / "whole").touch()).name == "1"


def test_runs_at_once_get_their_own_versions(tmp_path):
    def export(number):
        return publish(tmp_path, lambda folder: (folder / "who").write_text(str(number)))

    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(export, range(40)))
    assert versions(tmp_path) == list(range(1, 41))
    assert [int((folder / "who").read_text()) for folder in folders] == list(range(40))


def test_a_version_is_no_place_to_export_to(tmp_path):
    model = LinearRegressor().fit([[0], [1]], [0, 1])
    with pytest.raises(TFRegressError, match="its parent"):
        model.export(model.export(tmp_path))


def test_the_keras_form_gives_the_same_numbers(rng):
    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    model = LinearRegressor(degree=2).fit(X, y)
    assert_allclose(model.to_keras()(X)[:, 0], model.predict(X), rtol=1e-12)
