"""What a run keeps of its rows."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.processes import ROOT, TFREGRESS, finish, workers
from tfregress import LinearRegressor, load
from tfregress.reports.effects.curves import Curves

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]


def test_a_histogram_counts_the_weights_and_leaves_out_a_wild_value(rng):
    x, weight = np.append(rng.normal(size=999), 1e6), rng.integers(0, 4, 1000) + np.eye(1000)[-1]
    model = LinearRegressor().fit(x[:, None], x, weight)
    (effect,) = Curves(model.run_).leading()
    edges = effect.axes[0].edges
    assert edges[-1] == x[:-1][weight[:-1] > 0].max()
    expected = np.histogram(x, edges, weights=weight)[0] / weight.sum()
    assert_allclose(effect.shares[:-1], expected, rtol=1e-6)


def test_a_sample_does_not_keep_step_with_the_rows():
    x = np.arange(8192 * 7) % 7
    (effect,) = Curves(LinearRegressor().fit(x[:, None], x).run_).leading()
    assert_allclose(effect.shares[:-1], np.full(7, 1 / 7), atol=0.02)


def test_a_pickle_holds_the_histograms_and_no_row(rng):
    X = rng.normal(size=(300, 2))
    saved = pickle.dumps(model := LinearRegressor().fit(X, X[:, 0] + rng.normal(size=300)))
    assert not any(np.sort(X, axis=0)[at, 0].tobytes() in saved for at in range(1, 299))
    before, after = (Curves(one.run_).leading()[0].table for one in (model, pickle.loads(saved)))
    pd.testing.assert_frame_equal(before, after)
    assert after["share"].sum() == pytest.approx(1, abs=0.01)


def test_memory_disk_and_workers_keep_the_same(command, rng):
    frame = pd.DataFrame({"a": np.sort(rng.normal(size=12_000)), "g": np.tile(list("pqr"), 4000)})
    frame["y"] = np.sin(frame.a) * (1 + (frame.g == "q")) + rng.normal(size=12_000)
    frame.to_parquet("rows.parquet", row_group_size=1000)
    arguments = ["fit", "rows.parquet", "--formula", formula := "y ~ s(a) + s(a, by=g)", "--out"]
    with workers([*TFREGRESS, *arguments, "shared"], 2) as processes:
        list(map(finish, processes))
    command(*arguments, "streamed", "--data-memory", 0)
    expected = Curves(LinearRegressor(formula=formula).fit(frame).run_).named(["a", "g"])
    for folder in ("shared", "streamed"):
        assert Path(folder, "1/effects.png").exists()
        found = Curves(load(folder).run_).named(["a", "g"])
        for one, other in zip(found, expected, strict=True):
            pd.testing.assert_frame_equal(one.table, other.table, atol=1e-3)


@pytest.mark.parametrize("name", ["categories", "dates", "polynomial", "softmax", "no_intercept"])
def test_an_older_folder_plots_without_histograms(name):
    model = load(ROOT / "tests/export/format_1" / name)
    effects = Curves(model.run_).leading()
    assert all(np.isfinite(effect.table["effect"]).all() for effect in effects)
    assert len(model.plot_effects().axes) >= len(effects) >= len(model.run_.predictor.schema.names)
