"""Callbacks get from `tfregress.fit` the calls that they get from `model.fit`."""

import pickle

import keras
import pytest

import tfregress
from tests.training.keras_programs import X, Y, dense, sliced
from tests.training.models import flat
from tfregress import TFRegressError

pytestmark = pytest.mark.slow

PHASES = ("train", "test", "epoch", "train_batch", "test_batch")


def listener(heard, phases=PHASES):
    def hook(name):
        def hear(*number, logs=None):
            logs = number[-1] if number and isinstance(number[-1], dict) else logs
            place = [part for part in number if isinstance(part, int)]
            heard.append((name, place, pytest.approx(dict(logs or {}), rel=1e-5)))

        return hear

    names = [f"on_{phase}_{moment}" for phase in phases for moment in ("begin", "end")]
    return keras.callbacks.LambdaCallback(**{name: hook(name) for name in names})


def compiled(**options):
    keras.utils.set_random_seed(0)
    model = dense(1)
    model.compile("sgd", "mse", metrics=["mae"], **options)
    return model


@pytest.mark.parametrize("together", [1, 2])
@pytest.mark.parametrize(
    "data", [{"x": X, "y": Y, "batch_size": 16}, {"x": sliced(X, Y).map(lambda x, y: (x, y))}]
)
def test_every_hook_is_called_in_order_with_the_same_logs(data, together):
    ours, theirs = [], []
    options = data | {"epochs": 2, "validation_data": (X, Y), "shuffle": False, "verbose": 0}
    tfregress.fit(compiled(steps_per_execution=together), callbacks=[listener(ours)], **options)
    compiled(steps_per_execution=together).fit(callbacks=[listener(theirs)], **options)
    assert [(name, place, logs.expected) for name, place, logs in ours] == theirs


def test_train_gives_each_batch_to_a_callback_too():
    ours, theirs, phases = [], [], ["train_batch"]
    tfregress.train(compiled(), sliced(X, Y), callbacks=[listener(ours, phases)])
    compiled().fit(sliced(X, Y), callbacks=[listener(theirs, phases)], shuffle=False, verbose=0)
    assert [(name, place, logs.expected) for name, place, logs in ours] == theirs


class Steering(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        self.model.optimizer.learning_rate = 0.01 * (batch + 1)

    def on_batch_end(self, batch, logs=None):
        self.model.stop_training = int(self.model.optimizer.iterations) == 12


def test_a_callback_sets_each_rate_and_stops_in_mid_epoch():
    ours, theirs = compiled(), compiled()
    options = {"batch_size": 8, "epochs": 5, "shuffle": False, "verbose": 0}
    history = tfregress.fit(ours, X, Y, callbacks=[Steering()], **options)
    expected = theirs.fit(X, Y, callbacks=[Steering()], **options)
    assert flat(ours) == pytest.approx(flat(theirs), abs=1e-6)
    assert history.history["loss"] == pytest.approx(expected.history["loss"])
    assert history.run.history["step"].tolist() == [9, 12]


def test_checkpoints_by_epoch_and_by_batch(tmp_path):
    def files(fit, folder):
        pattern = str(tmp_path / folder / "{epoch}-{batch}.weights.h5")
        saving = keras.callbacks.ModelCheckpoint(pattern, save_weights_only=True, save_freq=4)
        by_epoch = keras.callbacks.ModelCheckpoint(tmp_path / folder / "{epoch}.keras")
        fit(compiled(), X, Y, 16, 2, verbose=0, callbacks=[saving, by_epoch])
        return sorted(path.name for path in (tmp_path / folder).iterdir())

    assert files(tfregress.fit, "ours") == files(keras.Model.fit, "theirs")


@pytest.mark.parametrize("verbose", ["auto", 2])
def test_the_progress_bar_ends_each_epoch_with_its_logs(capsys, verbose):
    history = tfregress.fit(compiled(), X, Y, epochs=2, verbose=verbose, validation_split=0.2)
    printed = capsys.readouterr().out
    assert "Epoch 2/2" in printed
    assert f"val_mae: {history.history['val_mae'][-1]:.4f}" in printed


def test_no_epochs_give_an_empty_history():
    history = tfregress.fit(compiled(), X, Y, epochs=2, initial_epoch=2, verbose=0)
    assert (history.history, len(history.run.history)) == ({}, 0)


def test_fit_never_calls_keras_and_shuffles_anew_for_each_epoch(monkeypatch):
    monkeypatch.delattr(keras.src.backend.tensorflow.trainer.Trainer, "fit")

    def first_losses():
        losses = []
        note = lambda batch, logs: batch or losses.append(logs["loss"])  # noqa: E731
        (model := compiled()).optimizer.learning_rate = 0
        callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=note)]
        tfregress.fit(model, X, Y, epochs=4, verbose=0, callbacks=callbacks)
        return losses

    assert len(set(losses := first_losses())) == 4
    assert first_losses() == losses


class Rebuilt(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        self.model.make_train_function(force=True)


class OwnFunction(keras.Sequential):
    def make_train_function(self, force=False):
        return super().make_train_function(force)


class OwnEvaluation(keras.Sequential):
    def evaluate(self, *arguments, **options):
        return super().evaluate(*arguments, **options) | {"more": 1}


def test_what_cannot_match_keras_is_refused_by_name():
    with pytest.raises(TFRegressError, match="compile"):
        tfregress.fit(dense(1), X, Y)
    with pytest.raises(TFRegressError, match="train_function"):
        tfregress.fit(compiled(), X, Y, epochs=2, verbose=0, callbacks=[Rebuilt()])
    with pytest.raises(TFRegressError, match="steps_per_epoch"):
        tfregress.fit(compiled(), sliced(X, Y).repeat())
    (model := OwnFunction([keras.layers.Dense(1)])).compile("sgd", "mse")
    with pytest.raises(TFRegressError, match="make_train_function"):
        tfregress.fit(model, X, Y)
    (model := OwnEvaluation([keras.layers.Dense(1)])).compile("sgd", "mse")
    with pytest.raises(TFRegressError, match="evaluate"):
        tfregress.fit(model, X, Y, validation_split=0.1)


def test_a_stop_at_the_start_of_an_epoch_takes_the_step_that_keras_takes():
    def steps(fit):
        model = compiled()
        stop = lambda epoch, logs: setattr(model, "stop_training", epoch == 1)  # noqa: E731
        fit(model, X, Y, 8, 3, 0, [keras.callbacks.LambdaCallback(on_epoch_begin=stop)])
        return int(model.optimizer.iterations)

    assert steps(tfregress.fit) == steps(keras.Model.fit)


def test_the_history_can_be_pickled():
    history = tfregress.fit(compiled(), X, Y, verbose=0)
    copy = pickle.loads(pickle.dumps(history))
    assert (copy.history, copy.run.scores) == (history.history, history.run.scores)
