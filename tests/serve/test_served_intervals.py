"""`:records?interval=` gives prediction intervals."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tfregress import LinearRegressor

pytestmark = pytest.mark.slow

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
Y = X.a + np.sin(3 * X.b)


@pytest.fixture(scope="module")
def ask(start, tmp_path_factory):
    server = start(LinearRegressor().fit(X, Y).export(tmp_path_factory.mktemp("models") / "line"))
    return lambda query, rows: server.send("POST", f":records{query}", json.dumps(rows))


@pytest.mark.parametrize("count", [1, 6000])
def test_intervals_are_those_of_statsmodels(ask, count):
    new = pd.DataFrame(np.random.default_rng(1).normal(size=(count, 2)), columns=X.columns)
    peer = sm.OLS(Y, X.assign(one=1)).fit().get_prediction(new.assign(one=1))
    _, answer = ask("?interval=0.8", new.to_dict("records"))
    assert_allclose(answer["predictions"], peer.predicted_mean, atol=1e-9)
    assert_allclose(answer["intervals"], peer.conf_int(obs=True, alpha=0.2), atol=1e-9)


def test_intervals_come_only_when_asked_for(ask):
    assert list(ask("", [{"a": 0, "b": 0}])[1]) == ["predictions", "warnings"]
    assert ask("?interval=0.9", []) == (200, {"predictions": [], "intervals": [], "warnings": []})


@pytest.mark.parametrize("level", ["90", "0", "nan", "wide", ""])
def test_a_bad_level_is_refused(ask, level):
    status, answer = ask(f"?interval={level}", [{"a": 0, "b": 0}])
    assert status == 400 and "between 0 and 1" in answer["error"]


def test_an_interval_that_overflows_names_its_row(ask):
    status, answer = ask("?interval=0.9", [{"a": 0, "b": 0}, {"a": 1e200, "b": 0}])
    assert status == 400 and answer["error"].startswith("Row 1")


def test_a_classifier_has_no_intervals(server):
    status, answer = server.send("POST", ":records?interval=0.9", "[]")
    assert status == 400 and "no prediction interval" in answer["error"]
