"""What people are used to from Keras `fit`, held to `fit` itself."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.training.models import flat, line, network, regression
from tfregress import DivergenceError, TFRegressError, TFRegressWarning, batches, train

pytestmark = pytest.mark.slow

layers, SGD = keras.layers, keras.optimizers.SGD
X, Y = regression(np.random.default_rng(0), 64, dtype=np.float32)
TOKENS = np.random.default_rng(0).integers(1, 9, (64, 6)) * (
    np.arange(6) < np.arange(64)[:, None] % 6 + 1
)


def tagger(masked=True):
    return keras.Sequential([layers.Embedding(9, 4, mask_zero=masked), layers.Dense(9, "softmax")])


def two_outputs():
    x = keras.Input((3,))
    return keras.Model(x, [layers.Dense(1, name=name)(x) for name in "pq"])


def half_precision():
    return keras.Sequential([layers.Dense(1, dtype="mixed_float16")])


@pytest.mark.parametrize(
    ("make", "fields", "loss"),
    [
        (tagger, (TOKENS, TOKENS), "sparse_categorical_crossentropy"),
        (
            functools.partial(tagger, False),
            (TOKENS, TOKENS, TOKENS / 4),
            "sparse_categorical_crossentropy",
        ),
        (two_outputs, (X, (Y, -Y)), keras.losses.mean_squared_error),
        (two_outputs, (X, (Y, -Y)), {"p": "mse", "q": "mae"}),
        (two_outputs, (X, (Y, -Y)), ["mse", "mae"]),
        (half_precision, (X, 200 * Y), "mse"),
    ],
    ids=["mask", "weights by step", "one function", "by name", "by position", "float16"],
)
def test_a_loss_means_what_it_does_in_fit(make, fields, loss):
    data, models = tf.data.Dataset.from_tensor_slices(fields).batch(16), []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        models.append(make())
        models[-1](fields[0])
    run = train(models[0], data, loss, SGD(0.05), 2)
    models[1].compile(SGD(0.05), loss, auto_scale_loss=False)
    fitted = models[1].fit(data, epochs=2, shuffle=False, verbose=0)
    assert_allclose(flat(models[0]), flat(models[1]), rtol=1e-4, atol=1e-6)
    assert_allclose(run.history["loss"], fitted.history["loss"], rtol=1e-4)


def test_an_index_past_an_embedding_is_an_error_however_long_the_run():
    tokens = np.vstack([TOKENS[1:], np.full(6, 500)])
    model = keras.Sequential([layers.Embedding(9, 2), layers.Flatten(), layers.Dense(1)])
    with pytest.raises(tf.errors.InvalidArgumentError, match="500"):
        train(model, batches(tokens, Y, 16), "mse", "sgd", 1000)


@pytest.mark.parametrize(("size", "rate"), [(4, 1.5), (None, 1e30)])
def test_one_epoch_can_diverge(size, rate):
    with pytest.raises(DivergenceError):
        train(keras.Sequential([layers.Dense(1)]), batches(X, Y, size), "mse", SGD(rate))


def test_rows_sorted_by_their_target_do_not_look_like_divergence():
    y = np.linspace(0, 1000, 64) ** 2
    data = tf.data.Dataset.from_tensor_slices((X, y)).batch(4).map(lambda x, y: (x, y))
    assert train(line(), data, "mse", SGD(0.01)).stop == "ran all epochs"


def test_a_gradient_that_is_not_finite_and_nan_in_validation_are_named():
    with pytest.raises(TFRegressError, match="its gradient is not"):
        train(line(), batches(X, 0 * Y), lambda y, p: tf.sqrt((y - p) ** 2), "sgd", 3)
    with pytest.raises(TFRegressError, match="NaN in the validation data"):
        train(line(), batches(X, Y), "mse", "sgd", validation=batches(X, np.nan * Y))


def test_a_function_as_a_metric_and_averaged_weights_score_the_final_model():
    def gap(y, output, power):
        return tf.abs(y - output) ** power

    model, data, metrics = line(), batches(X, Y, 16), [functools.partial(gap, power=1)]
    run = train(
        model,
        data,
        "mse",
        keras.optimizers.Adam(0.1, use_ema=True),
        9,
        validation=data,
        metrics=metrics,
    )
    assert_allclose(run.scores["val_gap"], np.abs(model(X)[:, 0] - Y).mean(), rtol=1e-5)


def test_a_step_whose_loss_broadcasts_is_pointed_out():
    model = keras.Sequential([layers.Dense(1)])

    def loss(y, output):
        return tf.reduce_mean((y - output) ** 2)

    with pytest.warns(TFRegressWarning, match="every row against every other"):
        train(model, batches(X, Y), loss, "sgd", step=lambda x, y: loss(y, model(x)))


def test_a_compiled_model_with_dropout_still_compares_equal():
    run = train(network(dropout=0.3), batches(X, Y, 16), "mse", "sgd", 2, mode="xla")
    assert run.compare_with_keras().weight_difference < 1e-5


def test_early_stopping_knows_which_way_a_metric_improves():
    stop = keras.callbacks.EarlyStopping("val_mae", patience=2)
    run = train(
        line(),
        batches(X, Y),
        "mse",
        "sgd",
        50,
        validation=batches(X, -Y),
        metrics=["mae"],
        callbacks=[stop],
    )
    assert len(run.history) == 3


def interrupt_after_three():
    def interrupt(epoch, _):
        if epoch == 3:
            raise KeyboardInterrupt

    return keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)


def test_backup_and_restore_goes_on_from_its_epoch(tmp_path):
    def attempt(*callbacks):
        train(model := network(), batches(X, Y, 16), "mse", "adam", 5, callbacks=callbacks)
        return flat(model)

    with pytest.raises(KeyboardInterrupt):
        attempt(keras.callbacks.BackupAndRestore(tmp_path), interrupt_after_three())
    assert_allclose(attempt(keras.callbacks.BackupAndRestore(tmp_path)), attempt(), atol=1e-6)


@pytest.mark.parametrize(
    "change", [{"data": batches(X, -Y, 16)}, {"loss": "mae"}, {"optimizer": SGD(0.1)}]
)
def test_a_checkpoint_refuses_another_job(tmp_path, monkeypatch, change):
    monkeypatch.setattr("tfregress.rows.checkpoints.Checkpoints._is_due", lambda *_: True)
    job = {"data": batches(X, Y, 16), "loss": "mse", "optimizer": "sgd", "checkpoint": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        train(line(), **job, epochs=5, callbacks=[interrupt_after_three()])
    with pytest.raises(TFRegressError, match="was made with other"):
        train(line(), **job | change, epochs=5)
