import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.serving import measure
from tests.processes import needs_signals
from tfregress import LinearRegressor, TFRegressError
from tfregress.serve import serve

pytestmark = pytest.mark.slow

ROWS = [[0.1, -2.5, 1e3]]


def states(server):
    versions = server.send("GET", "")[1]["model_version_status"]
    return [(each["version"], each["state"], each["status"]["error_code"]) for each in versions]


@needs_signals
def test_versions_come_and_go_without_a_failed_request(start, regressor, matrix_model, tmp_path):
    folder = tmp_path / "prices"
    shutil.copytree(matrix_model, folder / "1")
    server = start(folder)
    newer = LinearRegressor().fit(np.vstack([np.eye(3), -np.eye(3)]), np.arange(6.0))
    old, new = (pytest.approx(m.predict(ROWS)[0], rel=0, abs=1e-12) for m in (regressor, newer))
    done = threading.Event()

    def predict():
        return server.predict(instances=ROWS)["predictions"][0]

    def keep_asking():
        answers = set()
        while not done.wait(0.005):
            answers.add(predict())
        return answers

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            assert predict() == old
            newer.export(folder)
            server.wait_for("Now serving version 2")
            assert predict() == new
            assert server.predict("/versions/1:predict", instances=ROWS)["predictions"] == [old]

            shutil.copytree(matrix_model, folder / "3", ignore=shutil.ignore_patterns("variables"))
            server.wait_for("Still serving version 2. Cannot serve .*3")
            assert predict() == new
            expected = [("3", "END", "UNKNOWN"), ("2", "AVAILABLE", "OK"), ("1", "AVAILABLE", "OK")]
            assert states(server) == expected

            shutil.copytree(matrix_model / "variables", folder / "3" / "variables")
            server.wait_for("Now serving version 3")
            assert predict() == old

            shutil.rmtree(folder / "3")
            server.wait_for("(?s)Now serving version 3.*Now serving version 2")
            assert predict() == new
        finally:
            done.set()
    assert all(answer in (old, new) for client in clients for answer in client.result())

    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.output


@needs_signals
def test_a_version_folder_is_pinned_and_ctrl_c_ends_quietly(start, matrix_model, tmp_path):
    for number in ("7", "8"):
        shutil.copytree(matrix_model, tmp_path / "prices" / number)
    server = start(tmp_path / "prices" / "7")
    assert states(server) == [("7", "AVAILABLE", "OK")]
    assert server.send("GET", "/versions/8/metadata")[0] == 404

    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(60) == 0
    url = f"http://127.0.0.1:{server.url.port}/v1/models/prices"
    assert server.output == f"Serving version 7 at {url}\n"


def test_a_missing_model(tmp_path):
    with pytest.raises(TFRegressError, match="does not exist"):
        serve(tmp_path / "nothing", port=0)
    with pytest.raises(TFRegressError, match="holds no exported model"):
        serve(tmp_path, port=0)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.data-00000-of-00001"])
def test_a_damaged_model(matrix_model, tmp_path, name):
    file = shutil.copytree(matrix_model, tmp_path / "1") / name
    file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(TFRegressError, match=r"^Cannot serve .*1: .+$"):
        serve(tmp_path, port=0)


def test_a_port_in_use_or_out_of_range(matrix_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(TFRegressError, match=f"port {port}: Address already in use"):
            serve(matrix_model, port=port)
    with pytest.raises(TFRegressError, match="0-65535"):
        serve(matrix_model, port=70_000)


@pytest.mark.parametrize("route", ["predict", "records"])
def test_the_benchmark_is_answered(server, route):
    figures = measure(server.model, 0.1, route)
    assert figures["failures"] == 0
    assert figures["requests_per_second"] > 0
