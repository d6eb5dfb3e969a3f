"""The search's sample keeps rare events and skips rows without weight."""

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearClassifier, LinearRegressor
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.selection.sampling import search_sample

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.mark.parametrize("model", [LinearClassifier(), LinearRegressor(family="poisson")])
def test_ten_events_in_a_million_rows_find_their_column(rng, model):
    frame = pd.DataFrame(rng.normal(size=(1_000_000, 2)), columns=["noise", "cause"])
    odds = np.exp(3 * frame.cause.to_numpy())
    y = np.zeros(len(frame), int)
    y[rng.choice(len(frame), 10, replace=False, p=odds / odds.sum())] = 1
    model.set_params(formula="auto").fit(frame, y)
    new = pd.DataFrame({"noise": 0.0, "cause": [0.0, 3.0]})
    low, high = model.explain(new).sum(axis=1)
    assert high - low > 4  # The truth is 9.


def test_a_few_weighted_rows_among_a_million_are_searched_as_if_alone(rng):
    frame = pd.DataFrame(rng.uniform(-2, 2, (1_000_000, 2)), columns=["noise", "a"])
    y = np.sin(2 * frame.a.to_numpy()) + rng.normal(0, 0.2, len(frame))
    weight = np.zeros(len(frame))
    weight[rng.choice(len(frame), 500, replace=False)] = 1
    model = LinearRegressor(formula="auto").fit(frame, y, sample_weight=weight)
    alone = LinearRegressor(formula="auto").fit(frame[weight > 0], y[weight > 0])
    assert model.formula_ == alone.formula_
    new = frame.head(1000)
    assert np.std(model.predict(new) - np.sin(2 * new.a)) < 0.06


def drawn(source, frame, y):
    schema = LinearRegressor().fit(frame.head(50), y[:50]).run_.predictor.schema
    return search_sample(source, schema, Weights.of(source, [], None), 5000)


@pytest.mark.parametrize(("rare", "worth"), [("zeros", 5000), ("events", 100_000)])
def test_the_sample_stands_for_all_rows_and_knows_its_worth(rng, rare, worth):
    """Rare events hold nearly all that the rows can tell, and rare zeros do not."""
    frame = pd.DataFrame({"a": rng.normal(size=100_000)})
    is_rare = rng.random(len(frame)) < 0.001
    y = rng.normal(1, 1, len(frame)) * (is_rare if rare == "events" else ~is_rare)
    rows, count = drawn(Source.of(frame.to_numpy(), y), frame, y)
    assert np.count_nonzero((rows.target != 0) == (rare == "events")) == is_rare.sum()
    assert np.average(rows.target, weights=rows.weight) == pytest.approx(y.mean(), rel=0.05)
    assert count == pytest.approx(worth, rel=0.05)
