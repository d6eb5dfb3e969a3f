"""A process that descends many times, or forks."""

import os

import pytest

from tests.processes import python

pytestmark = pytest.mark.slow

GRID = """
    import gc, numpy as np, psutil
    from tfregress import GradientDescent, LinearRegressor

    gc.set_threshold(700)  # It is what a user has.
    rng, process = np.random.default_rng(0), psutil.Process()

    def fit(times):
        for number in range(times):
            X = rng.normal(size=(60 + number % 2, 3))
            solver = GradientDescent(rng.uniform(0.01, 0.1), epochs=[100, 3000][number % 4 // 2])
            LinearRegressor(alpha=rng.uniform(0.1, 1), solver=solver).fit(X, X[:, 0])
        return np.array([process.memory_info().rss / 1e6, len(process.memory_maps(grouped=False))])

    before = fit(40)
    print(*fit(400) - before)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")  # noqa: PTH110
def test_a_grid_search_keeps_its_memory_flat():
    megabytes, mappings = map(float, python(GRID).stdout.split())
    assert megabytes < 20
    assert mappings < 50


FORK = """
    import os, signal, numpy as np, tfregress
    X = np.eye(3)
    model = tfregress.LinearRegressor(solver=tfregress.GradientDescent(epochs=3))
    model.fit(X, X[0])
    if os.fork():
        os.wait()
    else:
        signal.alarm(60)
        for attempt in (lambda: model.fit(X, X[0]), lambda: model.export("model")):
            try:
                attempt()
            except tfregress.TFRegressError as error:
                print(error, flush=True)
        os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_descent_and_export_in_a_forked_child_say_what_to_do(tmp_path):
    assert python(FORK, cwd=tmp_path).stdout.count("get_context('spawn')") == 2
