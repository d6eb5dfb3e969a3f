"""Which columns a report leads with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.inspection import permutation_importance

from tfregress import LinearRegressor
from tfregress.reports.effects import Effects

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def test_clarity_ranks_high_though_clear_diamonds_are_small(data_dir):
    diamonds = pd.read_csv(data_dir / "tables/diamonds.csv.gz")
    ranking = Effects(LinearRegressor().fit(diamonds, diamonds.pop("price")).run_).ranking
    assert ranking.min() >= 0
    assert "clarity" in ranking.index[:3]


@pytest.mark.parametrize("formula", ["year * g + a + b", "poly(year, 2) + a * b + g", "s(a) + b + g"])
def test_the_shares_are_those_of_permutation_importance(rng, formula):
    frame = pd.DataFrame({"year": rng.uniform(2000, 2004, 2000), "a": rng.normal(50, 1, 2000)})
    frame["b"], frame["g"] = frame.a + rng.normal(size=2000), rng.choice(["p", "q"], 2000)
    y = (frame.year - 2002) * (frame.g == "p") + frame.a - frame.b / 2 + rng.normal(size=2000)
    model = LinearRegressor(formula=formula).fit(frame, y)
    found = permutation_importance(model, frame, model.predict(frame), random_state=0)
    shares = Effects(model.run_).ranking.reindex(frame.columns, fill_value=0)
    assert_allclose(shares, found.importances_mean / found.importances_mean.sum(), atol=0.02)


def test_sparse_columns_have_the_shares_of_dense_ones(rng):
    X = rng.normal(size=(300, 3)) * (rng.random((300, 3)) < 0.5)
    model = LinearRegressor(degree=2).fit(sparse.csr_array(X), X[:, 0] + 2 * X[:, 2])
    variances = np.var(X * [1, 0, 2], axis=0)
    assert_allclose(Effects(model.run_).ranking.sort_index(), variances / variances.sum(), atol=0.02)
