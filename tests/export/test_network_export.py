"""The run folder of any Keras model."""

import json

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.problems import houses
from tests.processes import python
from tests.training.models import Gain, flat, network, regression
from tfregress import LinearRegressor, TFRegressError, TFRegressWarning, batches, load, train

pytestmark = pytest.mark.slow


@pytest.fixture
def trained(rng):
    x, y = regression(rng)
    options = {"validation": batches(x, y), "metrics": ["mae"]}
    return x, train(network(dropout=0.3), batches(x, y, 20), "huber", "adam", 4, **options)


def test_it_opens_in_load_and_show_and_trains_on(trained, command):
    x, run = trained
    folder = run.export("a[1]")
    loaded = load("a[1]")
    assert_allclose(loaded.predict(np.tile(x, (11, 1))), np.tile(run.model(x), (11, 1)), atol=1e-6)
    assert loaded.predict(x[:0]).shape == (0, 1)
    assert_allclose(loaded.history, run.history)
    assert {"loss.png", "model.keras", "saved_model.pb"} < {path.name for path in folder.iterdir()}
    assert '<img alt="loss" src="data:image/png' in (folder / "report.html").read_text("utf-8")
    report = command("show", "a[1]").out
    assert all(part in report for part in ("Gain", "huber", "val_mae", "features (float32 [3])"))
    assert json.loads(command("show", "a[1]", "--json").out)["settings"]["epochs"] == 4
    assert "tfregress serve" in command("predict", "a[1]", folder / "history.csv", fails=True).err

    again = loaded.to_keras({"Gain": Gain})
    assert_allclose(flat(again), flat(run.model))
    assert train(again, batches(x, x[:, 0]), "mse", "sgd", 2).export("a[1]").name == "2"
    assert_allclose(load("a[1]").predict(x), again(x), atol=1e-6)


def test_a_damaged_folder_and_rows_of_the_wrong_shape_are_refused(trained, tmp_path):
    x, run = trained
    folder = run.export(tmp_path)
    with pytest.raises(TFRegressError, match=r"\(None, 3\), not \(103, 2\)"):
        load(folder).predict(x[:, :2])
    (folder / "history.csv").write_text("step\n")
    with pytest.raises(TFRegressError, match=r"history\.csv has changed"):
        load(folder)


class TwoWays(keras.Model):
    def __init__(self, scale):
        super().__init__()
        self.scale, self.table, self.dense = (
            scale,
            keras.layers.Embedding(5, 2),
            keras.layers.Dense(1),
        )

    def call(self, x):
        hidden = self.table(x["shop id"]) * x["size"][:, None] * float(self.scale[0])
        return {"price": self.dense(hidden), "hidden": hidden}


def test_dict_inputs_and_outputs_and_a_model_that_keras_cannot_save(rng, tmp_path):
    x = {"size": rng.normal(size=30).astype("float32"), "shop id": rng.integers(0, 5, 30)}
    loss = lambda y, output: (y - output["price"][:, 0]) ** 2  # noqa: E731
    run = train(model := TwoWays(range(2, 3)), batches(x, x["size"], 8), loss, "adam")
    with pytest.warns(TFRegressWarning, match="get_config"):
        loaded = load(run.export(tmp_path))
    for name, values in loaded.predict(x).items():
        assert_allclose(values, model(x)[name], atol=1e-6)
    with pytest.raises(TFRegressError, match="int64"):
        loaded.predict(x | {"shop id": x["shop id"] + 0.5})
    with pytest.raises(TFRegressError, match="'size'"):
        loaded.predict({"shop id": x["shop id"]})


RELOAD = """
    import sys
    import {first}
    import keras, numpy as np, tensorflow as tf, tfregress

    model = keras.saving.load_model(sys.argv[1] + "/model.keras")
    model.export(sys.argv[2], verbose=False)
    x = np.ones((4, 3)), np.zeros((4, 1), np.int32)
    served = tf.saved_model.load(sys.argv[2])
    assert np.allclose(served.serve(x), model(x))
    run = tfregress.train(model, tfregress.batches(x, np.zeros(4)), "mse", "adam", 3)
    assert run.history["loss"].is_monotonic_decreasing
    print(np.allclose(tfregress.load(run.export(sys.argv[3])).predict(x), model(x)))
"""


@pytest.mark.parametrize("first", ["tfregress", "keras"])
def test_a_linear_models_keras_file_loads_after_imports_in_any_order(rng, tmp_path, first):
    folder = LinearRegressor(2, 0.1, fit_intercept=False).fit(*houses(rng)).export(tmp_path / "a")
    done = python(RELOAD.format(first=first), folder, tmp_path / "b", tmp_path / "c")
    assert done.stdout == "True\n"


def test_a_long_history_keeps_every_rare_measurement(tmp_path):
    x = np.linspace(0, 1, 8, dtype=np.float32)[:, None]
    model = keras.Sequential([keras.layers.Dense(1)])
    run = train(model, batches(x, x), "mse", "sgd", 5000, metrics=["mae"], validate_every=333)
    saved = load(run.export(tmp_path)).history
    epochs = [*range(333, 5000, 333), 5000]
    assert len(saved) < 1100
    assert saved.dropna(subset="mae")["epoch"].tolist() == epochs
    assert run.plot().axes[1].lines[0].get_xdata().tolist() == epochs
