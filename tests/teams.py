"""A team of workers in one process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tfregress.fitting.fit import fit
from tfregress.rows.block import Block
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


def fits_on_workers(model, rows, groups=None):
    """Fit a fitted regressor again on three uneven shares of a block, one of them empty."""
    cut = 2 * len(rows) // 3
    first, last = (Source.of_block(rows.take(part)) for part in (slice(cut), slice(cut, None)))
    sources = [first, Source([], [], 64), last]
    shared = [None] * 3, threading.Barrier(3, timeout=30)

    def work(rank):
        source = replace(sources[rank], runtime=Runtime(Threads(rank, *shared)))
        splitter = Splitter() if groups is None else Splitter.of(source, None, groups)
        return fit(model.settings(), source, model.run_.predictor.schema, splitter)

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(work, rank) for rank in range(3)]
    # The others only time out when one fails, so show every worker's error.
    errors = [future.exception() for future in futures if future.exception()]
    if errors:
        raise ExceptionGroup("Some workers failed.", errors)
    return [future.result() for future in futures]


def coef_on_workers(model, X, y):
    return [fitted.estimates.coef[1:, 0] for fitted in fits_on_workers(model, Block.of(X, y))]
