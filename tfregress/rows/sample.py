"""A small, even sample of all workers' rows."""

import functools
from dataclasses import replace

import numpy as np

from tfregress.rows.block import Block, dense
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

ROWS = 8192


def sample(source: Source, most: int = ROWS) -> Block:
    """Take a systematic sample: one row from each of `most` equal runs of all workers' rows.

    The row's place in its run moves by the golden ratio, since a fixed stride could match a cycle
    in the data, such as the week.
    """
    total, own = source.place_in_team()
    if total <= most:
        chosen = np.arange(total)
    else:
        chosen = (_places(most) * total).astype(np.intp)
        chosen[-1] = total - 1
    if source.runtime.team.size == 1:
        return source.take(chosen)
    chosen = chosen[(own.start <= chosen) & (chosen < own.stop)] - own.start

    def take() -> Arrays:
        if not len(chosen):
            return ()
        rows = source.take(chosen)
        return tuple(replace(rows, numbers=dense(rows.numbers), group=None).arrays.values())

    return Block.concatenate([Block(*part) for part in source.runtime.team.share(take) if part])


@functools.lru_cache(4)
def _places(count: int) -> np.ndarray:
    runs = np.arange(count)
    return (runs + runs * (5**0.5 - 1) / 2 % 1) / count
