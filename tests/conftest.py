import gc
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# An idle thread sleeps instead of spinning on the core that another test needs. Both libraries read
# this as they load, so it holds for the processes that start from here, xdist's among them.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Importing and tracing make millions of objects, and little garbage.
gc.set_threshold(50_000)
# Only tests that ask for real data get it; the rest must work without.
DATA_DIR = os.environ.get("TFREGRESS_DATA_DIR")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the slow files first, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(scope="session")
def data_dir():
    if DATA_DIR and Path(DATA_DIR).is_dir():
        return Path(DATA_DIR).resolve()
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop("needs the real data: set TFREGRESS_DATA_DIR")


@pytest.fixture(scope="session", autouse=True)
def _no_real_data_by_accident(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TFREGRESS_DATA_DIR", raising=False)
        patch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
        yield


@pytest.fixture(autouse=True)
def _no_global_seed():
    yield
    if tf := sys.modules.get("tensorflow"):
        tf.random.set_seed(None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Run `tfregress ...` in this process, in a scratch folder."""
    from tfregress.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr("sys.argv", ["tfregress", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended, warnings.catch_warnings(action="default"):
            main()
        output = capfd.readouterr()
        assert bool(ended.value.code) == fails, output.err
        assert "Traceback" not in output.err
        return output

    return run


@pytest.fixture
def no_saved_model(monkeypatch):
    """Leave the SavedModel out of a linear model's folder. `load` does not read it."""
    monkeypatch.setattr("tfregress.export.writer.write_saved_model", lambda *_: None)


@pytest.fixture
def no_figures(monkeypatch):
    """Let `tfregress fit` draw no PNG files."""
    monkeypatch.setattr("tfregress.cli.figures.fit_figures", lambda *_: {})


@pytest.fixture
def table(rng):
    """Numbers `a`, `b` and `year`, categories `g`, `h` and `k`, and a `price` above 0."""
    rows = 600
    frame = pd.DataFrame(
        {
            "a": rng.uniform(0.5, 4, rows),
            "g": rng.choice(["p", "q", "r"], rows, p=[0.5, 0.3, 0.2]),
            "b": rng.uniform(1, 3, rows),
            "h": rng.choice(["u", "v"], rows),
            "year": rng.integers(1990, 2025, rows).astype(float),
            "k": rng.choice([4, 6, 8], rows),
        }
    )
    eta = 0.3 * frame.a * (frame.g == "q") + 0.4 * np.log(frame.b) + 0.2 * (frame.h == "v")
    return frame.assign(price=np.exp(eta + rng.normal(0, 0.5, rows)))
