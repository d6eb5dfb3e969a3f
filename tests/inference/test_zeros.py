"""Tweedie intervals on claims, whose tail is heavier than the family's."""

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearRegressor


def coverage(model, X, y, level):
    low, high = model.predict_interval(X, level).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_intervals_cover_real_claims(data_dir, alpha):
    table = pd.read_csv(data_dir / "tables/car_claims.csv.gz")
    X, y = table[["veh_value", "agecat", "area", "exposure"]], table["claimcst0"]
    model = LinearRegressor(family="tweedie:1.5", exposure="exposure", alpha=alpha)
    model.fit(X[::2], y[::2])
    for level in (0.95, 0.99):  # For a short policy, even 0 to 0 covers more than the level.
        assert level - 0.003 < coverage(model, X[1::6], y[1::6], level) < (1 + level) / 2


def test_relative_weights_divide_the_dispersion(rng):
    x, weight = rng.normal(size=(20_000, 1)), rng.uniform(0.2, 6, 20_000)
    mean, dispersion = np.exp(0.3 * x[:, 0]), 3 * weight.mean() / weight
    y = rng.gamma(rng.poisson(2 * mean**0.5 / dispersion), dispersion * mean**0.5 / 2)
    model = LinearRegressor(family="tweedie:1.5").fit(x, y, weight)
    draws = rng.gamma(rng.poisson(2 / 3, 400_000), 3 / 2)
    expected = [0, np.quantile(draws, 0.9)]
    assert model.predict_interval([[0.0]], 0.9)[0] == pytest.approx(expected, rel=0.03)
