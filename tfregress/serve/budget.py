"""The memory and the time that a request may hold, and the queue for those that need much."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Self, TypeVar

from starlette.exceptions import HTTPException

Parsed = TypeVar("Parsed")

#: A request of up to this many bytes is never refused for lack of memory.
SMALL_BYTES = 2**16
MAX_HELD_BYTES = 256 * 2**20
_TURN_SECONDS = 0.003


class Pace:
    """Lets other requests in, each time that one has had the server for a few milliseconds."""

    def __init__(self) -> None:
        self._since = time.perf_counter()

    async def pause(self) -> None:
        if time.perf_counter() - self._since > _TURN_SECONDS:
            await asyncio.sleep(0)
            self._since = time.perf_counter()


@dataclass
class Budget:
    """Counts the bytes of the bodies that await an answer, and of the answers not yet read."""

    held: int = 0
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)

    def share(self, size: int = 0) -> "Share":
        self.held += size
        return Share(self, size)


@dataclass
class Share:
    """One request's part of the budget, which it gives back at the end of a `with` block."""

    budget: Budget
    size: int

    def grow(self, size: int) -> None:
        self.size += size
        self.budget.held += size
        if self.size > SMALL_BYTES:
            self._check_room()

    def release(self) -> None:
        self.budget.held -= self.size
        self.size = 0

    async def answer(
        self,
        body: bytearray,
        parse: Callable[[bytearray], Parsed],
        is_quick: Callable[[Parsed], bool],
        compute: Callable[[Parsed], Awaitable[bytes]],
    ) -> bytes:
        """Answer a small, quick request at once, and any other when no such other is computed.

        A request waits unparsed, which takes far less memory.
        """
        if len(body) <= SMALL_BYTES:
            parsed = parse(body)
            if is_quick(parsed):
                answer = await compute(parsed)
                self.grow(len(answer))
                return answer
            del parsed
        async with self.budget.queue:
            self._check_room()
            return await compute(parse(body))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _check_room(self) -> None:
        if self.budget.held - self.size > MAX_HELD_BYTES:
            message = "The server is busy with other large requests. Try again."
            raise HTTPException(503, message, {"Retry-After": "1"})
