"""`:records?explain=true`."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.serve.test_metrics import ROW

pytestmark = pytest.mark.slow


def test_the_server_gives_the_reasons_that_python_does(server, classifier):
    status, answer = server.send("POST", ":records?explain=true", json.dumps([ROW, ROW]))
    assert status == 200
    assert list(answer) == ["predictions", "explanations", "warnings"]
    expected = classifier.explain(pd.DataFrame([ROW]), by="column")
    found = pd.json_normalize(answer["explanations"][1])
    names = expected.columns.to_frame().astype(str).agg(".".join, axis=1)
    assert list(found) == list(names)
    assert_allclose(found, expected, atol=1e-12)
    plain = server.send("POST", ":records?explain=false", json.dumps([ROW]))[1]
    assert "explanations" not in plain


def test_reasons_count_towards_the_size_of_an_answer(server):
    status, answer = server.send("POST", ":records?explain=true", json.dumps([{}] * 130_000))
    assert status == 413
    assert "rows at a time" in answer["error"]


@pytest.mark.parametrize("query", ["explain=yes", "explain=true&explain=true"])
def test_an_unclear_request_for_reasons_is_refused(server, query):
    status, answer = server.send("POST", f":records?{query}", json.dumps([ROW]))
    assert status == 400
    assert "explain" in answer["error"]
