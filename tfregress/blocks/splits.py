"""Seeded, stratified splits that do not depend on how the rows are cut into blocks or shared."""

import math
from collections.abc import Callable

import numpy as np

from tfregress.blocks.block import Block
from tfregress.blocks.source import Source

_GOLDEN = (math.sqrt(5) - 1) / 2


def hold_out(source: Source, fraction: float, classes: int, seed: int) -> tuple[Source, Source]:
    """Split into training and held-out rows. Each class keeps a row to train on."""

    def held(place: np.ndarray, count: np.ndarray) -> np.ndarray:
        return place < np.minimum(np.round(fraction * count), count - 1)

    mask = _assign(source, classes, seed, held).astype(bool)
    return source.where(~mask), source.where(mask)


def fold_numbers(source: Source, folds: int, classes: int, seed: int) -> np.ndarray:
    """Number this worker's rows by their cross-validation fold.

    The only row of a class gets -1: it is never held out.
    """
    return _assign(
        source, classes, seed, lambda place, count: np.where(count > 1, place * folds // count, -1)
    )


def _assign(
    source: Source, classes: int, seed: int, rule: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply `rule` to each row's shuffled place in its class and to the size of that class.

    The shuffle sends the i-th row of a class to `(offset + i * stride) % count`, so it needs no
    memory. A stride near the golden section spreads any range of places evenly over the rows.
    """
    ignored = max(classes, 1)

    def strata(block: Block) -> np.ndarray:
        return np.where(block.weight > 0, block.target if classes else 0, ignored).astype(np.int16)

    blocks = source.gather(strata)
    tallies = [np.bincount(block, minlength=ignored + 1) for block in blocks]
    team = source.runtime.team
    own = sum(tallies, np.zeros(ignored + 1, np.int64))
    shares = np.array([tally for (tally,) in team.share(lambda: (own,))])
    counts, seen = np.maximum(shares.sum(axis=0), 1), shares[: team.rank].sum(axis=0)
    strides = np.array([_stride(count) for count in counts])
    offsets = (np.random.default_rng(seed).random(len(counts)) * counts).astype(np.int64)

    for block, tally in zip(blocks, tallies, strict=True):
        rank = np.empty(len(block), np.int64)
        first = np.repeat(seen - (np.cumsum(tally) - tally), tally)
        rank[np.argsort(block, kind="stable")] = first + np.arange(len(block))
        block[:] = rule((offsets[block] + rank * strides[block]) % counts[block], counts[block])
        seen += tally
    return np.concatenate([np.empty(0, np.int8), *blocks], dtype=np.int8)


def _stride(count: int) -> int:
    stride = round(count * _GOLDEN)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride
