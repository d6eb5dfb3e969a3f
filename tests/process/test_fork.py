"""A child that is forked while another thread is in the middle of a fit."""

import os

import pytest

from tests.processes import python

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_fits_while_its_parents_thread_computes_a_cached_property():
    python("""
    import multiprocessing, os, threading
    import numpy as np
    from tfregress import LinearRegressor
    from tfregress.solvers.design import Design

    X = np.random.default_rng(0).normal(size=(50, 2))
    parent, sums_over = os.getpid(), Design.sums_over
    inside, forked = threading.Event(), threading.Event()

    def paused(design, rows):
        if os.getpid() == parent:
            inside.set()
            forked.wait()
        return sums_over(design, rows)

    def slope():
        return LinearRegressor(formula="x1 + x1:x2").fit(X, 2 * X[:, 0]).coef_[0]

    Design.sums_over = paused
    threading.Thread(target=slope, daemon=True).start()
    assert inside.wait(60)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert abs(pool.apply_async(slope).get(20) - 2) < 1e-9
    """)
