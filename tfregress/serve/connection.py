"""A client's connection, which is closed if the client keeps the server waiting."""

import asyncio
import os
import socket
import time
from contextlib import suppress

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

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
