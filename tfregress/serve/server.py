"""The process: open the port, load the model, and run until told to stop."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import uvicorn
from starlette.routing import Router, request_response

from tfregress.errors import SettingError
from tfregress.runs.versions import locate
from tfregress.serve.connection import IDLE_SECONDS, Connection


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
