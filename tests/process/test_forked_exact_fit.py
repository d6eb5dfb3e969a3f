"""An exact fit imports no TensorFlow, and works in a forked child whatever its parent ran."""

import os

import pytest

from tests.processes import python

pytestmark = pytest.mark.slow

FITS = """
    import multiprocessing, sys
    import numpy as np
    from tfregress import LinearClassifier, LinearRegressor

    X = np.random.default_rng(0).normal(size=(140_000, 3))  # Enough for several threads.

    def fits(_):
        y = X[:, 0] + X[::-1, 0]
        models = [
            LinearRegressor(alpha="cv").fit(X, y),
            LinearClassifier().fit(X, y > 0),
            LinearClassifier(alpha=0).fit(X, np.digitize(y, [-1, 1])),
        ]
        return [model.predict(X[:5]).tolist() for model in models]

    def in_a_forked_child():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply_async(fits, [0]).get(100)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_as_its_parent_did(tmp_path):
    checks = """
    expected = fits(0)
    assert not {"tensorflow", "keras"} & set(sys.modules)
    assert in_a_forked_child() == expected
    LinearRegressor().fit(X[:9], X[:9, 0]).export(sys.argv[1])
    assert "tensorflow" in sys.modules
    assert in_a_forked_child() == expected
    """
    python(FITS + checks, tmp_path / "model")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_a_fit_starts_its_own_threads():
    checks = """
    def slope(_):
        return LinearRegressor().fit(X, 2 * X[:, 0]).coef_[0]

    class Forking:
        def split(self, X, y, groups):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert abs(pool.apply_async(slope, [0]).get(20) - 2) < 1e-9
            return [(np.arange(100), np.arange(100, 200)), (np.arange(100, 200), np.arange(100))]

    LinearRegressor(alpha="cv", folds=Forking(), n_jobs=2).fit(X, X[:, 0] + X[::-1, 0])
    """
    python(FITS + checks)
