import base64
import json
import socket

import numpy as np
import pytest

from tfregress.serve.answer import MAX_ANSWER_VALUES, SLICE_VALUES
from tfregress.serve.routes import MAX_BODY_BYTES

pytestmark = pytest.mark.slow

ROW = {"area": 80, "built": "2001-02-03", "town": "Zürich"}
COLUMNS = {name: [cell] for name, cell in ROW.items()}


def as_text(houses):
    return houses.assign(built=houses["built"].dt.strftime("%Y-%m-%d"))


@pytest.mark.parametrize("route", ["", "/versions/1"])
def test_status(server, route):
    ok = {"error_code": "OK", "error_message": ""}
    expected = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]}
    assert server.send("GET", route) == (200, expected)


@pytest.mark.parametrize("route", ["/metadata", "/versions/1/metadata"])
def test_metadata(server, route):
    status, answer = server.send("GET", route)
    assert status == 200
    assert answer["model_spec"] == {"name": "my houses", "signature_name": "", "version": "1"}
    signature = answer["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["method_name"] == "tensorflow/serving/predict"
    dtypes = {name: info["dtype"] for name, info in signature["inputs"].items()}
    assert dtypes == {"area": "DT_DOUBLE", "built": "DT_STRING", "town": "DT_STRING"}
    assert signature["outputs"]["probabilities"]["tensor_shape"] == {
        "dim": [{"size": "-1", "name": ""}, {"size": "3", "name": ""}],
        "unknown_rank": False,
    }


def test_row_form_agrees_with_the_estimator(server, classifier, houses):
    rows = server.predict(instances=as_text(houses).to_dict("records"))["predictions"]
    assert [row["prediction"] for row in rows] == classifier.predict(houses).tolist()
    assert all(row["classes"] == classifier.classes_.tolist() for row in rows)
    probabilities = np.array([row["probabilities"] for row in rows])
    assert probabilities == pytest.approx(classifier.predict_proba(houses), rel=0, abs=1e-12)


def test_column_form_agrees_with_the_estimator_over_many_slices(server, classifier, houses):
    many = houses.sample(SLICE_VALUES + 1, replace=True, random_state=0)
    outputs = server.predict(inputs=as_text(many).to_dict("list"))["outputs"]
    assert set(outputs) == {"classes", "prediction", "probabilities"}
    assert outputs["prediction"] == classifier.predict(many).tolist()
    assert np.abs(outputs["probabilities"] - classifier.predict_proba(many)).max() <= 1e-12


@pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")
def test_missing_and_unseen_cells_agree_with_the_estimator(server, classifier, houses):
    gaps = houses[:1].assign(area=np.nan, built=houses["built"][:1].shift(), town="Oslo")
    row = {"area": np.nan, "built": "", "town": "Oslo"}
    [answer] = server.predict(instances=[row])["predictions"]
    assert np.abs(answer["probabilities"] - classifier.predict_proba(gaps)).max() <= 1e-12


def test_other_spellings_of_a_request_give_the_same_answer(server):
    expected = server.predict(instances=[ROW])
    encoded = {"b64": base64.b64encode(ROW["town"].encode()).decode()}
    assert server.predict(instances=[ROW | {"town": encoded}]) == expected
    assert server.predict(instances=[dict(reversed(ROW.items()))]) == expected
    assert server.predict(instances=[ROW], signature_name="serving_default") == expected
    assert server.predict(instances=[ROW], signature_name="", comment=1) == expected
    assert server.predict("/versions/1:predict", instances=[ROW]) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not JSON"),
        (b'{"instances": [', "not JSON"),
        (b'{"instances": ["\xff"]}', "not JSON"),
        (b'{"instances": ["\\ud800"]}', "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"instances": [' + b"9" * 5000 + b"]}", "not JSON"),
        ([ROW], 'either "instances" or "inputs"'),
        ({}, 'either "instances" or "inputs"'),
        ({"instances": [ROW], "inputs": COLUMNS}, 'either "instances" or "inputs"'),
        ({"instances": [ROW], "signature_name": "other"}, 'no signature "other"'),
        ({"instances": [ROW], "signature_name": None}, "no signature null"),
        ({"instances": []}, "one or more rows"),
        ({"instances": ROW}, "one or more rows"),
        ({"instances": [list(ROW.values())]}, 'an object with the inputs "area", "built", "town"'),
        ({"instances": [ROW, 3]}, "Instance 1 must be an object"),
        ({"instances": [ROW, {"area": 1}]}, 'Instance 1 lacks "built", "town"'),
        ({"instances": [ROW | {"rooms": 2}]}, 'Instance 0 has "rooms"'),
        ({"instances": [ROW | {"area": None}]}, "or NaN for a missing one, but got null"),
        ({"instances": [ROW | {"area": "80"}]}, '"area" needs a number'),
        ({"instances": [ROW | {"area": "8" * 10_000}]}, "888..."),
        ({"instances": [ROW | {"area": True}]}, "got true"),
        ({"instances": [ROW | {"area": [80]}]}, "got [80]"),
        ({"instances": [ROW | {"area": 10**400}]}, "a number that fits float64"),
        ({"instances": [ROW | {"town": 7}]}, '"town" needs a string'),
        ({"instances": [ROW | {"town": {"b64": "é!"}}]}, '"town" needs a string'),
        ({"instances": [ROW | {"built": {"b64": "/w=="}}]}, "must be an ISO date"),
        ({"inputs": [[80]]}, '"inputs" must be an object'),
        ({"inputs": {"area": [80]}}, '"inputs" lacks "built", "town"'),
        ({"inputs": COLUMNS | {"rooms": [2]}}, '"inputs" has "rooms"'),
        ({"inputs": ROW}, '"area" must be a list'),
        ({"inputs": COLUMNS | {"area": [80, 90]}}, '"area" has 2'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_a_400_that_names_the_cause(server, body, message):
    body = body if isinstance(body, bytes) else json.dumps(body)
    status, answer = server.send("POST", ":predict", body)
    assert (status, list(answer)) == (400, ["error"])
    assert message in answer["error"]
    assert len(answer["error"]) < 200


def test_a_graph_assertion_gives_its_message_alone(server):
    body = json.dumps({"instances": [ROW | {"built": "2001-02-30"}]})
    message = "Input built must be an ISO date such as 2024-03-01, or empty."
    message += " Rows as a file has them go to :records."
    assert server.send("POST", ":predict", body) == (400, {"error": message})


@pytest.mark.parametrize(
    ("method", "route", "expected"),
    [
        ("GET", "/v1/models/other", 404),
        ("POST", "/v1/models/other:predict", 404),
        ("GET", "/versions/2", 404),
        ("GET", "/versions/0/metadata", 404),
        ("POST", "/versions/2:predict", 404),
        ("GET", "/v2/models", 404),
        ("GET", "/v1/models", 400),
        ("GET", "/", 400),
        ("GET", ":predict", 400),
        ("POST", "", 400),
        ("POST", ":classify", 400),
        ("DELETE", "", 400),
        ("GET", "/versions/" + "9" * 30, 400),
    ],
)
def test_a_wrong_route_gets_an_error_body(server, method, route, expected):
    status, answer = server.send(method, route)
    assert (status, list(answer)) == (expected, ["error"])


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("excess", "expected"), [(0, 200), (1, 413)])
def test_the_limit_on_a_body(server, chunked, excess, expected):
    body = json.dumps({"instances": [ROW]}).encode().ljust(MAX_BODY_BYTES + excess)
    status, answer = server.send("POST", ":predict", iter([body]) if chunked else body)
    assert status == expected
    assert status == 200 or "8,388,608 bytes" in answer["error"]


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_client_far_past_the_limit_still_reads_the_error(server, connection):
    body = iter([bytes(MAX_BODY_BYTES)] * 4)
    assert server.send("POST", ":predict", body, {"Connection": connection})[0] == 413


def test_a_declared_length_is_refused_before_the_body_is_sent(server):
    assert server.send("POST", ":predict", headers={"Content-Length": 10**12})[0] == 413


def test_the_limit_on_an_answer(server):
    most = MAX_ANSWER_VALUES // 7
    body = json.dumps({"inputs": {name: cells * (most + 1) for name, cells in COLUMNS.items()}})
    status, answer = server.send("POST", ":predict", body)
    assert status == 413
    assert f"{most:,} rows" in answer["error"]


def test_a_client_that_offers_http2_is_answered(server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    body = json.dumps({"inputs": COLUMNS})
    assert server.send("POST", ":predict", body, offer) == (200, server.predict(inputs=COLUMNS))


def test_clients_that_hang_up_or_speak_no_http_leave_no_trace(server):
    cut_short = (
        f"POST {server.url.path}:predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{{"
    )
    for text in (cut_short, "hello\r\n\r\n"):
        with socket.create_connection((server.url.hostname, server.url.port)) as client:
            client.sendall(text.encode())
    assert server.predict(instances=[ROW])
    assert server.output == f"Serving version 1 at {server.url.geturl()}\n"
