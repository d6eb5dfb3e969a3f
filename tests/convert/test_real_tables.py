"""The automatic model of every shared table, in three databases and in ONNX Runtime."""

import functools

import numpy as np
import pandas as pd
import pytest

from tests.databases import assert_scores, perturbed
from tfregress import LinearClassifier, LinearRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

TARGETS = {
    "adult": "income",
    "ames": "price",
    "california": "median_house_value",
    "car_claims": "numclaims",
    "concrete": "strength",
    "diamonds": "price",
    "lending": "Class",
    "mpg": "mpg",
    "ridership": "ridership",
    "telco": "Churn",
    "wage_panel": "lwage",
}


@functools.cache
def automatic(data_dir, name, most_rows=1200):
    """Return a table's model, and its rows followed by the same with odd cells."""
    dates = ["date"] if name == "ridership" else []
    frame = pd.read_csv(data_dir / f"tables/{name}.csv.gz", parse_dates=dates)
    frame = frame.sample(min(len(frame), most_rows), random_state=0).sort_index()
    y = frame.pop(TARGETS[name])
    if name == "car_claims":
        frame = frame.drop(columns=["clm", "claimcst0"])
        model = LinearRegressor(formula="auto", family="poisson", exposure="exposure")
    else:
        model = (LinearClassifier if y.dtype == "str" else LinearRegressor)(formula="auto")
    model.fit(frame, y)
    odd = perturbed(frame, np.random.default_rng(0), frame.columns.intersection(["exposure"]))
    return model, pd.concat([frame, odd])


@pytest.mark.parametrize("name", TARGETS)
def test_the_answers_are_those_of_predict(engine, data_dir, name):
    model, rows = automatic(data_dir, name)
    assert_scores(engine, model, rows[::4])
