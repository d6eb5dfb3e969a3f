import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearClassifier, LinearRegressor


class Server:
    """`tfregress serve` as a process on loopback, and a client for it."""

    def __init__(self, model, log):
        self.model, self._log = model, log
        command = [sys.executable, "-m", "tfregress", "serve", str(model), "--port", "0"]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, pattern):
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern, self.output)):
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.02)
        return found[0]

    def connect(self):
        return closing(HTTPConnection(self.url.netloc, timeout=60))

    def send(self, method, route, body=None, headers=()):
        """Return the status and the JSON. Routes but /v1/... and /v2/... follow the model's."""
        with self.connect() as connection:
            path = route if re.match("/v[0-9]", route) else self.url.path + route
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            assert response.headers["Content-Type"] == "application/json"
            return response.status, json.load(response)

    def predict(self, route=":predict", **request):
        status, answer = self.send("POST", route, json.dumps(request))
        assert status == 200, answer
        return answer

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    with ExitStack() as stack:

        def start(model):
            log = tmp_path_factory.mktemp("server") / "log"
            server = stack.enter_context(closing(Server(model, log)))
            server.url = urlsplit(server.wait_for(r"http://\S+(?=\n)"))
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
