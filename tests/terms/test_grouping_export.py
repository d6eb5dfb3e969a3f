"""`bands`, `lump` and `clip` in a run folder, the SavedModel, descent and a stream."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.motor import TARIFF, policies
from tfregress import GradientDescent, LinearRegressor, load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

ROWS = policies()


def test_the_export_takes_raw_values(tmp_path):
    crossed = "lump(make, 100):bands(age, 30) + log(clip(power, 50, 200)):lump(gender, 1)"
    formula = f"claims ~ {TARIFF} + lump(gender, 1) + {crossed}"
    model = LinearRegressor(formula=formula, family="poisson", exposure="years").fit(ROWS)
    new = ROWS[:60].astype({"age": float})
    new.loc[:5, "age"] = [np.nan, 25, 40, 24.999, -1e9, 1e9]
    new.loc[4:9, "make"] = "new"
    new.loc[8:12, "gender"] = "new"
    new.loc[11:14, "power"] = [-5, 0, 1e9, np.nan]
    expected, folder = model.predict(new), model.export(tmp_path)
    assert_allclose(load(folder).predict(new), expected, 1e-12)

    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    cells = {name: tf.constant(new[name].to_numpy()) for name in new.columns.drop("claims")}
    assert_allclose(served(**cells)["prediction"], expected, 1e-10)
    rows = model.run_.predictor.encode(new)
    eta = keras.saving.load_model(folder / "model.keras")((rows.numbers, rows.codes))
    assert_allclose(np.exp(eta[:, 0]) * new.years, expected, 1e-10)


def test_a_stream_and_descent_reach_the_exact_fit():
    exact = LinearRegressor(formula=TARIFF).fit(ROWS, ROWS.claims).predict(ROWS)
    columns = {name: ROWS[name].to_numpy() for name in ("age", "make", "power")}
    dataset = tf.data.Dataset.from_tensor_slices((columns, ROWS.claims.to_numpy(float))).batch(90)
    assert_allclose(LinearRegressor(formula=TARIFF).fit(dataset).predict(ROWS), exact, 1e-9)
    descent = GradientDescent(epochs=1500, batch_size=None, learning_rate=0.4, optimizer="sgd")
    descended = LinearRegressor(formula=TARIFF, solver=descent).fit(ROWS, ROWS.claims)
    assert_allclose(descended.predict(ROWS), exact, atol=1e-3)
