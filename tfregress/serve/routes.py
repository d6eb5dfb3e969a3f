"""Status, metadata, `:predict`, `:records` and metrics, with their errors."""

import re
import sys
import time
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tfregress.errors import DataError, SettingError, listing
from tfregress.serve.answer import answer_predict, encode
from tfregress.serve.budget import SMALL_BYTES, Budget, Share
from tfregress.serve.metrics import Metrics
from tfregress.serve.records import answer_records, interval_level, wants_reasons
from tfregress.serve.tensors import show
from tfregress.serve.version import Version
from tfregress.serve.watcher import Watcher

MAX_BODY_BYTES = 8 * 2**20

_PATH = re.compile(r"/v1/models/([^/]+?)(?:/versions/([0-9]{1,18}))?(/metadata|:predict|:records|)")
_METRICS_PATHS = ("/metrics", "/monitoring/prometheus/metrics")
_ROUTES = {
    ("GET", ""): "status",
    ("GET", "/metadata"): "metadata",
    ("POST", ":predict"): "predict",
    ("POST", ":records"): "records",
}


class Routes:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._budget = Budget()
        self._metrics = Metrics(_ROUTES.values(), lambda: watcher.current.number)

    async def respond(self, request: Request) -> Response:
        start = time.perf_counter()
        path = request.scope["path"]
        if path in _METRICS_PATHS and request.method == "GET":
            if reader := self._watcher.current.reader:
                self._metrics.start_at_zero(*reader.watched)
            return self._metrics.page()
        response: Response
        match = _PATH.fullmatch(path)
        route = _ROUTES.get((request.method, match[3]), "other") if match else "other"
        try:
            if not match or route == "other":
                raise self._no_route(request.method, path)
            number = int(match[2]) if match[2] else None
            body = await self._answer(request, route, match[1], number)
            response = _Json(body) if len(body) <= SMALL_BYTES else _LargeJson(body, self._budget)
        except Exception as error:
            response = _failure(error)
        self._metrics.count_request(route, response.status_code, time.perf_counter() - start)
        return response

    def _no_route(self, method: str, path: str) -> HTTPException:
        return HTTPException(
            400 if path.startswith("/v1/") else 404,
            f"There is no route {method} {path}. Use GET /v1/models/{self._watcher.name}"
            "[/metadata], or POST to its :records or :predict.",
        )

    async def _answer(self, request: Request, route: str, name: str, number: int | None) -> bytes:
        watcher = self._watcher
        if name != watcher.name:
            raise HTTPException(404, f"There is no model {name}, only {watcher.name}.")
        if route == "status":
            return encode({"model_version_status": await watcher.statuses(number)})
        if route == "metadata":
            return _metadata(name, await watcher.version(number))
        with self._budget.share() as share:
            body = await _body(request, share)
            _check_options(request, route)
            version = await watcher.version(number)
            if route == "records":
                level = interval_level(request.query_params)
                explain = wants_reasons(request.query_params)
                return await answer_records(version, body, share, self._metrics, level, explain)
            try:
                return await answer_predict(version, body, share, self._metrics)
            except DataError as error:
                if version.reader is None:
                    raise
                raise DataError(f"{error} Rows as a file has them go to :records.") from error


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


def _failure(error: Exception) -> Response:
    match error:
        case HTTPException():
            return _error(error.detail, error.status_code, error.headers)
        case DataError() | SettingError():
            return _error(str(error), 400)
        case ClientDisconnect():
            return Response(status_code=400)
    print(f"A request failed: {error!r}", file=sys.stderr)
    return _error(f"The server failed with {type(error).__name__}.", 500)


def _metadata(name: str, version: Version) -> bytes:
    signatures = {key: signature.metadata for key, signature in version.signatures.items()}
    spec = {"name": name, "signature_name": "", "version": str(version.number)}
    return encode(
        {"model_spec": spec, "metadata": {"signature_def": {"signature_def": signatures}}}
    )


def _check_options(request: Request, route: str) -> None:
    """Refuse an option that would be ignored, such as a misspelt one."""
    known = ["interval", "explain"] if route == "records" else []
    names = [name for name, _ in request.query_params.multi_items()]
    if unknown := [name for name in names if name not in known]:
        raise DataError(
            f":{route} has no option {listing(unknown, show)}. "
            "The only options are ?interval= and ?explain=, at :records."
        )
    for name in known:
        if names.count(name) > 1:
            raise DataError(f"?{name}= is given more than once.")


async def _body(request: Request, share: Share) -> bytearray:
    """Starlette's own limit answers in plain text, which a client could not parse."""
    body = bytearray()
    chunks = request.stream()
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
