"""A network's export keeps Keras's inputs, and is checked against the live model."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal

from tests.networks import dense, export
from tests.processes import python
from tfregress import TFRegressWarning, batches, load, train
from tfregress.errors import DataError, RunFolderError, SettingError

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).random((6, 3), np.float32)
TOKENS = np.array([[3, 1, 0, 0], [2, 2, 4, 0], [1, 4, 3, 2]], np.int32)


class Calls(keras.Model):
    """A dense layer, and then any function of its input and output."""

    def __init__(self, then=lambda x, y: y, **options):
        super().__init__(**options)
        self.then, self.dense = then, layers.Dense(2)

    def call(self, x):
        return self.then(x, self.dense(x))

    def get_config(self):
        return {}


def signature(folder):
    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    specs = serve.structured_input_signature[1]
    return {name: (spec.dtype.name, spec.shape.as_list()) for name, spec in specs.items()}


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]], ids=["bare", "list"])
def test_a_functional_model_with_one_input(tmp_path, wrap):
    x = keras.Input((3,))
    model = keras.Model(wrap(x), layers.Dense(1)(x))
    folder = train(model, batches(X, X[:, 0]), "mse", "sgd").export(tmp_path)
    assert signature(folder) == {"features": ("float32", [None, 3])}
    assert_allclose(load(folder).predict(X), model(X), atol=1e-6)


@pytest.mark.parametrize("fed", ["name", "position", "nothing"])
def test_inputs_keep_their_names_and_types(tmp_path, fed):
    user, price = keras.Input((1,), dtype="int32", name="user"), keras.Input((1,), name="price")
    model = keras.Model([user, price], layers.Embedding(5, 1)(user)[:, 0] * price)
    users, prices = np.array([[1], [4]]), np.array([[0.5], [2.5]])
    forms = {"name": {"price": prices, "user": users}, "position": (users, prices)}
    folder = export(model, forms.get(fed), tmp_path)
    assert signature(folder) == {"user": ("int32", [None, 1]), "price": ("float32", [None, 1])}
    for x in forms.values():
        assert_allclose(load(folder).predict(x), model([users, prices]), atol=1e-6)


def test_unnamed_inputs_and_outputs_are_numbered(tmp_path):
    a, b = keras.Input((3,)), keras.Input((3,))
    model = keras.Model([a, b], [a - b, layers.Dense(1)(a)])
    loaded = load(export(model, (X, 2 * X), tmp_path))
    names = [part["name"] for part in loaded.layout["inputs"] + loaded.layout["outputs"]]
    assert names == ["features_1", "features_2", "prediction_1", "prediction_2"]
    for ours, theirs in zip(loaded.predict((X, 3 * X)), model([X, 3 * X]), strict=True):
        assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("declared", [True, False])
def test_a_free_axis_takes_any_length(rng, tmp_path, declared):
    model = keras.Sequential([keras.Input((None, 2))] if declared else [])
    model.add(layers.GRU(2))
    spec = tf.TensorSpec([None, 3, 2] if declared else None)
    folder = export(model, rng.random((4, 3, 2), np.float32), tmp_path, spec=spec)
    assert signature(folder) == {"features": ("float32", [None, None, 2])}
    longer = rng.random((2, 7, 2), np.float32)
    assert_allclose(load(folder).predict(longer), model(longer), atol=1e-6)


def test_an_optional_input_that_the_data_leaves_out(tmp_path):
    class Plus(layers.Layer):
        def call(self, x, more=None):
            return x if more is None else x + more

    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b", optional=True)
    model = keras.Model({"a": a, "b": b}, Plus()(a, b))
    folder = export(model, {"a": X, "b": None}, tmp_path)
    assert_allclose(load(folder).predict({"a": X}), X)


def masked():
    embedding = layers.Embedding(5, 3, mask_zero=True)
    return keras.Sequential([keras.Input((None,)), embedding, layers.LSTM(2)]), TOKENS


def transformer():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(5, 4)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
    return keras.Model(tokens, {"next": layers.Dense(5, "softmax")(x), "state": x}), TOKENS


def text():
    words = layers.TextVectorization(vocabulary=["good", "bad"])
    pooled = [layers.Embedding(4, 2), layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((), dtype="string"), words, *pooled])
    return model, np.array(["good film", "bad"], object)


def feature_space():
    x = {"age": X[:, 0], "town": np.array(list("abcabc"), object), "rooms": np.arange(6)}
    kinds = {"age": "float_normalized", "town": "string_categorical"}
    space = keras.utils.FeatureSpace(kinds | {"rooms": "integer_categorical"})
    space.adapt(tf.data.Dataset.from_tensor_slices(x))
    return keras.Model(space.get_inputs(), layers.Dense(1)(space.get_encoded_features())), x


def mixed(policy):
    return keras.Sequential([layers.Dense(n, "gelu", dtype=policy) for n in (16, 2)]), X


RIGHT = {
    "masked": masked,
    "transformer": transformer,
    "text": text,
    "feature space": feature_space,
    "float16": lambda: mixed("mixed_float16"),
    "bfloat16": lambda: mixed("mixed_bfloat16"),
    "NaN on wild inputs": lambda: (Calls(lambda x, y: tf.math.log(x)), X),
}


@pytest.mark.parametrize("kind", RIGHT)
def test_right_models_are_exported(tmp_path, kind):
    model, x = RIGHT[kind]()
    found = load(export(model, x, tmp_path)).predict(x)
    expected = model(keras.tree.map_structure(tf.constant, x))
    for ours, theirs in zip(keras.tree.flatten(found), keras.tree.flatten(expected), strict=True):
        assert_allclose(ours, np.asarray(theirs, float), atol=0.02 if "16" in kind else 1e-5)


class Sampling(layers.Layer):
    def __init__(self, draw="generator", **options):
        super().__init__(**options)
        self.draw, self.seeds = draw, keras.random.SeedGenerator(1)
        self.dropout = layers.Dropout(0.5)

    def call(self, x):
        if self.draw == "dropout":
            return self.dropout(x, training=True)
        if self.draw == "tf":
            return x + tf.random.normal(tf.shape(x))
        if self.draw == "coin":
            return tf.cast(tf.random.uniform([tf.shape(x)[0], 1]) < 0.1, tf.float32)
        seed = self.seeds if self.draw == "generator" else None
        return x + keras.random.normal(tf.shape(x), seed=seed)


@pytest.mark.parametrize("draw", ["generator", "global", "tf", "coin", "dropout"])
def test_a_random_model_is_exported_and_keeps_its_seeds(tmp_path, draw):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2), Sampling(draw)])
    before = [variable.numpy() for variable in model.variables]
    loaded = load(export(model, X, tmp_path))
    for variable, value in zip(model.variables, before, strict=True):
        assert_array_equal(variable, value)
    if draw in ("generator", "dropout"):
        assert_allclose(loaded.predict(X), model(X), atol=1e-6)


@pytest.mark.parametrize("size", [1, 40])
def test_a_stateful_model_keeps_its_state_and_its_batch_size(rng, tmp_path, size):
    recurrent = layers.LSTM(2, stateful=True)
    model = keras.Sequential([keras.Input(batch_shape=(size, None, 1)), recurrent])
    x = rng.random((2 * size, 3, 1), np.float32)
    model(x[:size])
    before = [state.numpy() for state in recurrent.states]
    loaded = load(export(model, x[:size], tmp_path))
    assert_array_equal([state.numpy() for state in recurrent.states], before)
    assert_allclose(loaded.predict(x), np.vstack([model(x[:size]), model(x[size:])]), atol=1e-6)
    with pytest.raises(DataError, match=f"batches of {size} rows"):
        loaded.predict(x[: size - 1])


MIRRORED = """
    import sys, pathlib
    import keras, numpy as np, tensorflow as tf, tfregress
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    from tests.export.test_network_check import Sampling
    from tests.networks import export

    x = np.ones((4, 3), "float32")
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        given = keras.Input((3,))
        hidden = keras.layers.BatchNormalization()(keras.layers.Dense(8)(given))
        model = keras.Model(given, keras.layers.Dropout(0.5)(hidden))
        export(keras.Sequential([keras.Input((3,)), Sampling()]), x, pathlib.Path(sys.argv[1]))
        model.compile("adam", "mse")
        folder = export(model, x, pathlib.Path(sys.argv[1]))
    print(np.allclose(tfregress.load(folder).predict(x), model(x), atol=1e-6))
"""


def test_a_model_on_two_devices(tmp_path):
    assert python(MIRRORED, tmp_path).stdout == "True\n"


def only_eagerly(change):
    return lambda x, y: change(x, y) if tf.executing_eagerly() else y


WRONG = {
    "on a batch": lambda x, y: y + np.random.default_rng().random(),
    "above the training range": only_eagerly(lambda x, y: y * 2 if np.max(x) > 2 else y),
    "below the training range": only_eagerly(lambda x, y: y * 2 if np.min(x) < 0 else y),
    "on a single row": lambda x, y: y / (x.shape[0] or 6),
    "another length of axis 1": lambda x, y: tf.reduce_sum(y, 1) / (x.shape[1] or 4),
}


@pytest.mark.parametrize("where", WRONG)
def test_a_saved_model_that_differs_is_refused_and_leaves_nothing(rng, tmp_path, where):
    x, spec = rng.random((6, 4, 3), np.float32), tf.TensorSpec([None, None, 3])
    with pytest.raises(RunFolderError, match=f"{where}.*'prediction' holds"):
        export(Calls(WRONG[where]), x, tmp_path / "models/mine", spec=spec)
    assert list(tmp_path.iterdir()) == []


def test_a_model_that_cannot_be_called_asks_for_a_part(tmp_path):
    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.generator = dense(2)

    for model in (Pair(), dense(2)):
        with pytest.raises(SettingError, match=r"run\.export\(path, model=\.\.\.\)"):
            export(model, X, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_part_goes_by_the_shape_that_it_was_built_for(tmp_path):
    part = Calls()
    with pytest.raises(SettingError, match=r"keras\.Input"):
        export(part, None, tmp_path)
    part(X[:2])
    assert_allclose(load(export(part, None, tmp_path)).predict(X), part(X), atol=1e-6)


def own_loss(y, output):
    return (y - output) ** 2


def test_the_keras_model_comes_back_with_its_optimizer(tmp_path):
    model = dense(3)
    assert not load(export(model, X, tmp_path)).to_keras().compiled
    model.compile("adam", own_loss, metrics=["mae"])
    model.fit(X, X[:, :1], epochs=3, verbose=0)
    loaded = load(export(model, X, tmp_path))
    with pytest.warns(TFRegressWarning, match="custom_objects"):
        without_loss = loaded.to_keras()
    for again in (loaded.to_keras({"own_loss": own_loss}), without_loss):
        assert_allclose(again(X), model(X))
        for ours, theirs in zip(again.optimizer.variables, model.optimizer.variables, strict=True):
            assert_array_equal(ours, theirs)


def test_a_folder_without_the_optional_keys_predicts(tmp_path):
    given = {"size": keras.Input((), name="size")}
    model = keras.Model(given, 2 * given["size"])
    folder = export(model, {"size": X[:, 0]}, tmp_path)
    layout, record = (json.loads((folder / f"{n}.json").read_bytes()) for n in ("network", "run"))
    del layout["table"], layout["inputs"][0]["key"], layout["inputs"][0]["columns"]
    del record["files"]["network.json"]
    (folder / "network.json").write_text(json.dumps(layout))
    (folder / "run.json").write_text(json.dumps(record))
    assert_allclose(load(folder).predict(pd.DataFrame({"size": [1, 4]})), [2, 8])


@pytest.mark.parametrize(
    "history",
    [
        pd.DataFrame({"step": [5], "epoch": [1], "d_loss": [0.7]}),
        pd.DataFrame(columns=["step", "epoch"]),
        pd.DataFrame(),
    ],
)
def test_the_report_of_a_run_without_a_loss(command, tmp_path, history):
    folder = export(dense(3), None, tmp_path / "gan", history=history)
    for report in (command("show", folder).out, (folder / "report.html").read_text("utf-8")):
        assert "1 epochs" in report and "Loss" not in report and "Optimizer" not in report


def test_the_report_names_the_schedule(command, tmp_path):
    schedule = {"class_name": "CosineDecay"}
    folder = export(dense(3), X, tmp_path, optimizer="Adam", learning_rate=0.1, schedule=schedule)
    assert "Adam, learning rate 0.1, CosineDecay\n" in command("show", folder).out
