"""Status, metadata and `:predict`, with their limits and their errors."""

import asyncio
import re
import sys
from typing import Any

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tfregress.errors import DataError
from tfregress.serve.request import SIGNATURE, read_batch
from tfregress.serve.version import Version
from tfregress.serve.watcher import Watcher

MAX_BODY_BYTES = 8 * 2**20
# A short body can ask for a long answer, as each row gets two values for each class.
MAX_ANSWER_VALUES = 1_000_000
# Other requests get their turn after this many values, which take a few milliseconds.
SLICE_VALUES = 8192

_PATH = re.compile(r"/v1/models/([^/]+?)(?:/versions/([0-9]{1,18}))?(/metadata|:predict|)")


async def respond(watcher: Watcher, request: Request) -> Response:
    try:
        return _json(await _route(watcher, request))
    except HTTPException as error:
        return _json({"error": error.detail}, error.status_code)
    except DataError as error:
        return _json({"error": str(error)}, 400)
    except ClientDisconnect:
        return Response(status_code=400)
    except Exception as error:
        print(f"A request failed: {error!r}", file=sys.stderr)
        return _json({"error": f"The server failed with {type(error).__name__}."}, 500)


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="constants"), status, None, "application/json")


async def _route(watcher: Watcher, request: Request) -> dict[str, Any]:
    path = request.scope["path"]
    match = _PATH.fullmatch(path)
    if not match or request.method != ("POST" if match[3] == ":predict" else "GET"):
        raise HTTPException(
            400 if path.startswith("/v1/") else 404,
            f"There is no route {request.method} {path}. "
            f"Use GET /v1/models/{watcher.name}[/metadata], or POST to its :predict.",
        )
    name, digits, action = match.groups()
    number = int(digits) if digits else None
    if name != watcher.name:
        raise HTTPException(404, f"There is no model {name}, only {watcher.name}.")
    version = watcher.current
    if not action and (number is None or number in watcher.errors):
        numbers = sorted(watcher.errors, reverse=True) if number is None else [number]
        return {"model_version_status": [_status(watcher, each) for each in numbers]}
    if number not in (None, version.number):
        raise HTTPException(404, f"Version {number} of {name} is not served; {version.number} is.")
    if action == "/metadata":
        return {
            "model_spec": {"name": name, "signature_name": "", "version": str(version.number)},
            "metadata": {"signature_def": {"signature_def": {SIGNATURE: version.metadata}}},
        }
    return await _predict(version, await _body(request))


def _status(watcher: Watcher, number: int) -> dict[str, Any]:
    available = number == watcher.current.number
    error = "" if available else watcher.errors[number]
    return {
        "version": str(number),
        "state": "AVAILABLE" if available else "END",
        "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
    }


async def _body(request: Request) -> bytearray:
    """Starlette's own limit answers in plain text, which a client could not parse."""
    body, chunks = bytearray(), request.stream()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return body
    # Closing on a client that is still sending would reset it before it reads the error.
    if request.headers.get("connection", "").lower() == "close":
        async for _ in chunks:
            pass
    raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send fewer rows.")


async def _predict(version: Version, body: bytearray) -> dict[str, Any]:
    batch = read_batch(body, version.inputs)
    if batch.rows > (most := MAX_ANSWER_VALUES // version.output_width):
        raise HTTPException(413, f"This model takes {most:,} rows at a time, not {batch.rows:,}.")

    outputs: dict[str, list[Any]] = {name: [] for name in version.outputs}
    step = max(1, SLICE_VALUES // (version.input_width + version.output_width))
    for start in range(0, batch.rows, step):
        if start:
            await asyncio.sleep(0)
        rows = slice(start, start + step)
        arrays = [spec.array(batch.columns[name][rows]) for name, spec in version.inputs.items()]
        for values, array in zip(outputs.values(), version.run(arrays), strict=True):
            values += array.tolist()

    key = "predictions" if batch.row_form else "outputs"
    if len(outputs) == 1:
        return {key: outputs[version.outputs[0]]}
    if batch.row_form:
        by_row = zip(*outputs.values(), strict=True)
        return {key: [dict(zip(outputs, row, strict=True)) for row in by_row]}
    return {key: outputs}
