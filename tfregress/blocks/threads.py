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
from contextlib import AbstractContextManager, nullcontext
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


def blas_threads(count: int) -> AbstractContextManager[object]:
    return _controller().limit(limits=count, user_api="blas")


def threads_to_factor(size: int) -> AbstractContextManager[object]:
    """Give all cores to a factorisation or a product, if it is large enough to repay that."""
    return blas_threads(cores()) if size > 900 and not _in_a_pool() else nullcontext()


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
