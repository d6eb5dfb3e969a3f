"""The process: open the port, load the model, and run until told to stop."""

import asyncio
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import h11
import uvicorn
from starlette.routing import Router, request_response
from uvicorn.protocols.http.h11_impl import H11Protocol

from tfregress.errors import SettingError
from tfregress.runs.versions import locate

#: A request that has begun, or a new connection, may be silent for this long.
REQUEST_SECONDS = 10
#: Each time that this many bytes arrive, the client gets one of those seconds back.
BYTES_PER_SECOND = 10_000
#: To read an answer, or to begin the next request. Load balancers keep a connection for a minute.
IDLE_SECONDS = 75
# Each connection takes a file descriptor, and loading a version needs some too.
_DESCRIPTORS = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
MAX_CONNECTIONS = min(1000, _DESCRIPTORS * 3 // 4)


class Connection(H11Protocol):
    """Uvicorn's HTTP/1.1, which by itself would wait for ever for a request or for its reader.

    httptools is faster, but drops the body when a client offers HTTP/2, as Java's does.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Or an answer's body waits until its headers are acknowledged, which takes 40 ms.
        with suppress(OSError):  # The client may have left already.
            connected = transport.get_extra_info("socket")
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._seconds_left: float = REQUEST_SECONDS
        self._heard_at = time.monotonic()
        self._timer = self.loop.call_later(1, self._count_down)
        if len(self.connections) > MAX_CONNECTIONS:
            waiting = (
                c for c in self.connections if isinstance(c, Connection) and c._awaits_client
            )
            min(waiting, key=lambda connection: connection._heard_at)._drop()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._heard_at = time.monotonic()
        earned = min(self._seconds_left + len(data) / BYTES_PER_SECOND, REQUEST_SECONDS)
        self._seconds_left = earned if self._awaits_request else IDLE_SECONDS

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def _awaits_request(self) -> bool:
        return self.conn.their_state in (h11.IDLE, h11.SEND_BODY)

    @property
    def _awaits_client(self) -> bool:
        return self._awaits_request or self.transport.get_write_buffer_size() > 0

    def _count_down(self) -> None:
        """Count ticks and not the clock, so that a client never pays for a busy server."""
        if self._awaits_client:
            self._seconds_left -= 1
        if self._seconds_left > 0:
            self._timer = self.loop.call_later(1, self._count_down)
        else:
            self._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def serve(model: Path, host: str = "127.0.0.1", port: int = 8501) -> None:
    """Serve a model's newest version, or one version folder, until Ctrl-C or SIGTERM."""
    locate(model)
    # Until the server runs, a signal ends the process at once: TensorFlow's import can swallow a
    # KeyboardInterrupt.
    with _on_stop(signal.SIG_DFL), _listen(host, port) as listener:
        server = _build(model, listener)
        with _on_stop(server.handle_exit):
            server.run([listener])


@contextmanager
def _on_stop(handler: Any) -> Iterator[None]:
    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).split(" (")[0].rstrip(".")
        raise SettingError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --host or --port."
        ) from error


def _build(model: Path, listener: socket.socket) -> uvicorn.Server:
    # These import TensorFlow, which takes seconds: a wrong path or port is reported first.
    from tfregress.serve.routes import Routes
    from tfregress.serve.watcher import Watcher

    watcher = Watcher(model)
    host, port = listener.getsockname()[:2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @asynccontextmanager
    async def lifespan(_: Router) -> AsyncIterator[None]:
        watching = asyncio.create_task(watcher.watch())
        url = f"http://{address}/v1/models/{quote(watcher.name)}"
        print(f"Serving version {watcher.current.number} at {url}", file=sys.stderr)
        yield
        watching.cancel()

    config = uvicorn.Config(
        Router(default=request_response(Routes(watcher).respond), lifespan=lifespan),
        http=Connection,
        ws="none",
        log_level="critical",
        access_log=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
