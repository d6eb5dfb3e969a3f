"""Hold-outs and folds. None depends on how the rows are cut into blocks or shared by workers.

A split numbers each row by its part. A row numbered -1 is in no part, and so is never held out.
"""

from collections.abc import Callable, Iterable

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.copies import Copies, find_copies
from tfregress.rows.periods import first_in_order, period_starts
from tfregress.rows.source import Source


def hold_out(source: Source, fraction: float, classes: int, seed: int) -> tuple[Source, Source]:
    """Draw `fraction` of the rows at random from each class. Return the rest, and those.

    Copies of a row stay on one side, and each class keeps a row to train on.
    """

    def sizes(counts: np.ndarray) -> np.ndarray:
        held = np.minimum(_apportion(fraction * counts), np.maximum(counts - 1, 0))
        return np.column_stack([counts - held, held])

    held = _draw(source, classes, seed, np.array([1 - fraction, fraction]), sizes) == 1
    return source.where(~held), source.where(held)


def fold_numbers(
    source: Source, folds: int, classes: int, seed: int, dates: Iterable[int] = ()
) -> np.ndarray:
    """Number this worker's rows by their cross-validation fold.

    The folds are random and stratified, and copies of a row share one. But if the rows are in the
    order of one of `dates`, which are positions among the numeric columns, they are periods.
    """
    shares = np.full(folds, 1 / folds)
    if (column := first_in_order(source, dates)) is not None:
        starts, even = period_starts(source, column, shares)
        if even:
            return period_numbers(source, column, starts, classes)

    def sizes(counts: np.ndarray) -> np.ndarray:
        return np.diff((2 * np.outer(counts, np.arange(folds + 1)) + folds) // (2 * folds))

    return _draw(source, classes, seed, shares, sizes)


def group_folds(
    source: Source, groups: np.ndarray, folds: int, classes: int, seed: int
) -> np.ndarray:
    """Number this worker's rows by fold, dealing whole groups in snake order of their size."""

    def deal(sizes: np.ndarray) -> np.ndarray:
        turns = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * folds)
        return np.minimum(turns, 2 * folds - 1 - turns)

    return _draw_groups(source, groups, classes, seed, deal)


def hold_out_groups(
    source: Source, groups: np.ndarray, fraction: float, classes: int, seed: int
) -> tuple[Source, Source]:
    """Draw whole groups, with about `fraction` of the rows. Return the rest, and those."""

    def deal(sizes: np.ndarray) -> np.ndarray:
        misses = np.abs(np.cumsum(sizes)[:-1] - (1 - fraction) * sizes.sum())
        return np.arange(len(sizes)) > (misses.argmin() if len(misses) else 0)

    held = _draw_groups(source, groups, classes, seed, deal) == 1
    return source.where(~held), source.where(held)


def _draw_groups(
    source: Source,
    groups: np.ndarray,
    classes: int,
    seed: int,
    deal: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Give each row its group's part, from `deal(sizes of the groups in random order)`.

    Args:
        groups: The group of each of this worker's rows, or -1 for a row that is in none.
    """
    strata = _strata(source, classes)
    used = (np.concatenate([np.empty(0, np.int8), *strata]) >= 0) & (groups >= 0)
    tallies = source.runtime.team.all_gather(np.bincount(groups[used]))
    sizes = np.zeros(max(map(len, tallies)), np.int64)
    for own in tallies:
        sizes[: len(own)] += own
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    part_of, numbers = np.empty(len(sizes), np.int8), np.full(len(groups), -1, np.int8)
    part_of[order] = deal(sizes[order])
    numbers[used] = part_of[groups[used]]
    parts = np.split(numbers, np.cumsum([len(own) for own in strata], dtype=int))[:-1]
    return _join_parts(source, strata, parts, classes)


def period_numbers(source: Source, column: int, starts: np.ndarray, classes: int) -> np.ndarray:
    """Number this worker's rows by the period that a column puts them in."""

    def period(block: Block) -> np.ndarray:
        values = block.numbers[:, column]
        return np.where(np.isnan(values), -1, np.searchsorted(starts, values, "right")).astype("i1")

    return _join_parts(source, _strata(source, classes), source.gather(period), classes)


def _draw(
    source: Source,
    classes: int,
    seed: int,
    shares: np.ndarray,
    sizes: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Deal each class's rows into parts, given `sizes(rows of each class)`: `[classes, parts]`.

    Groups of copies are dealt first, and single rows fill the room that is left. For those, every
    worker shuffles the same deck of part numbers, a byte a row, and takes its own run of it.
    """
    rng, strata = np.random.default_rng(seed), _strata(source, classes)
    counts = _tallies(source, strata, max(classes, 1)).sum(axis=0)
    room, single = sizes(counts), strata
    if copies := find_copies(source, classes, int(counts.sum()), len(shares)):
        part_of = _deal_groups(copies, counts, shares, rng)
        np.subtract.at(room, (copies.classes, part_of), copies.sizes)
        parts = [part_of[groups] for groups in copies.groups]
        single = [np.where(part < 0, own, -1) for part, own in zip(parts, strata, strict=True)]
    else:
        parts = [np.full(len(own), -1, np.int8) for own in strata]

    room = np.maximum(room, 0)
    deck = np.tile(np.arange(len(shares), dtype=np.int8), len(room)).repeat(room.ravel())
    starts = np.cumsum(room.sum(axis=1)) - room.sum(axis=1)
    for of_class in np.split(deck, starts[1:]):
        rng.shuffle(of_class)
    starts += _tallies(source, single, len(room))[: source.runtime.team.rank].sum(axis=0)
    for part, own in zip(parts, single, strict=True):
        rows = np.argsort(own, kind="stable")[np.count_nonzero(own < 0) :]
        tally = np.bincount(own[rows], minlength=len(room))
        part[rows] = deck[
            np.repeat(starts - np.cumsum(tally) + tally, tally) + np.arange(len(rows))
        ]
        starts += tally
    return _join_parts(source, strata, parts, classes)


def _deal_groups(
    copies: Copies, counts: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Lay each class's groups end to end in random order, and cut that line by the shares.

    Rows that are all repeated equally often fall just as they would with weights in their place.
    """
    part_of = np.full(len(copies.sizes), -1, np.int8)
    for stratum, count in enumerate(counts):
        groups = np.flatnonzero((copies.classes == stratum) & (copies.sizes > 0))
        groups = groups[np.argsort(rng.permutation(len(groups)))]
        sizes = copies.sizes[groups]
        # A group goes where its midpoint falls, or a random point if single rows even things out.
        places = np.cumsum(sizes) - sizes * (0.5 if sizes.sum() == count else rng.random())
        part_of[groups] = np.searchsorted(np.cumsum(shares)[:-1] * sizes.sum(), places)
    return part_of


def _join_parts(
    source: Source, strata: list[np.ndarray], parts: list[np.ndarray], classes: int
) -> np.ndarray:
    """Join the blocks' parts. A class that lies in just one part is never held out."""
    seen = np.zeros((max(classes, 1) + 1, 256), bool)
    for part, own in zip(parts, strata, strict=True):
        seen[own, part] = True
    seen = np.any(source.runtime.team.all_gather(seen), axis=0)
    spared = np.append(seen[:-1].sum(axis=1) < 2, True)
    for part, own in zip(parts, strata, strict=True):
        part[spared[own]] = -1
    return np.concatenate([np.empty(0, np.int8), *parts])


def _strata(source: Source, classes: int) -> list[np.ndarray]:
    """Give each row of each block its class, or 0 if there are none, or -1 if it has no weight."""
    small = np.min_scalar_type(-max(classes, 1))
    return source.gather(
        lambda block: np.where(block.weight > 0, block.target if classes else 0, -1).astype(small)
    )


def _tallies(source: Source, strata: list[np.ndarray], count: int) -> np.ndarray:
    """Count the rows of each stratum on each worker, `[workers, strata]`."""
    tallies = (np.bincount(own[own >= 0], minlength=count) for own in strata)
    own = sum(tallies, np.zeros(count, np.int64))
    return np.array(source.runtime.team.all_gather(own))


def _apportion(quotas: np.ndarray) -> np.ndarray:
    """Round by the largest remainder method, so that the total is the nearest whole number."""
    whole = np.floor(quotas).astype(np.int64)
    whole[np.argsort(whole - quotas, kind="stable")[: round(quotas.sum()) - whole.sum()]] += 1
    return whole
