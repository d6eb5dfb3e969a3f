"""A team of workers on several machines, joined by `tf.distribute`."""

import faulthandler
import itertools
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

from tfregress.errors import ClusterError, DataError, TFRegressError
from tfregress.rows.runtime import Arrays, Team, in_background, pack, unpack

Result = TypeVar("Result")

#: Seconds of silence after which another worker counts as gone.
TIMEOUT = 60.0
# A busy worker reports in this often, so that slow is never mistaken for frozen.
_HEARTBEAT = 1.0
_BUSY, _DONE, _FAILED = range(3)
_MOST_WORDS = 2**17
# A strategy pairs its all-reduces by the order of their calls. Ours run beside those, in another
# thread, so they have a group and a numbering of their own.
_GROUP = 2**30
_instances = itertools.count(1)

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
    """Exchanges results through an all-reduce over the CPUs of the strategy's workers."""

    def __init__(self, strategy: tf.distribute.Strategy, timeout: float) -> None:
        devices = strategy.extended.worker_devices
        host = tf.DeviceSpec.from_string(devices[0]).replace(device_type="CPU", device_index=0)
        self._host = host.to_string()
        self._strategy, self._timeout = strategy, timeout
        replicas = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self.rank = strategy.experimental_local_results(replicas)[0] // len(devices)
        self.size = strategy.num_replicas_in_sync // len(devices)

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
        pieces = np.split(words, range(_MOST_WORDS, len(words), _MOST_WORDS))
        rows = np.hstack([self._gather(piece) for piece in pieces])
        return [row.tobytes()[:length] for row, length in zip(rows, lengths, strict=True)]

    def _gather(self, words: np.ndarray) -> np.ndarray:
        """Return `[workers, words]`. Each worker fills its own row, and the rows are summed."""
        rows = np.zeros((self.size, len(words)), np.int64)
        rows[self.rank] = words
        try:
            return in_background(lambda: self._sum(rows)).result(self._timeout)
        except TimeoutError:
            raise _lost("stopped answering", f"waited {self._timeout:g} s") from None
        except tf.errors.OpError as error:
            raise _lost("stopped answering", type(error).__name__) from error

    def _sum(self, rows: np.ndarray) -> np.ndarray:
        with tf.device(self._host):
            return tf.raw_ops.CollectiveReduceV2(
                input=rows,
                group_size=self.size,
                group_key=_GROUP,
                instance_key=next(_instances),
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
            ).numpy()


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
