"""`:records` for a network with named columns."""

import json

import keras
import pytest
from numpy.testing import assert_allclose

from tests.networks import by_name, export, shop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(start, tmp_path_factory):
    """Version 1 has two outputs, and version 2 has one."""
    model, rows = shop()
    parent = tmp_path_factory.mktemp("models") / "shop"
    heads = keras.Model(model.inputs, {"a": model.output, "b": 2 * model.output})
    for each in (heads, model):
        export(each, by_name(rows), parent)
    return start(parent), rows.to_dict("records"), model(by_name(rows)).numpy()


def test_rows_get_the_networks_answers(served):
    server, rows, expected = served
    status, answer = server.send("POST", ":records", json.dumps(rows * 1000))
    (warning,) = answer["warnings"]
    assert status == 200 and warning.endswith("vocabulary: 'Mars'.")
    assert_allclose(answer["predictions"], expected.tolist() * 1000, atol=1e-6)
    messy = {" Unit Price": "$1.50", "USER": "0", "member": "true", "region": " EU", "id": 7}
    _, answer = server.send("POST", "/versions/1:records", json.dumps([messy]))
    (row,) = answer["predictions"]
    assert_allclose([row["a"], row["b"]], [expected[0], 2 * expected[0]], atol=1e-6)
    assert server.send("POST", ":records", "[]") == (200, {"predictions": [], "warnings": []})


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"unit price": None}, "'unit price' is missing"),
        ({"user": 1.5}, "'user' is 1.5"),
        ({"user": 7}, "7 is not in [0, 5)"),
        ({"region": ["EU"]}, "'region'"),
    ],
)
def test_a_bad_cell_is_named(served, change, problem):
    server, rows, _ = served
    status, answer = server.send("POST", ":records", json.dumps([*rows * 500, rows[0] | change]))
    assert status == 400 and "Row 2000" in answer["error"] and problem in answer["error"]


def test_an_interval_is_refused(served):
    server, rows, _ = served
    status, answer = server.send("POST", ":records?interval=0.9", json.dumps(rows))
    assert status == 400 and "?interval=" in answer["error"]
