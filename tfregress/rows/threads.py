"""The thread pool of a fit, BLAS's own threads, and a product that lets other threads run.

One block on each core beats one block on all cores: the element-wise work runs in parallel too, and
BLAS's idle threads do not spin against TensorFlow's.

NumPy's `@` keeps the GIL when its result is small, however long the sums are. `np.dot` releases
it, but first copies an operand that is strided, as a block of a Fortran-ordered array is.
"""

import functools
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that the controller finds it.
from threadpoolctl import ThreadpoolController

from tfregress.errors import SettingError
from tfregress.process.forks import cached_property

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Square matrices with a longer side than this repay BLAS's own threads.
THREADED_SIDE = 1500
_LONGEST_RUN = 12


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimits:
    """BLAS has one thread count for the whole process, but fits in several threads may overlap.

    The latest limit that is still open holds, and the last to close restores the original count.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._tickets = itertools.count()
        self._open: dict[int, int] = {}
        self._original_counts: list[int] = []

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        with self.lock:
            self._note_original_counts()
            ticket = next(self._tickets)
            self._open[ticket] = count
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                del self._open[ticket]
                self._apply()

    def original_counts(self) -> list[int]:
        """Return how many threads each BLAS library has, apart from these limits."""
        with self.lock:
            self._note_original_counts()
            return self._original_counts

    def _apply(self) -> None:
        for library, original in zip(_blas().lib_controllers, self._original_counts, strict=True):
            library.set_num_threads(next(reversed(self._open.values()), original))

    def _note_original_counts(self) -> None:
        if not self._open:
            self._original_counts = [library.num_threads for library in _blas().lib_controllers]


_limits = _BlasLimits()
blas_threads = _limits.hold


def _available_cores() -> int:
    """Count the cores that the affinity mask, a container's quota and BLAS's own limit allow.

    `OMP_NUM_THREADS` and `threadpool_limits` set that limit, and joblib's default back end sets it
    to each worker's share. Its other workers, such as threads, have no share and take one core.
    """
    import joblib

    everything = joblib.cpu_count()
    allowed = min([everything, *_limits.original_counts()])
    is_worker = joblib.parallel.get_active_backend()[0].nesting_level
    has_share = allowed < everything and threading.current_thread() is threading.main_thread()
    return 1 if is_worker and not has_share else allowed


class _ThisThread(threading.local):
    """What each thread knows about itself."""

    is_in_a_pool = False

    def join_pool(self) -> None:
        self.is_in_a_pool = True


_this_thread = _ThisThread()


class _Pool:
    """The threads that `n_jobs` asks for. They are counted and started when first needed."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = -1 if n_jobs is None else int(n_jobs)
        self.stack = ExitStack()

    @cached_property
    def size(self) -> int:
        return self._n_jobs if self._n_jobs > 0 else max(_available_cores() + 1 + self._n_jobs, 1)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if self.size == 1:
            yield from map(function, items)
            return
        pending: deque[futures.Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self._executor.submit(copy_context().run, function, item))
                if len(pending) > 2 * self.size:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:  # After an error, no block may outlive the call.
            futures.wait([future for future in pending if not future.cancel()])

    @cached_property
    def _executor(self) -> futures.Executor:
        executor = futures.ThreadPoolExecutor(self.size, "tfregress-block", _this_thread.join_pool)
        return self.stack.enter_context(executor)


_current_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


def _after_fork() -> None:
    """A child has none of its parent's other threads, so it must not wait for them."""
    _current_pool.set(None)
    _limits.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def using_cores(n_jobs: int | None) -> Iterator[None]:
    """Run all parallel work within on one pool of threads.

    Args:
        n_jobs: How many. -1 is one for each available core, -2 one fewer, and so on. `None` keeps
            the pool that is already in use, and is otherwise -1.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise SettingError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is None and _current_pool.get():
        yield
        return
    pool = _Pool(n_jobs)
    with pool.stack:
        pool.stack.callback(_current_pool.reset, _current_pool.set(pool))
        yield


def cores() -> int:
    """Count the threads that work which starts here may use. Within a block, that is one."""
    if _this_thread.is_in_a_pool:
        return 1
    pool = _current_pool.get()
    if pool is None:
        pool = _Pool(None)
    return pool.size


def threads_to_factor(size: int) -> AbstractContextManager[object]:
    """Give all cores to a factorisation or a product, if it is large enough to repay that."""
    if size > THREADED_SIDE and cores() > 1:
        return blas_threads(cores())
    return nullcontext()


def runs_of(items: list[Item]) -> list[list[Item]]:
    """Group adjacent items into a few equal runs for each core, since each task has a cost."""
    if len(items) <= 2:
        return [[item] for item in items]
    count = min(len(items), cores() * max(math.ceil(len(items) / cores() / _LONGEST_RUN), 2))
    edges = [len(items) * run // count for run in range(count + 1)]
    return [items[start:stop] for start, stop in itertools.pairwise(edges)]


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield results in order, with only a few of them in memory at once."""
    if len(items) <= 1 or _this_thread.is_in_a_pool:
        yield from map(function, items)
        return
    with blas_threads(1), ExitStack() as stack:
        pool = _current_pool.get()
        if pool is None:
            pool = _Pool(None)
            stack.enter_context(pool.stack)
        yield from pool.map(function, items)


# `@` releases the GIL if its result has more numbers than this.
_SMALL_RESULT = 500


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`, for two dense matrices."""
    cells = len(left) * right.shape[1]
    # `@` does not hand BLAS a product whose sums have only one term.
    if left.flags.forc and right.flags.forc and (cells <= _SMALL_RESULT or len(right) == 1):
        return np.dot(left, right)
    if cells > _SMALL_RESULT or not cells:
        return left @ right
    # Cut the sums into equal runs. The stack of their results is large enough.
    runs = _SMALL_RESULT // cells + 1
    length = len(right) // runs
    if length < 16:
        return left @ right
    end = runs * length
    lefts = left[:, :end].reshape(len(left), runs, length).swapaxes(0, 1)
    stack = lefts @ right[:end].reshape(runs, length, -1)
    return stack.sum(axis=0) + left[:, end:] @ right[end:]


def column_products(left: np.ndarray, right: Any) -> np.ndarray:
    """Return `left.T @ right`, where `right` may be sparse."""
    return product(left.T, right) if isinstance(right, np.ndarray) else left.T @ right
