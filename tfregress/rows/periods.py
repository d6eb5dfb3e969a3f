"""Rows in date order, and cutting them into periods."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

# The share of a column's changes that must go one way. A few rows may be entered late.
_ONE_WAY = 0.9
# Periods are cut on a random sample of this many rows.
_MOST_ROWS = 2**19


def first_in_order(source: Source, dates: Iterable[int]) -> int | None:
    """Return the first of these numeric columns that runs forwards, or backwards, through time."""
    return next((column for column in dates if _is_in_order(source, column)), None)


def _is_in_order(source: Source, column: int) -> bool:
    def changes(dates: np.ndarray) -> np.ndarray:
        return np.array([np.sum(dates[1:] > dates[:-1]), np.sum(dates[1:] < dates[:-1])])

    def step(block: Block) -> Arrays:
        dates = _known(block, column)
        return (dates[[0, -1]], changes(dates)) if len(dates) else ()

    def merge(left: Arrays, right: Arrays) -> Arrays:
        (first, before), (after, last) = left[0], right[0]
        return np.array([first, last]), left[1] + right[1] + changes(np.array([before, after]))

    found = source.fold(step, merge)
    return bool(found and found[1].max() >= max(_ONE_WAY * found[1].sum(), 1))


def period_starts(source: Source, column: int, shares: np.ndarray) -> tuple[np.ndarray, bool]:
    """Cut a column's values into ascending periods with about these shares of the rows.

    Equal values stay in one period.

    Returns:
        The first value of each period but the first, and whether every period has between half
        and twice its share.
    """
    values, counts = np.unique(_sample(source, column), return_counts=True)
    if len(values) < 2:
        return np.full(len(shares) - 1, np.inf), False
    before = (np.cumsum(counts) - counts) / counts.sum()
    cuts = np.array([1 + np.abs(before[1:] - edge).argmin() for edge in np.cumsum(shares)[:-1]])
    ratios = np.diff(before[cuts], prepend=0, append=1) / shares
    return values[cuts], bool(np.all((ratios >= 0.5) & (ratios <= 2)))


def _sample(source: Source, column: int) -> np.ndarray:
    """Draw the same rows of a column however the workers share them."""
    total, own = source.place_in_team()
    rows = np.sort(np.random.default_rng(0).choice(total, min(total, _MOST_ROWS), replace=False))
    rows = rows[(own.start <= rows) & (rows < own.stop)] - own.start
    narrow = source.map(
        lambda block: replace(block, numbers=block.numbers[:, [column]], codes=block.codes[:, :0])
    )
    values = _known(narrow.take(rows), 0) if len(rows) else np.empty(0)
    return np.concatenate(source.runtime.team.all_gather(values))


def _known(block: Block, column: int) -> np.ndarray:
    values = block.numbers[:, column]
    return values[(block.weight > 0) & ~np.isnan(values)]
