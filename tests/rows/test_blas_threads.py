"""Fits that overlap leave BLAS's thread count as they found it."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tfregress import LinearRegressor
from tfregress.rows.threads import blas_threads


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_limits_may_close_in_any_order(order):
    limits = dict(enumerate([1, 2, 1]))
    with threadpool_limits(3, "blas"):
        contexts = [blas_threads(count) for count in limits.values()]
        for context in contexts:
            context.__enter__()
        for index in order:
            contexts[index].__exit__(None, None, None)
            del limits[index]
            assert counts() == {[3, *limits.values()][-1]}


def test_fits_in_two_threads(rng):
    X = rng.normal(size=(2000, 20))
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda column: LinearRegressor().fit(X, column), X.T))
        assert counts() == {3}
