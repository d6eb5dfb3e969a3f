"""A team of workers in one process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tfregress.fitting.fit import fit
from tfregress.rows.runtime import Runtime, Team, pack, unpack
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter

# `np.load` parses each array's header with `ast`, which is not thread-safe in Python 3.11.7.
_PARSING = threading.Lock()


class Threads(Team):
    """Workers that are threads. They share in step, as processes must."""

    size = 3

    def __init__(self, rank, board, barrier):
        self.rank, self.board, self.barrier = rank, board, barrier

    def share(self, compute):
        self.board[self.rank] = pack(compute())
        self.barrier.wait()
        with _PARSING:
            shares = list(map(unpack, self.board))
        self.barrier.wait()
        return shares


def coef_on_workers(model, X, y):
    """Fit a fitted regressor again on three uneven shares, one empty, and list their slopes."""
    cut = 2 * len(y) // 3
    sources = [Source.of(X[:cut], y[:cut]), Source([], [], 64), Source.of(X[cut:], y[cut:])]
    shared = [None] * 3, threading.Barrier(3, timeout=30)

    def work(rank):
        source = replace(sources[rank], runtime=Runtime(Threads(rank, *shared)))
        fitted = fit(model.settings(), source, model.run_.predictor.schema, Splitter())
        return fitted.estimates.coef[1:, 0]

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(work, rank) for rank in range(3)]
    # The others only time out when one fails, so show every worker's error.
    errors = [future.exception() for future in futures if future.exception()]
    if errors:
        raise ExceptionGroup("Some workers failed.", errors)
    return [future.result() for future in futures]
