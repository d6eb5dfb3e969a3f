import json
import re
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.processes import own_words


class Server:
    """`tfregress serve` as a process on loopback, and a client for it."""

    def __init__(self, model, log, descriptors=None):
        self.model, self._log = model, log
        command = [sys.executable, "-m", "tfregress", "serve", str(model), "--port", "0"]
        if descriptors and sys.platform != "win32":
            command = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", *command]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file)

    @property
    def output(self):
        return own_words(self._log.read_text())

    def wait_for(self, pattern):
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern, self.output)):
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.02)
        return found[0]

    def wait_until_ready(self):
        self.url = urlsplit(self.wait_for(r"http://\S+(?=\n)"))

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
