"""A small, even sample of all workers' rows."""

import functools

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.source import Source

ROWS = 8192


def sample(source: Source, most: int = ROWS) -> Block:
    """Take a systematic sample: one row from each of `most` equal runs of all workers' rows.

    The row's place in its run moves by the golden ratio, since a fixed stride could match a cycle
    in the data, such as the week.
    """
    total, _ = source.place_in_team()
    if total <= most:
        chosen = np.arange(total)
    else:
        chosen = (_places(most) * total).astype(np.intp)
        chosen[-1] = total - 1
    return source.take_from_all(chosen)


@functools.lru_cache(4)
def _places(count: int) -> np.ndarray:
    runs = np.arange(count)
    return (runs + runs * (5**0.5 - 1) / 2 % 1) / count
