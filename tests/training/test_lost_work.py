"""A divergence, a bad batch or Ctrl-C leaves the last good weights and the history."""

import itertools
import os
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose

import tfregress
from tests.processes import needs_signals
from tests.training.keras_programs import GAN, X, Y, dense, sliced
from tests.training.models import flat
from tfregress import DivergenceError, TFRegressError

pytestmark = pytest.mark.slow

SGD = keras.optimizers.SGD


def compiled(rate=0.02):
    keras.utils.set_random_seed(0)
    model = dense(1, hidden=None)
    model.compile(SGD(rate), "mse")
    return model


def by_keras(epochs, data=None):
    model = compiled()
    history = model.fit(data or sliced(X, Y), epochs=epochs, shuffle=False, verbose=0)
    return flat(model), history.history["loss"]


def by_train(model, data, **options):
    return tfregress.train(model, data, **options)


def by_fit(model, data, **options):
    return tfregress.fit(model, data, verbose=0, **options)


@pytest.mark.parametrize("train", [by_train, by_fit])
@pytest.mark.parametrize("size", [16, 70])
@pytest.mark.parametrize("mapped", [False, True], ids=["arrays", "dataset"])
def test_a_spike_after_twenty_good_epochs(train, size, mapped):
    data = sliced(X, Y, size=size)
    rate = keras.optimizers.schedules.PiecewiseConstantDecay([20 * len(data) - 1], [0.02, 1e4])
    model = compiled(rate)
    with pytest.raises(DivergenceError, match=r"1e\+04 is too high") as caught:
        train(model, data.map(lambda x, y: (x, y)) if mapped else data, epochs=40)
    weights, losses = by_keras(20, data)
    assert_allclose(flat(model), weights, atol=1e-5)
    assert int(model.optimizer.iterations) == 20 * len(data)
    assert_allclose(caught.value.history["loss"][:20], losses, 1e-5)
    assert_allclose(model.history.history["loss"][:20], losses, 1e-5)


def test_a_slow_climb_goes_back_to_before_it():
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, use_bias=False)])
    x, y = np.ones((2, 1), "float32"), np.array([4, 6], "float32")  # The least loss is 1.
    rate = keras.optimizers.schedules.PiecewiseConstantDecay([3], [0.3, 1.05])
    with pytest.raises(DivergenceError) as caught:
        tfregress.train(model, tfregress.batches(x, y), "mse", SGD(rate), 500)
    assert caught.value.run.evaluate()["loss"] < 2.5


@pytest.mark.parametrize("train", [by_train, by_fit])
@pytest.mark.parametrize("row", [0, 40, 69])
def test_a_nan_in_epoch_fifteen_names_its_batch(train, row, tmp_path):
    epochs = itertools.count(1)

    def generate():
        x = X.copy()
        x[row, 1] = np.nan if next(epochs) == 15 else x[row, 1]
        yield from sliced(x, Y)

    model = compiled()
    data = tf.data.Dataset.from_generator(generate, output_signature=sliced(X, Y).element_spec)
    with pytest.raises(TFRegressError, match=f"NaN .* batch {row // 16 + 1} of epoch 15") as caught:
        train(model, data, epochs=20)
    weights, losses = by_keras(14)
    assert_allclose(flat(model), weights, atol=1e-5)
    assert_allclose(caught.value.history["loss"], losses, 1e-5)
    loaded = tfregress.load(model.history.run.export(tmp_path))
    assert_allclose(loaded.predict(X), model(X), atol=1e-5)


def test_a_nan_in_shuffled_arrays_names_its_batch():
    model, x = compiled(), X.copy()
    x[33, 0] = np.inf
    first = [np.isinf(rows).any() for rows, _ in tfregress.batches(x, Y, 8)].index(True)
    with pytest.raises(TFRegressError, match=f"batch {first + 1} of epoch 1"):
        tfregress.train(model, tfregress.batches(x, Y, 8), epochs=50)


@needs_signals
@pytest.mark.parametrize("train", [by_train, by_fit])
def test_ctrl_c_keeps_the_weights_and_the_history(train):
    def interrupt(epoch, _):
        if epoch == 5:
            os.kill(os.getpid(), signal.SIGINT)

    model, callbacks = compiled(), [keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)]
    with pytest.raises(KeyboardInterrupt) as caught:
        train(model, sliced(X, Y), epochs=20, callbacks=callbacks)
    weights, losses = by_keras(5)
    assert_allclose(flat(model), weights, atol=1e-5)
    assert_allclose(
        [caught.value.history["loss"], model.history.history["loss"]], [losses] * 2, 1e-5
    )
    assert model.history.run.stop == "was interrupted"


@pytest.mark.filterwarnings("error::tfregress.TFRegressWarning")
@pytest.mark.parametrize("score_start", [False, True])
def test_batch_statistics_that_have_not_settled_are_no_divergence(score_start):
    head = layers.Dense(1, kernel_initializer="zeros")
    model, data = keras.Sequential([layers.BatchNormalization(), head]), sliced(100 * X + 500, Y)
    run = tfregress.train(model, data, "mse", SGD(0.1), 2, score_start=score_start)
    assert run.stop == "ran all epochs"
    assert np.abs(head.kernel).max() > 1


def test_fit_goes_through_a_spike_that_passes():
    def fitted(fit):
        (model := compiled()).compile(keras.optimizers.Adam(), "mse")
        rates = keras.callbacks.LearningRateScheduler(
            lambda epoch: [0.01, 30.0, 3.0][min(epoch, 2)]
        )
        return fit(model, sliced(X, Y), epochs=40, callbacks=[rates], shuffle=False, verbose=0)

    losses = fitted(tfregress.fit).history["loss"]
    assert max(losses) > 1e4 * losses[0] > losses[-1]
    assert_allclose(losses[:5], fitted(keras.Model.fit).history["loss"][:5], 1e-3)


def test_terminate_on_nan_ends_the_run_without_an_error():
    rate = keras.optimizers.schedules.PiecewiseConstantDecay([9], [0.02, 1e20])
    model = compiled(rate)
    history = by_fit(model, sliced(X, Y), epochs=9, callbacks=[keras.callbacks.TerminateOnNaN()])
    assert np.isfinite(history.history["loss"]).tolist() == [True, True, False]
    assert_allclose(flat(model), by_keras(2)[0], atol=1e-5)


def test_a_gan_that_blows_up_keeps_finite_weights():
    rate = keras.optimizers.schedules.PiecewiseConstantDecay([14], [0.02, 3e38])
    (model := GAN()).compile(SGD(rate), SGD(rate))
    with pytest.raises(DivergenceError, match="no longer finite"):
        by_fit(model, sliced(X), epochs=9)
    assert np.isfinite(flat(model)).all()
    assert len(model.history.history["d_loss"]) == 3


def test_a_loss_that_a_callback_warms_up_has_not_diverged():
    def fitted(fit):
        model, share = compiled(), tf.Variable(1e-6)
        model.compile(SGD(0.02), lambda y, output: share * (y - output) ** 2)
        warm = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: share.assign(1.0))
        fit(model, sliced(X, Y), epochs=2, callbacks=[warm], shuffle=False, verbose=0)
        return flat(model)

    assert_allclose(fitted(tfregress.fit), fitted(keras.Model.fit), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The step changed none")
def test_runs_without_a_loss_or_a_whole_epoch_export(tmp_path):
    model = compiled()
    run = tfregress.train(model, sliced(X), epochs=2, step=lambda x: {"size": tf.norm(x)})
    assert (run.export(tmp_path) / "loss.png").exists()
    with pytest.raises(TFRegressError, match="NaN") as caught:
        by_fit(model, sliced(X, np.nan * Y))
    assert_allclose(tfregress.load(caught.value.run.export(tmp_path)).predict(X), model(X), 1e-5)
