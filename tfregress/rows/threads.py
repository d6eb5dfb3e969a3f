"""One block on each core.

This beats one block on all cores: the element-wise work runs in parallel too, and BLAS's idle
threads do not spin against TensorFlow's.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TypeVar

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that the controller finds it.
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL = "tfregress-block"
_controller = functools.cache(ThreadpoolController)


def _in_a_pool() -> bool:
    return threading.current_thread().name.startswith(_POOL)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _BlasLimits:
    """BLAS has one thread count for the whole process, but fits in several threads may overlap.

    The latest limit that is still open holds, and the last to close restores the original count.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[object, int] = {}
        self._original = ExitStack()

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        with self._lock:
            limit = _controller().limit(limits=count, user_api="blas")
            if not self._open:
                self._original.enter_context(limit)
            self._open[limit] = count
        try:
            yield
        finally:
            with self._lock:
                del self._open[limit]
                if self._open:
                    _controller().limit(limits=[*self._open.values()][-1], user_api="blas")
                else:
                    self._original.close()


blas_threads = _BlasLimits().hold


def threads_to_factor(size: int) -> AbstractContextManager[object]:
    """Give all cores to a factorisation or a product, if it is large enough to repay that."""
    return blas_threads(cores()) if size > 1500 and not _in_a_pool() else nullcontext()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield results in order, with only a few of them in memory at once."""
    workers = min(cores(), len(items))
    if workers <= 1 or _in_a_pool():
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with blas_threads(1), ThreadPoolExecutor(workers, _POOL) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
