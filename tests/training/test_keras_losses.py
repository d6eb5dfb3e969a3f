"""The loss, the metrics and the step are Keras's, in `train` as in `fit`."""

import json
from dataclasses import dataclass

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor

import tfregress
from tests.processes import ROOT, python
from tests.training.keras_programs import GAN, SERIES, X, Y, dense, sliced
from tests.training.models import flat
from tfregress import GradientDescent, LinearRegressor, TFRegressError, TFRegressWarning
from tfregress.families import Gaussian
from tfregress.training import step

pytestmark = pytest.mark.slow

SGD = keras.optimizers.SGD


def assert_as_keras(make, data, loss, optimizer=lambda: SGD(0.05), epochs=3, **options):
    """Train one model by `train`'s arguments, one by its compile settings, and one by Keras."""
    compiling = {name: options.pop(name) for name in ["metrics"] if name in options}
    callbacks, models = options.pop("callbacks", list), []
    for _ in range(3):
        keras.utils.set_random_seed(0)
        models.append(make())
        if not models[-1].built:
            models[-1](next(iter(data))[0])
    by_arguments, by_settings, theirs = models
    for model in (by_settings, theirs):
        model.compile(optimizer(), loss, **compiling)
    held = {"validation_data": options.get("validation"), "callbacks": callbacks()}
    expected = theirs.fit(data, epochs=epochs, shuffle=False, verbose=0, **held).history
    runs = [
        tfregress.train(
            by_arguments,
            data,
            loss,
            optimizer(),
            epochs,
            callbacks=callbacks(),
            **compiling | options,
        ),
        tfregress.train(by_settings, data, epochs=epochs, callbacks=callbacks(), **options),
    ]
    for run in runs:
        assert_allclose(flat(run.model), flat(theirs), 1e-5, 1e-5)
        for name, values in expected.items():
            assert_allclose(run.history[name], values, 1e-5, err_msg=name)
    return runs[0]


def test_a_sigmoid_on_large_inputs_keeps_its_logits():
    age = np.random.default_rng(0).uniform(20, 80, (200, 1)).astype("float32")
    data = sliced(age, (age[:, 0] > 50).astype("float32"), size=8)
    start = keras.initializers.Constant(-1)
    run = assert_as_keras(
        lambda: keras.Sequential([layers.Dense(1, "sigmoid", kernel_initializer=start)]),
        data,
        "binary_crossentropy",
        lambda: keras.optimizers.Adam(0.05),
        epochs=20,
        metrics=["accuracy"],
    )
    assert run.scores["accuracy"] > 0.85


@pytest.mark.parametrize("rows", [5, 7])
def test_targets_by_step_do_not_broadcast(rows):
    data = sliced(SERIES, SERIES[..., 0], size=rows)
    assert_as_keras(lambda: keras.Sequential([layers.Dense(1)]), data, "mse")


def heads(as_dict=True):
    x = keras.Input((4,))
    outputs = {name: layers.Dense(1, name=name)(x) for name in ("z", "a")}
    return keras.Model(x, outputs if as_dict else list(outputs.values()))


@pytest.mark.parametrize("loss", [["mse", "mae"], {"z": "mse"}, {"a": "mae", "z": "huber"}])
def test_losses_pair_with_outputs_as_in_keras(loss):
    assert_as_keras(heads, sliced(X, {"z": Y, "a": -3 * Y}), loss)


def test_a_loss_without_a_reduction_is_summed():
    loss = keras.losses.MeanSquaredError(reduction=None)
    assert_as_keras(lambda: dense(1), sliced(X, Y), loss, lambda: SGD(0.005))


class Charged(keras.Layer):
    def call(self, x):
        self.add_loss(0.01 * tf.reduce_sum(x**2, axis=1))
        return x


def test_a_vector_in_add_loss():
    make = lambda: keras.Sequential([layers.Dense(2), Charged(), layers.Dense(1)])  # noqa: E731
    assert_as_keras(make, sliced(X, Y), "mse")


class Doubled(keras.Sequential):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return 2 * super().compute_loss(x, y, y_pred, sample_weight, training)


class Mirrored(keras.Sequential):
    def train_step(self, data):
        return super().train_step((-data[0], data[1]))


@pytest.mark.parametrize("kind", [Doubled, Mirrored])
def test_a_models_own_loss_or_step_is_used(kind):
    data = sliced(X, Y)
    assert_as_keras(lambda: kind([layers.Dense(1)]), data, "mse", validation=data, metrics=["mae"])


def test_compile_settings_are_the_defaults_of_train_and_stay_the_models():
    data, models = sliced(X, (Y, -Y)), []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        models.append(heads(as_dict=False))
    ours, theirs = models
    ours.compile(own := keras.optimizers.Adam(), ["mae", "mae"], loss_weights=[1.0, 0.1])
    theirs.compile("sgd", ["mse", "mse"], loss_weights=[1.0, 0.1])
    tfregress.train(ours, data, ["mse", "mse"], "sgd", 2)
    theirs.fit(data, epochs=2, shuffle=False, verbose=0)
    assert_allclose(flat(ours), flat(theirs), atol=1e-6)
    assert (ours.optimizer, ours.loss) == (own, ["mae", "mae"])


def test_float16_scales_its_loss():
    def make():
        keras.mixed_precision.set_global_policy("mixed_float16")
        try:
            return keras.Sequential([keras.Input((4,)), layers.Dense(1, use_bias=False)])
        finally:
            keras.mixed_precision.set_global_policy("float32")

    def tiny(y, output):  # Its gradient is below the smallest float16.
        return 1e-8 * tf.square(y - output)

    run = assert_as_keras(make, sliced(X, Y), tiny, lambda: SGD(5e6))
    assert run.history["loss"].iloc[-1] < run.history["loss"].iloc[0] / 2


def test_validation_sees_the_averaged_weights():
    assert_as_keras(
        lambda: dense(1),
        sliced(X, Y),
        "mse",
        lambda: SGD(0.05, use_ema=True),
        validation=sliced(X, Y),
        callbacks=lambda: [keras.callbacks.SwapEMAWeights()],
    )


def test_a_stateful_rnn_starts_from_its_own_state():
    def make():
        rnn = layers.SimpleRNN(2, stateful=True, recurrent_initializer="identity")
        return keras.Sequential([keras.Input(batch_shape=(10, 5, 2)), rnn, layers.Dense(1)])

    assert_as_keras(make, sliced(SERIES / 10, Y, size=10), "mse")


@pytest.mark.parametrize("validation", [None, sliced(X, Y)], ids=["alone", "validated"])
def test_a_seeded_random_map_gives_the_noise_that_keras_gets(validation):
    def trained(train):
        keras.utils.set_random_seed(0)
        data = sliced(X, Y).map(lambda x, y: (x + tf.random.normal(tf.shape(x)), y))
        (model := dense(1)).compile("sgd", "mse")
        train(model, data)
        return flat(model)

    ours = trained(
        lambda model, data: tfregress.train(model, data, epochs=4, validation=validation)
    )
    theirs = trained(lambda model, data: model.fit(data, epochs=4, shuffle=False, verbose=0))
    assert_allclose(ours, theirs, atol=1e-6)


def test_an_endless_dataset_goes_on_from_epoch_to_epoch():
    seen, endless = tf.Variable(tf.zeros(1000)), tf.data.Dataset.range(1000).batch(10).repeat()

    def note(rows):
        seen.scatter_add(tf.IndexedSlices(tf.ones(tf.shape(rows)), rows))
        return {"first": rows[0]}

    run = tfregress.train(keras.Model(), endless, step=note, epochs=10, steps_per_epoch=10)
    assert (seen.numpy() == 1).all()
    assert run.history["first"].tolist() == list(range(45, 1000, 100))
    with pytest.raises(TFRegressError, match="steps_per_epoch"):
        tfregress.train(keras.Model(), endless, step=note)


def test_a_step_that_returns_a_dict_needs_no_loss_and_no_targets():
    def make():
        keras.utils.set_random_seed(0)
        (model := GAN()).compile(SGD(0.1), SGD(0.2))
        return model

    ours, theirs = make(), make()
    run = tfregress.train(ours, tfregress.batches(X, size=10, shuffle=False), step=ours.train_step)
    logs = [theirs.train_step(rows) for rows in sliced(X, size=10)]
    assert_allclose(flat(ours), flat(theirs), atol=1e-6)
    for name in ("d_loss", "g_loss"):
        assert_allclose(run.scores[name], np.mean([each[name] for each in logs]), 1e-6)


def test_a_step_that_changes_nothing_is_pointed_out():
    model = dense(1)
    with pytest.warns(TFRegressWarning, match="optimizer.apply"):
        tfregress.train(model, sliced(X, Y), step=lambda x, y: tf.reduce_mean(model(x) ** 2))


@pytest.mark.parametrize("face", ["train", "fit"])
def test_the_folder_has_the_schedule_a_callbacks_logs_and_the_optimizers_state(tmp_path, face):
    def add(epoch, logs):
        logs["twice"] = 2 * epoch

    model, adam = dense(1), keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.1, 15))
    options = {"epochs": 3, "callbacks": [keras.callbacks.LambdaCallback(on_epoch_end=add)]}
    if face == "train":
        run = tfregress.train(model, sliced(X, Y), lambda y, p: (y - p) ** 2, adam, **options)
    else:
        model.compile(adam, "mse")
        run = tfregress.fit(model, sliced(X, Y), verbose=0, **options).run
    folder = run.export(tmp_path)
    settings = json.loads((folder / "run.json").read_text())["settings"]
    assert settings["learning_rate"] == pytest.approx(0.1)
    assert settings["schedule"]["class_name"] == "CosineDecay"
    assert tfregress.load(folder).history["twice"].tolist() == [0, 2, 4]
    saved = keras.saving.load_model(folder / "model.keras").optimizer
    assert len(saved.variables) == len(adam.variables) > 2
    for loaded, own in zip(saved.variables, adam.variables, strict=True):
        assert_allclose(loaded, own)


def test_the_comparison_reports_a_fault_in_the_loop(monkeypatch):
    def difference():
        (model := dense(1)).compile("sgd", "mse")
        return tfregress.fit(model, X, Y, epochs=2, verbose=0).run.compare_with_keras()

    assert difference().weight_difference < 1e-6
    sound = step.Step.loss_and_output

    def halved(*arguments, **options):
        loss, output = sound(*arguments, **options)
        return loss / 2, output

    monkeypatch.setattr(step.Step, "loss_and_output", halved)
    faulty = difference()
    assert faulty.weight_difference > 1e-3
    assert (faulty.losses < 0.7 * faulty.keras_losses).all()


def test_the_comparison_runs_a_models_own_step_and_changes_nothing():
    (model := GAN()).compile(keras.optimizers.Adam(0.01), keras.optimizers.Adam(0.02))
    history = tfregress.fit(model, X, epochs=2, verbose=0)
    trained, comparison = flat(model), history.run.compare_with_keras()
    assert comparison.weight_difference < 1e-6
    assert_allclose(comparison.losses, comparison.keras_losses, 1e-5)
    assert ((flat(model) == trained).all(), model.history) == (True, history)


class Tilted(Gaussian):
    """An expectile: errors on one side count for more."""

    quadratic = False

    def __init__(self, tau):
        object.__setattr__(self, "tau", tau)

    def loss(self, y, eta):
        y, eta = tf.convert_to_tensor(y), tf.convert_to_tensor(eta)
        return tf.abs(self.tau - tf.cast(y < eta, eta.dtype)) * (y - eta) ** 2


@dataclass
class Pinball(tfregress.families.Family):
    tau: float

    def loss(self, y, eta):
        return tf.maximum(self.tau * (y - eta), (self.tau - 1) * (y - eta))


def test_each_family_of_ones_own_gets_its_own_descent():
    x, y = X[:, :1].astype(float), Y.astype(float)
    for tau in (0.1, 0.9):
        model = LinearRegressor(family=Tilted(tau), solver=GradientDescent(0.5)).fit(x, y)
        errors = y - model.predict(x)
        assert np.mean(np.abs(tau - (errors < 0)) * errors) == pytest.approx(0, abs=1e-8)
    model = LinearRegressor(family=Pinball(0.9), solver=GradientDescent(0.05, epochs=4000))
    expected = QuantileRegressor(quantile=0.9, alpha=0).fit(x, y).predict(x)
    assert_allclose(model.fit(x, y).predict(x), expected, atol=0.1)


TWO_DEVICES = """
    import keras, numpy as np, tensorflow as tf, tfregress
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    from tests.training.keras_programs import X, Y, sliced
    from tests.training.models import flat

    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def trained(train):
        keras.utils.set_random_seed(0)
        with strategy.scope():
            hidden = keras.layers.Dense(3, "tanh", kernel_regularizer="l2")
            model = keras.Sequential([keras.Input((4,)), hidden, keras.layers.Dense(1)])
            model.compile("sgd", keras.losses.MeanSquaredError(), metrics=["mae"])
        return model, train(model)

    def check(ours, theirs):
        (ours, history), (theirs, expected) = trained(ours), trained(theirs)
        np.testing.assert_allclose(flat(ours), flat(theirs), atol=1e-6)
        for name, values in expected.history.items():
            np.testing.assert_allclose(history.history[name], values, 1e-5, err_msg=name)
        return history

    options = dict(epochs=2, shuffle=False, verbose=0)
    arrays = dict(x=X[:67], y=Y[:67], batch_size=10, validation_data=(X[:25], Y[:25]))
    for data in (arrays, dict(x=sliced(X, Y))):
        history = check(
            lambda model: tfregress.fit(model, **data, **options),
            lambda model: model.fit(**data, **options),
        )
    loaded = tfregress.load(history.run.export("model"))
    np.testing.assert_allclose(loaded.predict(X), history.run.model.predict(X, verbose=0), 1e-5)

    def in_scope(model):
        with strategy.scope():
            loss = keras.losses.MeanSquaredError()
            return tfregress.train(model, sliced(X, Y, size=10), loss, "sgd", 2)

    check(in_scope, lambda model: model.fit(sliced(X, Y, size=10), **options))

    tf.config.experimental.enable_op_determinism()
    mapped = sliced(X, Y).map(lambda x, y: (x, y))
    line = keras.Sequential([keras.layers.Dense(1)])
    print(len(tfregress.train(line, mapped, "mse", "sgd", 3).history))
"""


def test_two_mirrored_devices_and_deterministic_operations(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert python(TWO_DEVICES, cwd=tmp_path).stdout == "3\n"
