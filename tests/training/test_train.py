"""`tfregress.train` against NumPy and against Keras `fit`."""

import itertools
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tfregress
from tests.training.models import flat, line, network, numpy_descent, plain, regression, sliced
from tfregress import DivergenceError, InverseScaling, TFRegressError, batches, train
from tfregress.training import feeds
from tfregress.training.batching import repeated
from tfregress.training.recognition import arrays_of

pytestmark = pytest.mark.slow

MODES = ["eager", "graph", "xla"]
SGD = keras.optimizers.SGD


def sgd(rate=0.05):
    return SGD(InverseScaling(rate))  # Keras would round a plain rate to float32.


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("make", [batches, plain], ids=["batches", "dataset"])
def test_every_mode_equals_numpy_on_the_same_batches(rng, make, mode):
    x, y = regression(rng)
    run = train(model := line(), make(x, y, 20), "mse", sgd(), epochs=4, mode=mode)
    coef, losses = numpy_descent(make(x, y, 20), 0.05, 4)
    assert_allclose(flat(model), coef, rtol=1e-13)
    assert_allclose(run.history["loss"], losses, rtol=1e-13)
    assert run.history[["step", "epoch"]].to_numpy().tolist() == [[6 * e, e] for e in range(1, 5)]


@pytest.mark.parametrize("most", [2, 5, 13])
@pytest.mark.parametrize("make", [batches, plain], ids=["batches", "dataset"])
def test_a_run_does_not_depend_on_how_it_is_cut_into_calls(rng, monkeypatch, make, most):
    x, y = regression(rng)
    monkeypatch.setitem(feeds._STEPS_PER_CALL, "graph", most)
    run = train(model := line(), make(x, y, 20), "mse", sgd(), epochs=6)
    coef, losses = numpy_descent(make(x, y, 20), 0.05, 6)
    assert_allclose([*flat(model), *run.history["loss"]], [*coef, *losses], rtol=1e-13)


@pytest.mark.parametrize("callbacks", [[], [keras.callbacks.TerminateOnNaN()]])
def test_a_long_compiled_epoch_ends_with_its_short_batch(rng, callbacks):
    x, y = regression(rng, 503)
    run = train(model := line(), batches(x, y, 2), "mse", sgd(), 2, mode="xla", callbacks=callbacks)
    coef, losses = numpy_descent(batches(x, y, 2), 0.05, 2)
    assert_allclose([*flat(model), *run.history["loss"]], [*coef, *losses], rtol=1e-12)


@given(st.integers(1, 60), st.integers(1, 70), st.integers(0, 9))
def test_each_epoch_of_batches_has_every_row_once(rows, size, seed):
    data = batches(np.arange(rows), -np.arange(rows), size, seed)
    epochs = [list(data.as_numpy_iterator()) for _ in range(2)]
    for epoch in epochs:
        x, y = map(np.concatenate, zip(*epoch, strict=True))
        assert (sorted(x), list(y), len(epoch)) == (list(range(rows)), list(-x), len(data))
        assert all(len(batch[0]) == size for batch in epoch[:-1])
    if rows > max(size, 10):
        assert str(epochs[0]) != str(epochs[1])


def test_two_calls_go_on_through_the_shuffles(rng):
    x, y = regression(rng)
    model, data, optimizer = line(), batches(x, y, 20), sgd()
    for _ in range(2):
        train(model, data, "mse", optimizer, epochs=2)
    assert_allclose(flat(model), numpy_descent(batches(x, y, 20), 0.05, 4)[0], rtol=1e-13)


@pytest.mark.parametrize("mode", ["auto", "xla"])
@pytest.mark.parametrize("make", [batches, plain], ids=["batches", "dataset"])
def test_keras_fit_ends_at_the_same_weights_and_history(rng, make, mode):
    x, y = regression(rng, dtype=np.float32)
    y, ours, theirs = np.digitize(y, [-1, 1]), network(3), network(3)
    loss, held = keras.losses.SparseCategoricalCrossentropy(True), batches(x[:50], y[:50], 16)
    options = {"validation": held, "metrics": ["accuracy"], "mode": mode}
    run = train(ours, make(x, y, 20), loss, SGD(0.05, momentum=0.9), 3, **options)
    theirs.compile(SGD(0.05, momentum=0.9), loss, metrics=["accuracy"])
    epochs = repeated(make(x, y, 20), 3)  # Left to itself, `fit` skips every other shuffle.
    fitted = theirs.fit(epochs, epochs=3, steps_per_epoch=6, validation_data=held, shuffle=False)
    assert_allclose(flat(ours), flat(theirs), atol=1e-5)
    for name, values in fitted.history.items():
        assert_allclose(run.history[name], values, rtol=1e-5)


@pytest.mark.parametrize("make", [batches, sliced, plain])
def test_the_comparison_replays_the_batches_and_dropout_and_changes_nothing(rng, make):
    model, data = network(dropout=0.2), make(*regression(rng, dtype=np.float32), 20)
    run = train(model, data, "mse", keras.optimizers.Adam(0.01), epochs=3)
    trained, comparison = flat(model), run.compare_with_keras()
    assert comparison.weight_difference < 1e-4
    assert_allclose(comparison.losses, comparison.keras_losses, rtol=1e-4)
    assert_array_equal(flat(model), trained)
    assert (comparison.epochs, model.compiled) == (3, False)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("wrap", [tf.function, lambda step: step], ids=["traced", "plain"])
def test_a_step_of_ones_own_with_an_if_on_a_tensor(rng, mode, wrap):
    (x, y), model, optimizer = regression(rng), line(), sgd(0.1)

    def step(x, y):
        with tf.GradientTape() as tape:
            value = tf.reduce_mean((model(x)[:, 0] - y) ** 2)
        slopes = tape.gradient(value, model.trainable_variables)
        if value > 0:
            slopes = [slope / 2 for slope in slopes]
        optimizer.apply(slopes, model.trainable_variables)
        return value

    options = {"step": wrap(step), "metrics": ["mse"], "mode": mode}
    run = train(model, batches(x, y, 20), "mse", optimizer, 2, **options)
    coef, losses = numpy_descent(batches(x, y, 20), 0.05, 2)
    assert_allclose(flat(model), coef, rtol=1e-12)
    assert_allclose(run.history[["loss", "mse"]].T, [losses, losses], rtol=1e-6)


def test_a_generator_of_unknown_and_changing_length_is_called_once_an_epoch(rng):
    x, y = regression(rng)

    def source(calls):
        def generate():
            for start in range(0, 40 + 10 * next(calls), 17):
                yield x[start : start + 17 - start % 5], y[start : start + 17 - start % 5]

        specs = tf.TensorSpec([None, 3], tf.float64), tf.TensorSpec([None], tf.float64)
        return tf.data.Dataset.from_generator(generate, output_signature=specs)

    run = train(model := line(), source(calls := itertools.count()), "mse", sgd(), 5, mode="xla")
    coef, losses = numpy_descent(source(itertools.count()), 0.05, 5)
    assert_allclose([*flat(model), *run.history["loss"]], [*coef, *losses], rtol=1e-12)
    assert next(calls) == 5


def test_images_with_augmentation_and_one_hot_labels(rng):
    keras.utils.set_random_seed(0)
    labels = rng.integers(0, 3, 90)
    images = (rng.integers(0, 60, (90, 6, 6, 1)) + 90 * labels[:, None, None, None]).astype("uint8")
    data = batches(images, np.eye(3)[labels], 16).map(
        lambda x, y: (tf.image.random_flip_left_right(x), y)
    )
    layers = keras.layers
    steps = [layers.Rescaling(1 / 64, -2), layers.Conv2D(4, 3, activation="relu"), layers.Flatten()]
    model = keras.Sequential([*steps, layers.Dropout(0.1), layers.Dense(3, "softmax")])
    adam = keras.optimizers.Adam(0.02)
    run = train(model, data, "categorical_crossentropy", adam, 12, metrics=["accuracy"])
    assert run.scores["accuracy"] > 0.9
    assert np.mean(np.argmax(model(images), 1) == labels) > 0.9


def test_dict_inputs_text_weights_and_two_outputs_equal_keras_fit(rng):
    x = {"size": rng.normal(size=(60, 1)), "town": rng.choice(["Ayr", "Perth"], (60, 1))}
    y = {"price": rng.normal(size=(60, 1)), "sold": rng.integers(0, 2, (60, 1))}
    losses = {"price": "mse", "sold": keras.losses.BinaryCrossentropy(from_logits=True)}

    def make():
        keras.utils.set_random_seed(0)
        inputs = {"size": keras.Input((1,)), "town": keras.Input((1,), dtype="string")}
        lookup = keras.layers.StringLookup(vocabulary=["Ayr", "Perth"])(inputs["town"])
        town = keras.layers.Flatten()(keras.layers.Embedding(3, 2)(lookup))
        both = keras.layers.Concatenate()([inputs["size"], town])
        data = batches(x, y, 16, weight=np.linspace(0, 2, 60), shuffle=False)
        return keras.Model(inputs, {name: keras.layers.Dense(1)(both) for name in y}), data

    ours, data = make()
    train(ours, data, losses, "adam", 3)
    theirs, data = make()
    theirs.compile("adam", losses)
    theirs.fit(data, epochs=3, shuffle=False, verbose=0)
    assert_allclose(flat(ours), flat(theirs), atol=1e-6)


@pytest.mark.parametrize("y_shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize("output_shape", [(), (1,)])
def test_a_column_and_a_flat_vector_do_not_broadcast(rng, y_shape, output_shape):
    (x, y), model = (
        regression(rng),
        keras.Sequential([*line().layers, keras.layers.Reshape(output_shape, dtype="float64")]),
    )
    train(
        model, batches(x, y.reshape(y_shape)), lambda y, p: tf.reduce_mean((y - p) ** 2), sgd(), 3
    )
    assert_allclose(flat(model), numpy_descent(batches(x, y), 0.05, 3)[0], rtol=1e-12)


@pytest.mark.parametrize("from_logits", [True, False])
def test_binary_accuracy_cuts_logits_at_zero_and_probabilities_at_a_half(rng, from_logits):
    x, y = regression(rng, dtype=np.float32)
    model = keras.Sequential(
        [keras.layers.Dense(1, None if from_logits else "sigmoid", kernel_initializer="zeros")]
    )
    loss, data = keras.losses.BinaryCrossentropy(from_logits), batches(x, y > 0)
    run = train(model, data, loss, SGD(0.01), 2, validation=data, metrics=["accuracy"])
    w, b = model.get_weights()
    assert_allclose(run.scores["val_accuracy"], np.mean((x @ w[:, 0] + b > 0) == (y > 0)))


def test_scoring_the_start_puts_the_loss_after_k_updates_in_row_k(rng):
    x, y = regression(rng)
    options = {"score_start": True, "track_weights": True, "validation": batches(x, y)}
    history = train(line(), batches(x, y), "mse", sgd(), 5, **options).history
    _, losses = numpy_descent(batches(x, y), 0.05, 6)
    assert_allclose(history[["loss", "val_loss"]].T, [losses, losses], rtol=1e-12)
    errors = x @ history[["w1", "w2", "w3"]].T.to_numpy() + history["b"].to_numpy() - y[:, None]
    assert_allclose(np.mean(errors**2, axis=0), losses, rtol=1e-12)


def test_validation_by_name_every_few_epochs_and_the_printed_lines(rng, capsys):
    x, y = regression(rng)
    held = {"val": plain(x[:30], y[:30]), "test": batches(x[30:], y[30:])}
    options = {"validation": held, "validate_every": 8, "metrics": ["mae"], "verbose": True}
    run = train(model := line(), batches(x, y, 20), "mse", sgd(), 20, **options)
    assert run.history.dropna()["epoch"].tolist() == [8, 16, 20]
    assert_allclose(run.scores["test_mae"], np.abs(model(x[30:])[:, 0] - y[30:]).mean(), rtol=1e-6)
    printed = re.findall(r"epoch +(\d+): loss ([\d.]+)", capsys.readouterr().out)
    assert_allclose(np.float64(printed), run.history[["epoch", "loss"]][1::2], rtol=1e-5)


def test_patience_restores_the_best_weights(rng):
    x, model = rng.normal(size=(40, 30)), line()
    y = x[:, 0] + rng.normal(size=40)
    held = batches(x[25:], y[25:])
    run = train(model, batches(x[:25], y[:25]), "mse", sgd(0.01), 5000, validation=held, patience=3)
    losses = run.history["val_loss"]
    assert (run.stop, losses.idxmin()) == ("stopped early", len(losses) - 4)
    assert_allclose(
        [np.mean((model(x[25:])[:, 0] - y[25:]) ** 2), run.scores["val_loss"]], losses.min()
    )


@pytest.mark.filterwarnings("error::tfregress.TFRegressWarning")
def test_keras_callbacks_do_as_they_do_in_fit(rng, tmp_path):
    x, y = regression(rng, dtype=np.float32)
    held, back = batches(x[:20], -y[:20]), keras.callbacks

    def make(name):
        return network(), [
            back.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
            back.ReduceLROnPlateau(patience=1),
            back.EarlyStopping(patience=3, restore_best_weights=True),
            back.ModelCheckpoint(tmp_path / f"{name}.keras", save_best_only=True),
            back.CSVLogger(tmp_path / f"{name}.csv"),
        ]

    ours, callbacks = make("ours")
    run = train(
        ours,
        batches(x, y, 20, shuffle=False),
        "mse",
        SGD(0.05),
        50,
        validation=held,
        callbacks=callbacks,
    )
    theirs, callbacks = make("theirs")
    theirs.compile(SGD(0.05), "mse")
    fitted = theirs.fit(
        batches(x, y, 20, shuffle=False),
        epochs=50,
        validation_data=held,
        callbacks=callbacks,
        verbose=0,
        shuffle=False,
    )
    assert (
        len(run.history)
        == len(fitted.epoch)
        == len((tmp_path / "ours.csv").read_text().split()) - 1
        < 50
    )
    assert_allclose(flat(ours), flat(theirs), atol=1e-5)
    saved = keras.saving.load_model(tmp_path / "ours.keras", {"Gain": type(ours.layers[0])})
    assert_array_equal(flat(saved), flat(ours))


@pytest.mark.parametrize("make", [batches, plain], ids=["batches", "dataset"])
def test_a_broken_run_goes_on_from_its_checkpoint(rng, tmp_path, monkeypatch, make):
    monkeypatch.setattr("tfregress.rows.checkpoints.Checkpoints._is_due", lambda *_: True)
    x, y = regression(rng, dtype=np.float32)

    def attempt(breaks_at=None, **options):
        def interrupt(epoch, _):
            if epoch == breaks_at:
                raise KeyboardInterrupt
            seen.append(epoch)

        model, seen = network(dropout=0.2), []
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=interrupt)]
        run = train(model, make(x, y, 20), "mse", "adam", 6, callbacks=callbacks, **options)
        return flat(model), run.history, seen

    weights, history, _ = attempt()
    with pytest.raises(KeyboardInterrupt):
        attempt(3, checkpoint=tmp_path / "saved")
    resumed_weights, resumed_history, seen = attempt(checkpoint=tmp_path / "saved")
    assert_array_equal(resumed_weights, weights)
    assert (resumed_history.equals(history), seen) == (True, [3, 4, 5])
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize(("size", "epochs"), [(None, 50), (16, 1), (1, 50)])
@pytest.mark.parametrize("make", [batches, plain], ids=["batches", "dataset"])
def test_divergence_has_a_history_and_a_rate_that_works(make, size, epochs):
    x, model = np.arange(500.0, 5000, 20)[:, None], line()
    data = make(x, 120 * x[:, 0] + 30000, size or len(x))
    with pytest.raises(DivergenceError, match=r"at step [1-3]:") as caught:
        train(model, data, "mse", sgd(0.01), epochs)
    assert not flat(model).any()
    rate = float(re.search(r"try (\S+),", str(caught.value))[1])
    run = train(model, data, "mse", sgd(rate), 20, score_start=True)
    assert run.scores["loss"] < run.history["loss"][0] / 10
    figure = tfregress.plot_runs({"high": caught.value, "low": run})
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [
        "high (diverged)",
        "low",
    ]


def test_a_restart_at_the_optimum_a_negative_loss_and_an_outlier_are_no_divergence(rng):
    x, model = rng.normal(size=(2000, 1)), line()
    train(model, batches(x, 3 * x), "mse", sgd(0.4), 200)
    assert train(model, batches(x, 3 * x), "mse", "adam", 50).stop == "ran all epochs"
    below_zero = train(line(), batches(x, x), lambda y, p: (y - p) ** 2 - 50, sgd(), 50)
    assert below_zero.scores["loss"] < -49.9
    y = np.append(rng.normal(size=1999), 1e5)
    assert train(line(), batches(x, y, 1), "mse", sgd(1e-5), 2).stop == "ran all epochs"


X, Y = regression(np.random.default_rng(0), 8)
ROWS = tf.data.Dataset.from_tensor_slices((X, Y))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data": (X, Y)}, "tfregress.batches"),
        ({"data": ROWS}, "batch method"),
        ({"data": ROWS.batch(2).repeat()}, "never ends"),
        ({"data": ROWS.batch(2).take(0)}, "no batches"),
        ({"data": ROWS.batch(2).map(lambda x, y: x)}, r"\(x, y\)"),
        ({"loss": None, "optimizer": None}, "a compiled model"),
        ({"data": batches(X, np.append(Y[1:], np.nan), 2)}, "NaN or infinities in the data"),
        ({"validation": (X, Y)}, "validation must be"),
        ({"model": keras.layers.Dense(1)}, "keras.Sequential"),
        (
            {"model": keras.Sequential([keras.layers.Identity()]), "data": batches(X, X)},
            "no trainable",
        ),
        ({"loss": "mean square"}, "no loss called"),
        ({"optimizer": "adamm"}, "no optimizer called"),
        ({"metrics": ["right"]}, "no metric called"),
        ({"step": lambda x, y: None}, "return the batch's loss"),
        ({"epochs": 0}, "epochs"),
        ({"mode": "fast"}, "mode"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_mistakes_name_their_cause(changes, cause):
    arguments = {"model": line(), "data": batches(X, Y), "loss": "mse", "optimizer": "sgd"}
    with pytest.raises(TFRegressError, match=cause):
        train(**arguments | changes)


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(TFRegressError, match="7 and 8"):
        batches(X, Y[1:])


@pytest.mark.parametrize(
    ("stages", "recognised"),
    [
        (lambda rows: rows.shuffle(103, seed=3).batch(20), True),
        (lambda rows: rows.shuffle(7).batch(20).prefetch(1), True),
        (lambda rows: rows.shuffle(50, reshuffle_each_iteration=False).batch(20), True),
        (lambda rows: rows.shuffle(103).batch(200), True),
        (lambda rows: rows.batch(20), True),
        (lambda rows: rows.shuffle(103).batch(20, drop_remainder=True), False),
        (lambda rows: rows.batch(20).shuffle(9), False),
        (lambda rows: rows.shuffle(103).batch(20).cache(), False),
        (lambda rows: rows.shuffle(103).take(50).batch(20), False),
    ],
)
def test_a_pipeline_gives_its_own_batches_whether_or_not_it_is_recognised(rng, stages, recognised):
    def make():
        tf.random.set_seed(5)
        return stages(tf.data.Dataset.from_tensor_slices((x, y)))

    (x, y), model, optimizer = regression(rng), line(), sgd()
    data = make()
    for _ in range(2):
        train(model, data, "mse", optimizer, epochs=2)
    assert (arrays_of(data) is not None) == recognised
    assert_allclose(flat(model), numpy_descent(make(), 0.05, 4)[0], rtol=1e-12)
