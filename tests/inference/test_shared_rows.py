"""Errors do not depend on how the rows are cut, stored or shared among workers."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.processes import finish, workers
from tfregress import LinearRegressor, load
from tfregress.rows.cache import Cache

pytestmark = pytest.mark.slow

FITS = [
    ({"cluster": "team"}, ["a", "season", "person", "team"]),
    ({"cov_type": "HC3"}, ["a", "season", "person"]),
    ({"cluster": "team", "family": "gamma"}, ["a", "season", "team"]),
]


def visits():
    rng, person = np.random.default_rng(0), np.arange(4800) % 1200
    frame = pd.DataFrame({"a": rng.normal(size=4800), "season": rng.choice(list("uvw"), 4800)})
    frame = frame.assign(person=pd.Categorical(person), team=person // 3)
    return frame, np.exp(frame["a"] / 4) * rng.gamma(5, size=4800)


def assert_same(model, expected):
    assert_allclose(model.covariance_, expected.covariance_, 1e-7)
    assert model.statistics_ == pytest.approx(expected.statistics_)


@pytest.mark.parametrize(("settings", "columns"), FITS)
def test_blocks_with_fewer_rows_than_clusters(monkeypatch, settings, columns):
    frame, y = visits()
    whole = LinearRegressor(**settings).fit(frame[columns], y)
    source = Cache.source
    monkeypatch.setattr(Cache, "source", lambda *arguments: source(*arguments).cut(300))
    assert_same(LinearRegressor(**settings).fit(frame[columns], y), whole)


def test_files_that_stay_on_disk(command):
    frame, y = visits()
    frame = frame.drop(columns="person").assign(y=y)
    for part in (0, 1):
        frame[part::2].to_parquet(f"{part}.parquet")
    options = ["--family", "gamma", "--cluster", "team", "--data-memory", 0, "--out", "m"]
    command("fit", "0.parquet", "1.parquet", *options)
    assert_same(load("m"), LinearRegressor(**FITS[2][0]).fit(frame[FITS[2][1]], y))


def test_clusters_that_span_workers():
    with workers([sys.executable, Path(__file__)], 3) as processes:
        assert all("agreed" in finish(process) for process in processes)


if __name__ == "__main__":
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    frame, y = visits()
    own = [slice(3000), slice(0), slice(3000, None)][strategy.cluster_resolver.task_id]
    for settings, columns in FITS:
        alone = LinearRegressor(**settings).fit(frame[columns], y)
        with strategy.scope():
            assert_same(LinearRegressor(**settings).fit(frame[columns][own], y[own]), alone)
    print("agreed")
