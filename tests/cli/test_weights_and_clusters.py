"""Weights and two-way clusters through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from tfregress import load


@pytest.fixture
def table(rng, command):
    firm, year = np.arange(1200) // 40, np.arange(1200) % 20
    x = rng.normal(size=1200) + rng.normal(size=30)[firm]
    frame = pd.DataFrame({"x": x, "firm": firm, "year": year, "w": rng.integers(0, 6, 1200)})
    frame["y"] = x / 10 + rng.normal(size=30)[firm] + rng.normal(size=1200)
    frame.to_csv("data.csv", index=False)
    return frame


def test_two_clusters(table, command):
    options = "fit", "data.csv", "--drop", "w", "--cluster", "firm", "--cluster", "year"
    assert "by 'year', in 20 clusters" in " ".join(command(*options, "--out", "m").out.split())
    peer = smf.ols("y ~ x", table).fit()
    both = cov_cluster_2groups(peer, table["firm"], table["year"], use_correction=False)[0]
    assert_allclose(load("m").covariance_, both * 20 / 19 * 1199 / 1198, 1e-6)
    assert load("m").cluster == ["firm", "year"]
    assert "one column or two" in command(*options, "--cluster", "x", fails=True).err


def test_evaluate_uses_the_weights_of_the_fit(table, command):
    options = "fit", "data.csv", "--formula", "y ~ x", "--weight-kind", "counts", "--out", "m"
    assert "needs --weights" in command(*options, fails=True).err
    command(*options, "--weights", "w")
    model = load("m")
    assert model.statistics_["observations"] == table["w"].sum()

    def evaluate(*more):
        return json.loads(command("evaluate", "m", *more, "--json").out)

    predicted = model.predict(table)
    for column, more in [("w", []), ("year", ["--weights", "year"])]:
        expected = root_mean_squared_error(table["y"], predicted, sample_weight=table[column])
        assert evaluate("data.csv", *more)["metrics"]["rmse"] == pytest.approx(expected)

    table.loc[table.index.repeat(table["w"])].drop(columns="w").to_csv("each.csv", index=False)
    weighted, repeated = (
        evaluate("m", file)["differences"][0] for file in ("data.csv", "each.csv")
    )
    assert weighted == pytest.approx(repeated)
    assert "lacks 'w'" in command("evaluate", "m", "each.csv").err
    assert "weighted by 'w'" in command("evaluate", "m", "data.csv").out
