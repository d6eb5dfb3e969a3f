from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pytest

from tests.serve.client import Server
from tfregress import LinearClassifier, LinearRegressor


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    with ExitStack() as stack:

        def start(model):
            log = tmp_path_factory.mktemp("server") / "log"
            server = stack.enter_context(closing(Server(model, log)))
            server.wait_until_ready()
            return server

        yield start


@pytest.fixture(scope="session")
def houses():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "area": rng.uniform(30, 200, 90),
            "built": pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 9000, 90), "D"),
            "town": rng.choice(["Ayr", "Zürich", "北京"], 90),
        }
    )


@pytest.fixture(scope="session")
def classifier(houses):
    return LinearClassifier().fit(houses, np.resize(["low", "mid", "höch"], len(houses)))


@pytest.fixture(scope="session")
def server(start, classifier, tmp_path_factory):
    """A classifier with a number, a date and a category, under a name that needs quoting."""
    return start(classifier.export(tmp_path_factory.mktemp("models") / "my houses").parent)


@pytest.fixture(scope="session")
def regressor():
    X = np.random.default_rng(0).normal(size=(40, 3))
    return LinearRegressor().fit(X, X @ [1.0, 2.0, 3.0] + np.sin(X[:, 0]))


@pytest.fixture(scope="session")
def matrix_model(regressor, tmp_path_factory):
    """A version folder with one `features` input and one output."""
    return regressor.export(tmp_path_factory.mktemp("models") / "matrix")
