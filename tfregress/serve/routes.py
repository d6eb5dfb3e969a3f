"""Status, metadata and `:predict`, with their errors."""

import re
import sys
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tfregress.errors import DataError
from tfregress.serve.answer import answer_at_once, answer_in_slices, encode, rows_per_slice
from tfregress.serve.budget import SMALL_BYTES, Budget, Share
from tfregress.serve.request import read_query
from tfregress.serve.version import Version
from tfregress.serve.watcher import Watcher

MAX_BODY_BYTES = 8 * 2**20

_PATH = re.compile(r"/v1/models/([^/]+?)(?:/versions/([0-9]{1,18}))?(/metadata|:predict|)")


async def respond(watcher: Watcher, budget: Budget, request: Request) -> Response:
    try:
        body = await _route(watcher, budget, request)
    except HTTPException as error:
        return _error(error.detail, error.status_code, error.headers)
    except DataError as error:
        return _error(str(error), 400)
    except ClientDisconnect:
        return Response(status_code=400)
    except Exception as error:
        print(f"A request failed: {error!r}", file=sys.stderr)
        return _error(f"The server failed with {type(error).__name__}.", 500)
    return _Json(body) if len(body) <= SMALL_BYTES else _LargeJson(body, budget)


class _Json(Response):
    media_type = "application/json"


class _LargeJson(_Json):
    """Goes out as fast as the client reads it, and counts against the budget until then."""

    def __init__(self, body: bytes, budget: Budget) -> None:
        super().__init__(body)
        self._budget = budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._budget.share(len(self.body)):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            for start in range(0, len(self.body), SMALL_BYTES):
                piece = self.body[start : start + SMALL_BYTES]
                await send({"type": "http.response.body", "body": piece, "more_body": True})
            await send({"type": "http.response.body"})


def _error(message: str, status: int, headers: Any = None) -> Response:
    return _Json(encode({"error": message}), status, headers)


async def _route(watcher: Watcher, budget: Budget, request: Request) -> bytes:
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
        return encode({"model_version_status": [_status(watcher, each) for each in numbers]})
    if number not in (None, version.number):
        raise HTTPException(404, f"Version {number} of {name} is not served; {version.number} is.")
    if action == "/metadata":
        signatures = {key: signature.metadata for key, signature in version.signatures.items()}
        spec = {"name": name, "signature_name": "", "version": str(version.number)}
        metadata = {"signature_def": {"signature_def": signatures}}
        return encode({"model_spec": spec, "metadata": metadata})
    with budget.share() as share:
        return await _predict(version, await _body(request, share), share)


def _status(watcher: Watcher, number: int) -> dict[str, Any]:
    available = number == watcher.current.number
    error = "" if available else watcher.errors[number]
    return {
        "version": str(number),
        "state": "AVAILABLE" if available else "END",
        "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
    }


async def _body(request: Request, share: Share) -> bytearray:
    """Starlette's own limit answers in plain text, which a client could not parse."""
    body, chunks = bytearray(), request.stream()
    try:
        _check_length(int(request.headers.get("content-length", 0)))
        async for chunk in chunks:
            body += chunk
            _check_length(len(body))
            share.grow(len(chunk))
    except HTTPException:
        body.clear()
        share.release()
        # Closing on a client that is still sending would reset it before it reads the error.
        if request.headers.get("connection", "").lower() == "close":
            async for _ in chunks:
                pass
        raise
    return body


def _check_length(length: int) -> None:
    if length > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send fewer rows.")


async def _predict(version: Version, body: bytearray, share: Share) -> bytes:
    """Answer a small request at once. Others wait unparsed, since parsing multiplies their size."""
    if len(body) <= SMALL_BYTES:
        query = read_query(body, version.signatures)
        if query.rows == 1 or query.rows <= rows_per_slice(query):
            answer = answer_at_once(query)
            share.grow(len(answer))
            return answer
        del query
    async with share.turn():
        return await answer_in_slices(read_query(body, version.signatures))
