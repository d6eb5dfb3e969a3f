"""Timing two or more ways of doing one job, fairly."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import psutil

#: One line of a table, by column.
Row: TypeAlias = dict[str, str]

DATA = Path(os.environ.get("TFREGRESS_DATA_DIR", "../shared/data")).resolve()
TFREGRESS = [sys.executable, "-m", "tfregress"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    result: Any


def timed(job: Callable[[], Any]) -> Timing:
    gc.collect()
    time.sleep(0.1)  # Lets the last contestant's BLAS threads stop spinning.
    started = time.perf_counter()
    result = job()
    return Timing(time.perf_counter() - started, result)


def alternate(jobs: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, Timing]:
    """Take turns, so that a noisy minute falls on every side, and return the medians."""
    runs = [{name: timed(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {
        name: Timing(statistics.median(run[name].seconds for run in runs), runs[-1][name].result)
        for name in jobs
    }


def extra_memory(job: Callable[[], Any]) -> float:
    """Return the most bytes by which this process grows during a job."""
    resident, done = psutil.Process().memory_info, threading.Event()
    sizes = [resident().rss]

    def sample() -> None:
        while not done.wait(0.002):
            sizes.append(resident().rss)

    (sampler := threading.Thread(target=sample)).start()
    job()
    done.set()
    sampler.join()
    return max(sizes) - sizes[0]


@dataclass(frozen=True)
class Finished:
    output: str
    peak_bytes: int


def process(arguments: Sequence[object], **options: Any) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        child = psutil.Popen(list(map(str, arguments)), stdout=output, stderr=errors, **options)
        peak = 0
        while child.poll() is None:  # The system's own peak would count this process's pages too.
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise subprocess.SubprocessError(errors.read())
        return Finished(output.read(), peak)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def versus(job: str, ours: float, peer: str, theirs: float, target: float | None = None) -> Row:
    ratio = theirs / ours
    row = {"Job": job, "tfregress": duration(ours), "Peer": peer, "Peer's time": duration(theirs)}
    row["Speed-up"] = f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
    if target is not None:
        row["Target"] = f"{target:g}x" + (", **missed**" if ratio < target else "")
    return row
