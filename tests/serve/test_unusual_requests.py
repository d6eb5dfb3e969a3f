"""Values outside the training range, columns that the model left out, options and sockets."""

import asyncio
import json
import re
import shutil
import socket
from contextlib import closing

import pandas as pd
import pytest
import uvicorn
from starlette.requests import Request
from starlette.routing import Router

from tests.serve.test_metrics import ROW, scrape
from tfregress import LinearRegressor
from tfregress.serve.routes import Routes
from tfregress.serve.server import Connection, _listen
from tfregress.serve.watcher import Watcher

pytestmark = pytest.mark.slow


def ask(routes, method, path, body=None):
    async def receive():
        return {"type": "http.request", "body": json.dumps(body).encode()}

    scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": []}
    return asyncio.run(routes.respond(Request(scope, receive))).body.decode()


def test_values_far_outside_the_range_are_named_and_counted(server, houses):
    before = scrape(server)["out_of_range_total", "area"]
    rows = [ROW, ROW | {"area": 8000}, ROW | {"area": 0.8}]
    _, answer = server.send("POST", ":records", json.dumps(rows))
    (warning,) = answer["warnings"]
    ends = f"{houses['area'].min():.6g} to {houses['area'].max():.6g}"
    assert f"2 in 'area' (such as 8000, where training had {ends})" in warning
    server.predict(instances=rows[:2])
    assert scrape(server)["out_of_range_total", "area"] == before + 3


def test_a_matrix_is_counted_too(matrix_model):
    routes = Routes(Watcher(matrix_model))
    ask(routes, "POST", "/v1/models/matrix:predict", {"instances": [[0, 99, 0], [1, 1, 1]]})
    page = ask(routes, "GET", "/metrics")
    assert 'out_of_range_total{column="x2"} 1.0' in page
    assert 'out_of_range_total{column="x1"} 0.0' in page


def test_counts_start_at_zero_and_columns_that_auto_left_out_are_not_needed(rng, tmp_path):
    X = pd.DataFrame({"noise": rng.integers(2, size=300), "a": rng.uniform(size=300)})
    X = X.assign(junk=rng.choice(["u", "v"], 300), town=rng.choice(["Ayr", "Oslo"], 300))
    y = 5 * X["a"] + 3 * (X["town"] == "Oslo") + rng.normal(size=300) / 10
    model = LinearRegressor(formula="auto").fit(X, y)
    assert "noise" not in model.formula_ and "junk" not in model.formula_
    routes = Routes(Watcher(model.export(tmp_path / "m")))
    assert 'unknown_levels_total{column="town"} 0.0' in ask(routes, "GET", "/metrics")
    row = {"a": 0.5, "town": "Oslo"}
    for rows in ([row], [row | {"noise": "big", "junk": "w"}]):
        answer = json.loads(ask(routes, "POST", "/v1/models/m:records", rows))
        assert answer == {"predictions": [pytest.approx(5.5, abs=0.05)], "warnings": []}
    assert "lacks 'a'," in ask(routes, "POST", "/v1/models/m:records", [{"town": "Ayr"}])


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        (":records?intervall=0.9", [ROW], "no option .*intervall"),
        (":records?interval=0.9&interval=0.5", [ROW], "more than once"),
        (":predict?interval=0.9", {"instances": [ROW]}, ":predict has no option"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(server, route, body, message):
    status, answer = server.send("POST", route, json.dumps(body))
    assert status == 400
    assert re.search(message, answer["error"])


def test_a_version_with_a_cut_file_is_not_served(matrix_model, tmp_path, capsys):
    shutil.copytree(matrix_model, tmp_path / "1")
    watcher = Watcher(tmp_path)
    file = shutil.copytree(matrix_model, tmp_path / "2") / "parameters.npz"
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    asyncio.run(watcher._refresh())
    log = capsys.readouterr().err
    assert watcher.current.number == 1
    assert "Still serving version 1" in log and "parameters.npz has changed" in log
    file.write_bytes(whole)
    asyncio.run(watcher._refresh())
    assert watcher.current.number == 2


def test_answers_are_sent_without_delay_on_the_plain_event_loop():
    async def option(listener):
        config = uvicorn.Config(Router(), http=Connection, ws="none", log_config=None)
        state, loop = uvicorn.server.ServerState(), asyncio.get_running_loop()
        server = await loop.create_server(lambda: Connection(config, state, {}), sock=listener)
        with closing(server), socket.create_connection(listener.getsockname()):
            while not state.connections:
                await asyncio.sleep(0.001)
            (connection,) = state.connections
            with closing(connection.transport) as transport:
                accepted = transport.get_extra_info("socket")
                return accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    with _listen("127.0.0.1", 0) as listener:
        assert asyncio.run(asyncio.wait_for(option(listener), 60))
