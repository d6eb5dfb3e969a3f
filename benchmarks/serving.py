"""Load `tfregress serve` with one-row requests from 16 clients over loopback.

python -m benchmarks.serving MODEL [--seconds 60] [--route records]
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from array import array
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import numpy as np
import psutil

from tfregress.runs.codec import read_run

CLIENTS = 16
WARM_UP_SECONDS = 0.25
TIMEOUT_SECONDS = 5


def measure(model: Path, seconds: float, route: str = "predict") -> dict[str, float]:
    """Start a server on `model`, load it for `seconds`, and report its speed and memory."""
    command = [sys.executable, "-m", "tfregress", "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = _announced_url(server)
            body = [_record(model)] if route == "records" else {"instances": [_instance(url)]}
            request = _request(url, route, json.dumps(body))
            memory = psutil.Process(server.pid).memory_info
            asyncio.run(_load(url, request, WARM_UP_SECONDS))
            rss_start, start = memory().rss, time.perf_counter()
            latencies, failures = asyncio.run(_load(url, request, seconds))
            elapsed, rss_end = time.perf_counter() - start, memory().rss
        finally:
            server.terminate()
    median, p99 = np.percentile(latencies or [np.nan], [50, 99]).tolist()
    return {
        "requests_per_second": len(latencies) / elapsed,
        "failures": failures,
        "median_ms": median * 1e3,
        "p99_ms": p99 * 1e3,
        "rss_start_mb": rss_start / 1e6,
        "rss_end_mb": rss_end / 1e6,
    }


def _announced_url(server: "subprocess.Popen[str]") -> SplitResult:
    said = ""
    for line in server.stderr or ():
        if url := re.search(r"http://\S+", line):
            return urlsplit(url[0])
        said += line
    raise RuntimeError(f"The server did not start: {said}")


def _record(model: Path) -> dict[str, Any]:
    """Make up a row as a client has it: with the file's names, an ID, and one missing number."""
    schema, rng = read_run(model).predictor.schema, np.random.default_rng(0)
    row: dict[str, Any] = {"request_id": "A-1"}
    for column in schema.inputs:
        others = schema.levels.get(column.name, ["2024-03-01"])
        row[column.name] = rng.random() if column.kind == "number" else others[-1]
    return row | dict.fromkeys(schema.number_names[:1])


def _instance(url: SplitResult) -> dict[str, Any]:
    """Make up a row from the metadata. Its text is a date, which any string input accepts."""
    connection = HTTPConnection(url.netloc)
    connection.request("GET", f"{url.path}/metadata")
    signatures = json.load(connection.getresponse())["metadata"]["signature_def"]["signature_def"]
    connection.close()
    rng = np.random.default_rng(0)
    row: dict[str, Any] = {}
    for name, info in signatures["serving_default"]["inputs"].items():
        shape = [int(dim["size"]) for dim in info["tensor_shape"]["dim"][1:]]
        row[name] = "2024-03-01" if info["dtype"] == "DT_STRING" else rng.random(shape).tolist()
    return row


def _request(url: SplitResult, route: str, body: str) -> bytes:
    head = f"POST {url.path}:{route} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


async def _load(url: SplitResult, request: bytes, seconds: float) -> tuple["array[float]", int]:
    """Return the latency of each success, and the number of failures."""
    latencies, failures = array("d"), 0
    deadline = time.perf_counter() + seconds

    async def client() -> None:
        nonlocal failures
        # Bare streams: an HTTP library would take more of the processor than the server does.
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        try:
            async with asyncio.timeout(seconds + TIMEOUT_SECONDS):
                while (start := time.perf_counter()) < deadline:
                    writer.write(request)
                    if await _succeeded(reader):
                        latencies.append(time.perf_counter() - start)
                    else:
                        failures += 1
        except (OSError, EOFError):
            failures += 1
        finally:
            writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return latencies, failures


async def _succeeded(reader: asyncio.StreamReader) -> bool:
    head = await reader.readuntil(b"\r\n\r\n")
    length = int(head.lower().partition(b"content-length:")[2].split()[0])
    body = await reader.readexactly(length)
    return head.startswith(b"HTTP/1.1 200") and b'"predictions"' in body


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--route", choices=["predict", "records"], default="predict")
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
