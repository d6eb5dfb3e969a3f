"""Timing two or more ways of doing one job, fairly."""

import gc
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import psutil

from .results import Record

#: A suite. Each job is given its own name, and returns its records.
Jobs: TypeAlias = dict[str, Callable[[str], list[Record]]]

DATA = Path(os.environ.get("TFREGRESS_DATA_DIR", "../shared/data")).resolve()
SCRIPTS = Path(__file__).parent / "scripts"
TFREGRESS = [sys.executable, "-m", "tfregress"]
CORES = joblib.cpu_count()
_SHORTEST_TURN = 0.05


@dataclass(frozen=True)
class Timing:
    seconds: float
    result: Any
    #: The processor time of all its threads, where that is known.
    busy: float = math.inf


def timed(job: Callable[[], Any]) -> Timing:
    gc.collect()
    time.sleep(0.1)  # Lets the last contestant's BLAS threads stop spinning.
    return _clocked(job)


def turn(job: Callable[[], Any]) -> Timing:
    """Time a job. Repeat one that is too short for that, and return the median call."""
    calls = [timed(job)]
    while sum(call.seconds for call in calls) < _SHORTEST_TURN:
        calls.append(_clocked(job))
    return median(calls)


def _clocked(job: Callable[[], Any]) -> Timing:
    started = time.perf_counter()
    busy = time.process_time()
    result = job()
    return Timing(time.perf_counter() - started, result, time.process_time() - busy)


def median(runs: Sequence[Timing]) -> Timing:
    """Return the middle run, or the faster of the middle two."""
    return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]


def alternate(jobs: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, Timing]:
    """Take turns, so that a noisy minute falls on every side, and return the medians."""
    runs = [{name: turn(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: median([run[name] for run in runs]) for name in jobs}


def extra_memory(job: Callable[[], Any]) -> float:
    """Return the most bytes by which this process grows during a job."""
    resident = psutil.Process().memory_info
    done = threading.Event()
    sizes = [resident().rss]

    def sample() -> None:
        while not done.wait(0.002):
            sizes.append(resident().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    job()
    done.set()
    sampler.join()
    return max(sizes) - sizes[0]


@dataclass(frozen=True)
class Finished:
    output: str
    peak_bytes: int
    #: The seconds until the awaited text was in the output.
    shown: float


def process(arguments: Sequence[object], awaited: str = "", **options: Any) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        shown = None
        peak = 0
        child = psutil.Popen(list(map(str, arguments)), stdout=output, stderr=errors, **options)
        while child.poll() is None:  # The system's own peak would count this process's pages too.
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
            if shown is None and awaited.encode() in os.pread(output.fileno(), 2**16, 0):
                shown = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise subprocess.SubprocessError(errors.read())
        if shown is None:
            shown = time.perf_counter() - started
        return Finished(output.read(), peak, shown)


def each(run: Callable[..., list[Record]], settings: Mapping[str, tuple[Any, ...]]) -> Jobs:
    """Make a suite's jobs from the arguments that `run` takes after a job's name."""
    return {name: lambda job: run(job, *settings[job]) for name in settings}
