"""`to_keras(raw=True)` answers as the estimator does, and rests at the fit's optimum."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfregress
from tests.export.policies import ANSWERS, new_policies, policies
from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import DataError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

ROWS = policies()
X = ROWS.drop(columns=ANSWERS)
NEW = new_policies().drop(columns=ANSWERS)


def assert_equal(found, expected):
    assert_allclose(np.reshape(found, np.shape(expected)), expected, rtol=0, atol=1e-12)


@pytest.fixture(scope="module")
def counts():
    model = LinearRegressor(family="poisson", exposure="years", offset="known", alpha=0.01)
    return model.fit(X, ROWS["claims"])


def test_every_form_of_the_columns_gives_the_linear_predictor(counts):
    raw = counts.to_keras(raw=True)
    expected = np.log(counts.predict(NEW))
    arrays = {name: NEW[name].to_numpy() for name in NEW}
    standing = {name: cells[:, None] for name, cells in arrays.items()}
    lists = {name: NEW[name].tolist() for name in NEW}
    for x in (arrays, standing, lists, dict(NEW), new_policies(), raw.columns(NEW)):
        assert_equal(raw(x), expected)
    assert_equal(raw.predict(arrays, verbose=0), expected)
    assert set(raw.input) == set(X)


def test_a_dataset_may_hold_levels_as_numbers_and_booleans(rng):
    levels = {"i": [4, 6, 2**40], "f": [0.1, 2.0, np.nan, -1 / 3, 1e-7], "b": [True, False]}
    columns = {name: rng.choice(values, 100) for name, values in levels.items()}
    frame = pd.DataFrame(columns).astype("category")
    model = LinearRegressor().fit(frame, rng.normal(size=100))
    batches = tf.data.Dataset.from_tensor_slices(columns).batch(50)
    assert_equal(model.to_keras(raw=True).predict(batches, verbose=0), model.predict(frame))


def test_a_model_of_an_array_takes_one(rng):
    matrix, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    matrix[0, 1] = np.nan
    model = LinearRegressor(degree=2).fit(matrix, y)
    raw = model.to_keras(raw=True)
    columns = {f"x{at + 1}": cells for at, cells in enumerate(matrix.T)}
    for x in (matrix, {"features": matrix}, columns):
        assert_equal(raw(x), model.predict(matrix))
    model = LinearRegressor(offset=2).fit(matrix, y)
    assert_equal(model.to_keras(raw=True)(matrix), model.predict(matrix))


def test_a_fit_with_a_network_keeps_it():
    columns = ["age", "km/day", "town"]
    formula = LinearRegressor().fit(X[columns], ROWS["cost"])
    model = LinearRegressor(network=True).fit(X[columns], ROWS["cost"])
    assert not np.allclose(model.predict(NEW), formula.predict(NEW))
    assert_equal(model.to_keras(raw=True)(NEW), model.predict(NEW))
    rows = model.run_.predictor.encode(NEW)
    assert_equal(model.to_keras()((rows.numbers, rows.codes)), model.predict(NEW))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"km/day": ["far"] * 40}, "'km/day' must hold numbers"),
        ({"km/day": np.zeros((40, 2))}, r"\(rows,\) or \(rows, 1\)"),
        ({"km/day": np.zeros(3)}, "different numbers of rows"),
        ({"sold on": tf.zeros(40)}, "dates as text"),
    ],
)
def test_a_bad_column_is_named(counts, change, message):
    with pytest.raises(DataError, match=message):
        counts.to_keras(raw=True)(dict(NEW) | change)


def test_so_is_an_absent_one_and_a_bad_exposure(counts):
    raw = counts.to_keras(raw=True)
    with pytest.raises(DataError, match="'town', which is missing"):
        raw(NEW.drop(columns="town"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="years must be a number above 0"):
        raw(NEW.assign(years=0.0))


def slopes(raw, x, y, weight=None):
    with tf.GradientTape() as tape:
        loss = raw.compute_loss(x, y.to_numpy(), raw(x, training=True), weight)
    gradients = tape.gradient(loss, raw.trainable_weights)
    return np.concatenate([np.ravel(tf.convert_to_tensor(one)) for one in gradients])


SMOOTH = "s(age) + s(`km/day`) + shrunk(town) + doors"


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (LinearRegressor(), "cost"),
        (LinearRegressor(alpha=0.1), "cost"),
        (LinearRegressor(formula="auto"), "cost"),
        (LinearRegressor(formula=SMOOTH, family="poisson", exposure="years"), "claims"),
        (LinearRegressor(alpha=0.1, family="tweedie:1.5", exposure="years"), "claims"),
        (LinearRegressor(formula="log(cost) ~ s(age) + town"), "cost"),
        (LinearRegressor(family="huber"), "cost"),
        (LinearRegressor(formula=SMOOTH, monotonic_cst={"age": 1}), "cost"),
        (LinearClassifier(positive="no"), "lapsed"),
        (LinearClassifier(formula=SMOOTH), "band"),
    ],
    ids=str,
)
def test_the_fit_is_the_optimum_of_its_loss_and_penalties(model, target):
    weight = np.linspace(1, 3, len(X))
    raw = model.fit(X, ROWS[target], sample_weight=weight).to_keras(raw=True)
    assert abs(slopes(raw, X, ROWS[target], weight)).max() < 1e-6
    assert_equal(raw(NEW), model.run_.predictor.eta(NEW))


def test_the_lasso_rests_within_its_subgradient():
    model = LinearRegressor(alpha=0.2, l1_ratio=1).fit(X[["age", "km/day", "known"]], ROWS["cost"])
    raw = model.to_keras(raw=True)
    is_zero = np.concatenate([np.ravel(weight) for weight in raw.trainable_weights]) == 0
    found = abs(slopes(raw, X, ROWS["cost"]))
    assert found[~is_zero].max() < 1e-6 < found[is_zero].max() <= 0.2


def test_training_moves_neither_a_floored_fit_nor_a_flattened_curve(rng):
    x = pd.DataFrame({"a": rng.uniform(-2, 2, 200), "b": rng.normal(size=200)})
    y = np.maximum(x.a + rng.normal(0, 0.1, 200), 0)
    model = LinearRegressor(formula="a + s(b)").fit(x, y)
    assert (model.predict(x) == 0).any()
    for fit in (tfregress.fit, lambda raw, *rows, **settings: raw.fit(*rows, **settings)):
        raw = model.to_keras(raw=True)
        raw.compile(keras.optimizers.SGD(0.1), raw.loss)
        fit(raw, dict(x), y, batch_size=200, epochs=10, verbose=0)
        assert_allclose(raw(x)[:, 0], model.predict(x), atol=1e-7)


def test_training_on_other_targets_keeps_a_column_monotone():
    model = LinearRegressor(formula="s(age) + town", monotonic_cst={"age": 1}).fit(X, ROWS["cost"])
    raw = model.to_keras(raw=True)
    raw.compile(keras.optimizers.SGD(0.5), raw.loss)
    for _ in range(3):
        raw.train_on_batch(X, -X["age"].fillna(40))
    ages = X.iloc[[0] * 50].assign(age=np.linspace(10, 90, 50))
    assert not np.allclose(raw(ages)[:, 0], model.predict(ages))
    assert (np.diff(raw(ages)[:, 0]) >= -1e-12).all()


def test_kerass_fit_validates_and_the_result_is_saved(tmp_path):
    raw = LinearClassifier().fit(X, ROWS["lapsed"]).to_keras(raw=True)
    history = raw.fit(
        X, ROWS["lapsed"], 100, validation_split=0.25, class_weight={"yes": 2}, verbose=0
    )
    held = ROWS[300:]
    signs = np.where(held["lapsed"] == "yes", -1, 1)
    expected = np.logaddexp(0, signs * raw(held)[:, 0]).mean() + sum(raw.losses)
    assert_allclose(history.history["val_loss"], expected, 1e-6)
    raw.save(tmp_path / "raw.keras")
    loaded = keras.saving.load_model(tmp_path / "raw.keras")
    assert_equal(loaded(NEW), raw(NEW))
    assert loaded.loss.schema.labels == ["no", "yes"]


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_training_as_it_comes_compiled_stays_by_the_fit(unit):
    keras.utils.set_random_seed(0)
    y = unit * ROWS["cost"]
    model = LinearRegressor().fit(X, y)
    raw = model.to_keras(raw=True)
    tfregress.fit(raw, X, y, epochs=5, verbose=0)
    assert_allclose(raw(X)[:, 0], model.predict(X), rtol=0, atol=0.005 * y.std())


@pytest.mark.parametrize("loss", ["mse", keras.losses.MeanSquaredError()])
def test_a_ridge_keeps_its_optimum_under_kerass_mean_squared_error(loss):
    raw = LinearRegressor(alpha=0.5).fit(X, ROWS["cost"]).to_keras(raw=True)
    raw.compile("sgd", loss)
    assert abs(slopes(raw, X, ROWS["cost"])).max() < 1e-6
