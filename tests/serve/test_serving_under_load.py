"""A server of our own on loopback keeps its memory bounded and its door open."""

import json
import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest
from starlette.exceptions import HTTPException

from tests.serve.client import Server
from tfregress import LinearClassifier
from tfregress.serve.budget import MAX_HELD_BYTES, SMALL_BYTES, Budget
from tfregress.serve.server import REQUEST_SECONDS

pytestmark = pytest.mark.slow

LABELS = [letter * 5000 for letter in "abc"]
ROW = {"instances": [[0.0]]}


@pytest.fixture(scope="module")
def model():
    return LinearClassifier().fit(np.arange(9.0)[:, None], np.repeat(LABELS, 3))


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    """Its path has every wildcard that the system allows, and it may open only 256 files."""
    folder = tmp_path_factory.mktemp("models") / ("a[b" if sys.platform == "win32" else "a*?\\[b")
    with closing(Server(model.export(folder / "sales[1]").parent, folder / "log", 256)) as server:
        server.wait_until_ready()
        yield server


def growth_during(server, requests):
    """Send requests at once, and return their statuses and the most that the server grew."""
    memory = psutil.Process(server.process.pid).memory_info
    sizes = [memory().rss]
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = [pool.submit(server.send, "POST", ":predict", body) for body in requests]
        while not all(answer.done() for answer in answers):
            sizes.append(memory().rss)
            time.sleep(0.01)
    return [answer.result()[0] for answer in answers], max(sizes) - sizes[0]


def test_a_path_with_wildcards_is_served(server, model):
    (answer,) = server.predict(**ROW)["predictions"]
    assert answer["probabilities"] == pytest.approx(model.predict_proba([[0.0]])[0])


def test_forty_requests_of_8_mb_at_once(server):
    # The server parses the unknown key too, and its lists take 15 times the room of their text.
    body = json.dumps(ROW | {"padding": [[0.25]] * 1_000_000}).encode()
    statuses, growth = growth_during(server, [body] * 40)
    assert set(statuses) <= {200, 503} and statuses.count(200) >= MAX_HELD_BYTES // len(body)
    assert growth < 2**30


def test_long_labels(server):
    bodies = [json.dumps({"instances": [[0]] * rows}) for rows in (80_000, 4000, 2000)]
    statuses, growth = growth_during(server, bodies)
    assert statuses == [413, 413, 200]
    assert growth < 2**29


def test_only_large_requests_are_refused_when_memory_is_short():
    budget = Budget()
    with budget.share(MAX_HELD_BYTES + 1), budget.share() as share:
        share.grow(SMALL_BYTES)
        with pytest.raises(HTTPException, match="503"):
            share.grow(1)
    assert budget.held == 0


def test_silent_connections_are_closed_and_keep_no_one_out(server):
    head = f"POST {server.url.path}:predict HTTP/1.1\r\nHost: x\r\n"
    halves = ["", head, head + "Content-Length: 99\r\n\r\n{"]
    with ExitStack() as stack:
        silent = set()
        for index in range(260):
            client = socket.create_connection((server.url.hostname, server.url.port))
            silent.add(stack.enter_context(client))
            client.sendall(halves[index % 3].encode())
        patient = stack.enter_context(server.connect())

        def ask():
            patient.request("GET", server.url.path)
            return json.load(patient.getresponse())

        first = ask()
        while silent:
            closed = select.select(silent, [], [], 6 * REQUEST_SECONDS)[0]
            assert closed
            silent -= set(closed)
        assert ask() == first
    assert "Traceback" not in server.output
