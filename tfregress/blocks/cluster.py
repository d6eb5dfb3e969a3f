"""A team of workers on several machines, joined by `tf.distribute`."""

import faulthandler
import functools
import math
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfregress.blocks.runtime import Arrays, Team, in_background, pack, unpack
from tfregress.errors import ClusterError, DataError, TFRegressError

Result = TypeVar("Result")

#: Seconds of silence after which another worker counts as gone.
TIMEOUT = 60.0
# A busy worker reports in this often, so that slow is never mistaken for frozen.
_HEARTBEAT = 1.0
_BUSY, _DONE, _FAILED = range(3)
# Messages travel in frames of a few fixed sizes, in 8-byte words, each traced once.
_FRAMES = (2**8, 2**11, 2**14, 2**17)

_teams: weakref.WeakKeyDictionary[tf.distribute.Strategy, Team] = weakref.WeakKeyDictionary()


def current_team(timeout: float = TIMEOUT) -> Team:
    """Return the team of the strategy in scope."""
    if not tf.distribute.has_strategy():
        return Team()
    strategy = tf.distribute.get_strategy()
    if strategy not in _teams:
        alone = strategy.num_replicas_in_sync == len(strategy.extended.worker_devices)
        _teams[strategy] = Team() if alone else Workers(strategy, timeout)
    return _teams[strategy]


def join_workers(timeout: float = TIMEOUT) -> tf.distribute.Strategy:
    """Connect to the workers that `TF_CONFIG` lists, before TensorFlow runs anything else."""
    try:
        with _exit_after(timeout, f"error: {_lost('did not join', f'waited {timeout:g} s')}"):
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ClusterError(f"TF_CONFIG is not a valid cluster: {error}") from error
    except tf.errors.OpError as error:
        raise _lost("did not join", error.message.splitlines()[0]) from error
    with strategy.scope():
        current_team(timeout)
    return strategy


@contextmanager
def _exit_after(seconds: float, message: str) -> Iterator[None]:
    """End the process with a message, even while TensorFlow waits holding the interpreter's lock.

    No Python code can run then. The fault handler's timer is written in C, and its dump wakes a
    child process, which prints the message instead.
    """
    child = [
        sys.executable,
        "-c",
        "import sys; sys.stdin.read() and sys.exit(sys.argv[1])",
        message,
    ]
    with subprocess.Popen(child, stdin=subprocess.PIPE) as messenger:
        faulthandler.dump_traceback_later(seconds, file=messenger.stdin, exit=True)  # type: ignore[arg-type]
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


class Workers(Team):
    """Exchanges results through the strategy's all-reduce."""

    def __init__(self, strategy: tf.distribute.Strategy, timeout: float) -> None:
        self._devices = strategy.extended.worker_devices
        self._strategy, self._timeout = strategy, timeout
        replicas = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self.rank = strategy.experimental_local_results(replicas)[0] // len(self._devices)
        self.size = strategy.num_replicas_in_sync // len(self._devices)
        self._summer = functools.cache(self._trace_sum)
        # All-reduces pair up in the order of their tracing, so the heartbeat's must race no other.
        self._summer((self.size, _FRAMES[0]))

    def share(self, compute: Callable[[], Arrays]) -> list[Arrays]:
        work = in_background(lambda: pack(compute()))
        while True:
            wait([work], _HEARTBEAT)
            state, message = _report(work)
            headers = self._gather(np.array([state, len(message)]))
            if _FAILED in headers[:, 0] or _BUSY not in headers[:, 0]:
                break
        messages = self._exchange(message, headers[:, 1])
        if state == _FAILED:
            work.result()
        for rank in np.flatnonzero(headers[:, 0] == _FAILED):
            raise DataError(f"Worker {rank} failed: {messages[rank].decode()}")
        return [unpack(message) for message in messages]

    def watch(self, compute: Callable[[], Result]) -> Result:
        """The heartbeat's all-reduce runs beside those of `compute`, however long they take."""
        results: list[Result] = []

        def work() -> Arrays:
            with self._strategy.scope():
                results.append(compute())
            return ()

        self.share(work)
        return results[0]

    def _exchange(self, message: bytes, lengths: np.ndarray) -> list[bytes]:
        words = np.frombuffer(message.ljust(8 * math.ceil(lengths.max() / 8)), np.int64)
        pieces = np.split(words, range(_FRAMES[-1], len(words), _FRAMES[-1]))
        rows = np.hstack([self._gather(piece) for piece in pieces])
        return [row.tobytes()[:length] for row, length in zip(rows, lengths, strict=True)]

    def _gather(self, words: np.ndarray) -> np.ndarray:
        """Return `[workers, words]`. Each worker fills its own row, and the rows are summed."""
        frame = np.zeros(
            (self.size, next(size for size in _FRAMES if size >= len(words))), np.int64
        )
        frame[self.rank, : len(words)] = words
        summer = self._summer(frame.shape)
        try:
            total = in_background(lambda: summer(tf.constant(frame)).numpy()).result(self._timeout)
        except TimeoutError:
            raise _lost("stopped answering", f"waited {self._timeout:g} s") from None
        except tf.errors.OpError as error:
            raise _lost("stopped answering", type(error).__name__) from error
        return total[:, : len(words)]

    def _trace_sum(self, shape: tuple[int, int]) -> Callable[[tf.Tensor], tf.Tensor]:
        # NCCL can deadlock on two all-reduces at once, and a ring cannot.
        ring = tf.distribute.experimental.CommunicationOptions(implementation="RING")

        def on_each_device(frame: tf.Tensor) -> tf.Tensor:
            context = tf.distribute.get_replica_context()
            is_first = context.replica_id_in_sync_group % len(self._devices) == 0
            return context.all_reduce("SUM", frame * tf.cast(is_first, tf.int64), ring)

        def total(frame: tf.Tensor) -> tf.Tensor:
            totals = self._strategy.run(on_each_device, (frame,))
            return self._strategy.experimental_local_results(totals)[0]

        with self._strategy.scope():
            function = tf.function(total, autograph=False)
            return function.get_concrete_function(tf.TensorSpec(shape, tf.int64))


def _report(work: Future[bytes]) -> tuple[int, bytes]:
    if not work.done():
        return _BUSY, b""
    if error := work.exception():
        return _FAILED, (str(error) if isinstance(error, TFRegressError) else repr(error)).encode()
    return _DONE, work.result()


def _lost(symptom: str, detail: str) -> ClusterError:
    return ClusterError(
        f"Another worker {symptom} ({detail}). Check that every worker in TF_CONFIG is running "
        "the same command and can be reached."
    )
