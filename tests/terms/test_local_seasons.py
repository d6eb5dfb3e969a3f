"""The seasons of times with a zone follow that zone's clock."""

import io

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error as rmse

from tfregress import LinearRegressor, load
from tfregress.reports.effects.curves import Curves
from tfregress.tables.zones import clock_of, zone_of_series

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")

DAY = 'season(time, "day")'


def rush_hours(rng, start, days, zone="America/New_York"):
    """Return hourly times, and a target with peaks at 8 and 17 and noise of deviation 5."""
    times = pd.date_range(start, periods=24 * days, freq="h", tz=zone)
    peaks = np.exp(-((times.hour.to_numpy()[:, None] - [8, 17]) ** 2) / 2) @ [80, 100]
    return pd.DataFrame({"time": times}), rng.normal(100 + peaks, 5)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("auto", lambda times: times),
        (DAY, lambda times: times.astype(str)),
        pytest.param(
            DAY,
            lambda times: times.dt.tz_convert(f"dateutil/{times.dt.tz}"),
            marks=pytest.mark.skipif(
                pd.__version__.startswith("3.0."), reason="it cannot read dateutil 4's zones"
            ),
        ),
        (DAY, lambda times: times.convert_dtypes(dtype_backend="pyarrow")),
    ],
    ids=["auto", "text", "dateutil", "arrow"],
)
def test_the_peaks_stay_at_their_local_hours(rng, zone, formula, given):
    X, y = rush_hours(rng, "2023-02-01", 120, zone)
    model = LinearRegressor(formula=formula).fit(X.assign(time=given(X.time)), y)
    new, actual = rush_hours(rng, "2023-09-01", 300, zone)
    predicted = model.predict(new)
    assert rmse(actual, predicted) < 5.3
    assert_allclose(model.predict(new.assign(time=new.time.dt.tz_convert("UTC"))), predicted)


@pytest.mark.parametrize("file", ["rows.csv", "rows.parquet"])
def test_from_a_file_to_the_saved_model(rng, command, file):
    X, y = rush_hours(rng, "2022-11-10", 150)  # The clocks change far below the file's head.
    rows = X.assign(y=y)
    rows.to_csv(file, index=False) if file.endswith("csv") else rows.to_parquet(file)
    command("fit", file, "--target", "y", "--auto", "--out", "model")

    new, actual = rush_hours(rng, "2024-03-01", 270)
    new.to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(command("predict", "model", "new.csv").out))["prediction"]
    assert rmse(actual, predicted) < 5.3
    assert_allclose(load("model").predict(new), predicted)
    serve = tf.saved_model.load("model/1").signatures["serving_default"]
    assert_allclose(serve(time=tf.constant(new.time.astype(str).tolist()))["prediction"], predicted)


def test_the_chart_is_in_local_time(rng):
    X, y = rush_hours(rng, "2023-02-01", 120)
    open_ = X.time.dt.hour.between(6, 19).to_numpy()
    (effect,) = Curves(LinearRegressor(formula=DAY).fit(X[open_], y[open_]).run_).leading()
    assert effect.table.x[effect.table.effect.idxmax()] == pytest.approx(17, abs=0.2)
    assert_allclose(effect.shares, np.isin(np.arange(24), range(6, 20)) / 14, atol=1e-6)


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe", "-03:30"])
def test_a_clock_has_the_offsets_of_pandas(zone):
    moments = pd.date_range("1965", "2090", freq="1999h", tz="UTC")
    offsets = moments.tz_convert(zone).tz_localize(None) - moments.tz_localize(None)
    starts, ours = clock_of(zone)
    days = (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    assert_allclose(ours[np.searchsorted(starts[1:], days)], offsets / pd.Timedelta(days=1))


@pytest.mark.parametrize(
    ("cells", "zone"),
    [
        (["2024-01-01 08:00+05:30", None, "2024-07-01T08:00:00+0530"], "+05:30"),
        (["2024-01-01 08:00-03:30"], "-03:30"),
        (["2024-01-01", "2024-07-01 08:00", "2024-07-02T08:00Z"], None),
        (["2024-01-01 08:00+01:00", "2024-01-01 09:00-08:00"], None),
        ([None], None),
    ],
)
def test_the_zone_that_text_shows(cells, zone):
    assert zone_of_series(pd.Series(cells)) == zone
