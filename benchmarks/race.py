"""One fit against the fastest peer that reaches the same objective.

A search finds each peer's loosest tolerance that arrives, and keeps the peers that are near the
fastest. Those finalists then take turns with our fit. If BENCH_PEERS names a JSON file, the
finalists are kept there, and a later run skips the search.
"""

import contextlib
import fcntl
import functools
import gc
import json
import math
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import psutil
from threadpoolctl import threadpool_limits

from .harness import CORES, Timing, extra_memory, median, timed, turn
from .results import Record, versus

_SAME_OBJECTIVE = 1e-6
_TOLERANCES = [float(f"1e-{digits}") for digits in range(2, 13)]
_LONGEST_TRY = 90.0
# How many times the fastest peer's time another may take, to be a finalist and to stay one.
_FINALIST, _CLOSE = 2.0, 1.3
# What imports and new memory can add to a peer's first fit. That must not rule the peer out.
_COLD_START = 1.0


@dataclass(frozen=True)
class Peer:
    #: Takes a tolerance and a number of threads.
    fit: Callable[[float, int], Timing]
    #: Whether it is also tried on one thread, because its threads can get in each other's way.
    also_serial: bool = False
    #: Work that is not timed, such as compiling. It is called before every fit.
    prepare: Callable[[], object] = lambda: None


Peers: TypeAlias = Mapping[str, Peer]
Objective: TypeAlias = Callable[[Any], float]
#: The tolerance of each peer by name, from the fastest down.
Finalists: TypeAlias = dict[str, float]


class Entry(NamedTuple):
    name: str
    tolerance: float
    threads: int

    def __str__(self) -> str:
        return f"{self.name}, one thread" if self.threads < CORES else self.name


def local(fit: Callable[[float], Any], **options: Any) -> Peer:
    """Make a peer of a fit in this process that takes a tolerance."""

    def limited(tolerance: float, threads: int) -> Timing:
        with threadpool_limits(threads if threads < CORES else None):
            return turn(functools.partial(fit, tolerance))

    return Peer(limited, **options)


def race(
    job: str,
    fit: Callable[[], Any],
    peers: Peers,
    objective: Objective,
    first: Timing | None = None,
) -> list[Record]:
    """Time a fit against the fastest of some peers that reaches its objective.

    Args:
        first: The first call of `fit`, if it has been made.
    """
    warnings.simplefilter("ignore")
    gc.freeze()  # The collection before each turn need not visit the imported modules.
    if first is None:
        first = timed(fit)
    reached = objective(first.result)
    field = _Field(peers, lambda model: objective(model) <= reached * (1 + _SAME_OBJECTIVE))
    key = f"{job} against {'; '.join(peers)}"
    finalists = _remembered().get(key, {})
    runs = field.heat(finalists, _CLOSE, _LONGEST_TRY)
    if not runs:
        finalists = {}
        runs = field.search(_cost(first))
    _remember(key, finalists | {entry.name: entry.tolerance for entry in runs})
    ours, entry, theirs = field.final(fit, runs)
    name = str(entry) if entry else "none arrives in this time"
    details = {
        "first_call_seconds": first.seconds,
        "objective": reached,
        "peer_objective": objective(theirs.result) if entry else None,
        "extra_bytes": extra_memory(fit),
    }
    return [versus(job, ours.seconds, name, theirs.seconds) | details]


@dataclass(frozen=True)
class _Field:
    peers: Peers
    arrives: Callable[[Any], bool]

    def search(self, our_seconds: float) -> dict[Entry, Timing]:
        """Try every peer. The limit starts low, so that a slow peer cannot use up much time."""
        everyone = dict.fromkeys(self.peers, _TOLERANCES[0])
        limit = 8 * our_seconds
        while True:
            runs = self.heat(everyone, _FINALIST, limit)
            if runs or limit >= _LONGEST_TRY:
                return runs
            limit = min(4 * limit + 1, _LONGEST_TRY)

    def heat(self, tolerances: Finalists, margin: float, limit: float) -> dict[Entry, Timing]:
        """Return the runs that arrive within `margin` times the fastest, from the fastest down."""
        runs: dict[Entry, Timing] = {}
        for name, tolerance in tolerances.items():
            for threads in sorted({CORES, 1} if self.peers[name].also_serial else {CORES}):
                found = self._arrive(Entry(name, tolerance, threads), limit)
                if found:
                    entry, run = found
                    runs[entry] = run
                    tolerance = entry.tolerance
                    limit = min(limit, margin * _cost(run))
        ranked = sorted(runs, key=lambda entry: _cost(runs[entry]))
        return {entry: runs[entry] for entry in ranked if _cost(runs[entry]) <= limit}

    def _arrive(self, entry: Entry, limit: float) -> tuple[Entry, Timing] | None:
        """Tighten a tolerance until the peer arrives, or takes longer than the limit."""
        tighter = [tolerance for tolerance in _TOLERANCES if tolerance <= entry.tolerance]
        with contextlib.suppress(TimeoutError, ValueError):
            for attempt in (entry._replace(tolerance=tolerance) for tolerance in tighter):
                run = self._run(attempt, limit + _COLD_START)
                if attempt == entry and _cost(run) < _COLD_START:
                    run = min(run, self._run(attempt, limit + _COLD_START), key=_cost)
                if _cost(run) > limit:
                    break
                if self.arrives(run.result):
                    return attempt, run
        return None

    def _run(self, entry: Entry, limit: float = math.inf) -> Timing:
        peer = self.peers[entry.name]
        peer.prepare()
        with _deadline(limit):
            return peer.fit(entry.tolerance, entry.threads)

    def final(
        self, fit: Callable[[], Any], heat: dict[Entry, Timing]
    ) -> tuple[Timing, Entry | None, Timing]:
        """Take turns, of which the heat was the peers' first. Return our time and the best's."""
        ours = [turn(fit)]
        theirs = {entry: [run] for entry, run in heat.items()}
        best = min((run.seconds for run in heat.values()), default=_LONGEST_TRY)
        for _ in range(_more_turns(best)):
            for entry, runs in theirs.items():
                if min(run.seconds for run in runs) <= _CLOSE * best:
                    runs.append(self._run(entry))
            ours.append(turn(fit))
        medians = {entry: median(runs) for entry, runs in theirs.items()}
        winner = min(medians, key=lambda entry: medians[entry].seconds, default=None)
        return median(ours), winner, medians[winner] if winner else Timing(_LONGEST_TRY, None)


def _more_turns(seconds: float) -> int:
    if seconds < 0.5:
        return 4
    return 2 if seconds < 2 else 1


def _cost(run: Timing) -> float:
    """Return the elapsed time, or the processor time if other programs have made that longer."""
    return min(run.seconds, run.busy)


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Raise `TimeoutError` once both the elapsed time and the processor time are past a limit."""

    def busy() -> float:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(sum(member.cpu_times()[:4]) for member in family)

    def check(*_: object) -> None:
        nonlocal expired
        with contextlib.suppress(psutil.NoSuchProcess):
            expired = busy() - started > seconds
            if expired:
                # Python ignores an error in a hook of `fork`, so be ready to raise it again.
                signal.setitimer(signal.ITIMER_REAL, 2, 2)
                raise TimeoutError

    started = busy()
    expired = False
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, seconds if seconds < math.inf else 0, 0.2)
    try:
        yield
    except SystemError as error:  # Numba wraps an exception that interrupts it.
        if not expired:
            raise
        raise TimeoutError from error
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _remembered() -> dict[str, Finalists]:
    path = Path(os.environ.get("BENCH_PEERS", ""))
    return json.loads(path.read_text(encoding="utf-8") or "{}") if path.is_file() else {}


def _remember(key: str, finalists: Finalists) -> None:
    if name := os.environ.get("BENCH_PEERS"):
        with Path(name).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(name).write_text(json.dumps(_remembered() | {key: finalists}, indent=1), "utf-8")
