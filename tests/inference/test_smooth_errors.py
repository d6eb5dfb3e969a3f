"""A fit with smooth terms gets sandwich errors wherever a fit without them does."""

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearClassifier, LinearRegressor


@pytest.mark.parametrize("by_class", [True, False])
def test_a_spline_of_a_straight_effect_leaves_another_slope_its_error(rng, by_class):
    X = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["a", "b"])
    y = (X.a + X.b) / 2 - 3 + rng.logistic(size=len(X)) > 0
    settings = {"alpha": 0, "class_weight": "balanced" if by_class else None}
    weight = None if by_class else np.where(y, 15.5, 0.5)
    straight, smooth = (
        LinearClassifier(formula=formula, **settings).fit(X, y, weight).covariance_.loc["b", "b"]
        for formula in ("a + b", "s(a) + b")
    )
    assert np.sqrt(smooth) == pytest.approx(np.sqrt(straight), rel=0.15)


def test_a_quantile_with_a_spline_allows_for_uneven_noise(rng):
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a", "b"])
    y = X.a + X.b + rng.normal(size=len(X)) * (0.2 + X.b**2)
    straight, smooth = (
        LinearRegressor(formula=formula, family="quantile", alpha=0).fit(X, y).covariance_
        for formula in ("a + b", "s(a) + b")
    )
    assert smooth.loc["b", "b"] ** 0.5 == pytest.approx(straight.loc["b", "b"] ** 0.5, rel=0.15)
