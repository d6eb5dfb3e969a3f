import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

pytestmark = pytest.mark.slow

ROW = {"area": 80, "built": "2001-02-03", "town": "Ayr"}


def scrape(server, path="/metrics"):
    with server.connect() as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        families = text_string_to_metric_families(response.read().decode())
    return {
        (sample.name.removeprefix("tfregress_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if not sample.name.endswith(("_created", "_bucket", "_sum"))
    }


def test_requests_errors_and_unknown_levels_are_counted(server):
    before = scrape(server)
    towns = [ROW | {"town": town} for town in ("Oslo", "Oslo", " Ayr", "Ayr")]
    server.send("POST", ":records", json.dumps(towns))
    server.predict(instances=towns[1:])
    server.send("POST", ":records", "secret")
    server.send("GET", "/v1/secret")
    server.send("GET", "/v1/models/secret/versions/77")
    after = scrape(server, "/monitoring/prometheus/metrics")
    rises = {key: value - before.get(key, 0) for key, value in after.items()}
    assert {key: rise for key, rise in rises.items() if rise} == {
        ("requests_total", "records", "200"): 1,
        ("requests_total", "records", "400"): 1,
        ("requests_total", "predict", "200"): 1,
        ("requests_total", "other", "400"): 1,
        ("requests_total", "status", "404"): 1,
        ("errors_total", "records"): 1,
        ("errors_total", "other"): 1,
        ("errors_total", "status"): 1,
        ("request_duration_seconds_count", "records"): 2,
        ("request_duration_seconds_count", "predict"): 1,
        ("request_duration_seconds_count", "other"): 1,
        ("request_duration_seconds_count", "status"): 1,
        ("unknown_levels_total", "town"): 3,
    }
    assert after["model_version",] == 1
