"""How many threads a fit uses, and that its answer does not depend on them."""

import threading

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import SettingError
from tfregress.rows import threads
from tfregress.rows.runtime import in_background
from tfregress.rows.threads import blas_threads, cores, parallel_map, using_cores


@pytest.fixture
def quota(monkeypatch):
    """A container that may use three cores, where BLAS would take eight."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    with threadpool_limits(8, "blas"):
        yield


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 3), (-1, 3), (-2, 2), (-9, 1), (5, 5)])
def test_n_jobs_counts_from_the_quota(quota, n_jobs, expected):
    with using_cores(n_jobs), blas_threads(1):
        assert cores() == expected
        with using_cores(None):
            assert in_background(cores).result() == expected


def test_a_limit_on_blas_holds_for_the_blocks(quota):
    with threadpool_limits(2, "blas"):
        assert cores() == 2


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib_workers_share_the_cores(backend):
    workers = joblib.Parallel(2, backend=backend)
    assert sum(workers(joblib.delayed(cores)() for _ in range(2))) <= max(joblib.cpu_count(), 2)


def test_passes_share_threads_that_end_with_the_fit():
    together = threading.Barrier(3, timeout=60)

    def own_thread(_):
        together.wait()
        return threading.current_thread()

    with using_cores(3):
        used = {thread for _ in range(2) for thread in parallel_map(own_thread, range(6))}
    assert len(used) == 3
    assert not any(thread.is_alive() for thread in used)


def test_work_within_a_block_has_one_core():
    with using_cores(3):
        assert list(parallel_map(lambda _: cores(), range(4))) == [1, 1, 1, 1]
        assert cores() == 3


@pytest.mark.parametrize(("kind", "classes"), [(LinearRegressor, 0), (LinearClassifier, 2)])
def test_the_answer_is_the_same_on_any_number_of_threads(rng, monkeypatch, kind, classes):
    X = correlated(rng, 120_000, 30)
    y = target_for(rng, X, classes)
    many = kind(alpha=0, n_jobs=16).fit(X, y)
    monkeypatch.delattr(threads.futures, "wait")  # Only a pool needs it.
    one = kind(alpha=0, n_jobs=1).fit(X, y)
    assert one.score(X, y) > 0.3
    np.testing.assert_allclose(many.coef_, one.coef_, rtol=1e-10)
    np.testing.assert_allclose(many.covariance_, one.covariance_, rtol=1e-7)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_n_jobs_is_refused(n_jobs):
    with pytest.raises(SettingError, match="n_jobs must be"):
        LinearRegressor(n_jobs=n_jobs).fit(np.eye(3), np.arange(3))
