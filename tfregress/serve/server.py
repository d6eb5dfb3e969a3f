"""The process: open the port, load the model, and run until told to stop."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

import uvicorn
from starlette.routing import Router, request_response

from tfregress.errors import SettingError
from tfregress.export.versions import locate


def serve(model: Path, host: str = "127.0.0.1", port: int = 8501) -> None:
    """Serve a model's newest version, or one version folder, until Ctrl-C or SIGTERM."""
    locate(model)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), _listen(host, port) as listener:
            _run(model, listener)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).split(" (")[0].rstrip(".")
        raise SettingError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --host or --port."
        ) from error


def _run(model: Path, listener: socket.socket) -> None:
    # These import TensorFlow, which takes seconds: a wrong path or port is reported first.
    from tfregress.serve.routes import respond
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
        Router(default=request_response(partial(respond, watcher)), lifespan=lifespan),
        ws="none",
        log_level="critical",
        access_log=False,
        # Longer than the minute for which load balancers keep an idle connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])
