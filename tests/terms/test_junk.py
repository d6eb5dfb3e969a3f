"""Junk of many sizes does not hide where the rest of a column lies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tfregress import LinearRegressor


@pytest.mark.parametrize("digits", [6, 30])
@pytest.mark.parametrize("cities", [[40.7], [40.7, -33.9]])
def test_latitudes_get_their_knots_whatever_their_origin(rng, digits, cities):
    rows = 500_000
    within = rng.uniform(0, 0.1, rows)
    y = rng.normal(np.cos(20 * np.pi * within), 0.1)
    junk = rng.choice([-1, 1], rows) * 10 ** rng.uniform(-digits, digits, rows)
    a = np.where(rng.random(rows) < 0.01, junk, rng.choice(cities, rows) + within)
    scores = []
    for X in (pd.DataFrame({"a": a}), pd.DataFrame({"a": a - 40.7})):
        model = LinearRegressor(formula="s(a)").fit(X, y)
        scores.append(model.score(X, y))
        knots = model.run_.predictor.basis.terms[-1].axes[0].knots
        below = np.searchsorted(np.sort(X.a), knots) / rows
        assert_allclose(below, np.linspace(0, 1, 20), atol=0.025)
    assert scores[0] == pytest.approx(scores[1], abs=0.01)
    assert scores[0] > 0.9
