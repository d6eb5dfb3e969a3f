"""Kernels run whatever the state of Numba's cache, and without its compiler."""

import errno
import os

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.processes import python
from tfregress.linalg.kernels import kernel


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_cut_file_is_replaced(cache, ending, length):
    kernel(double)(1)
    (file,) = cache.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:length])
    assert kernel(double)(4) == 8
    again = kernel(double)
    assert again(5) == 10
    assert again.stats.cache_hits.total() == 1


def test_a_full_disk(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full)
    assert kernel(double)(4) == 8
    assert not list(cache.rglob("*.nb?"))


def test_a_smooth_fit_without_the_compiler():
    script = """
        import numpy as np, tfregress
        X = np.random.default_rng(0).uniform(0, 3, (150, 1))
        model = tfregress.LinearRegressor(formula="s(x1)").fit(X, np.sin(X[:, 0]))
        print(*model.predict([[1], [2]]))
    """
    printed = python(script, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}).stdout
    assert_allclose(list(map(float, printed.split())), np.sin([1, 2]), atol=0.01)
