"""A few wild rows must not choose the penalty."""

import numpy as np
import pandas as pd
import pytest

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_cubic_of_the_diamonds(data_dir, l1_ratio):
    X = pd.read_csv(data_dir / "tables" / "diamonds.csv.gz")
    y = np.log(X.pop("price"))
    assert LinearRegressor(degree=3, alpha="cv", l1_ratio=l1_ratio).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("typo", [1e3, 1e5, 1e9])
def test_a_typo_in_one_column_does_not_cost_the_others(rng, classes, typo):
    X = correlated(rng, 3000, 4, mixed=False)
    y = target_for(rng, X, classes)
    kind, spoilt = LinearClassifier if classes else LinearRegressor, X[:500].copy()
    spoilt[0, 0] = typo
    without = kind(alpha="cv").fit(X[:500, 1:], y[:500]).score(X[500:, 1:], y[500:])
    assert kind(alpha="cv").fit(spoilt, y[:500]).score(X[500:], y[500:]) > without - 0.02
