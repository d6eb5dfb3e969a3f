"""The ways to deal rows into parts: at random, by groups and by periods. `Splitter` chooses one.

Each numbers this worker's rows by their part, and none depends on how the rows are cut into blocks
or shared by workers. A row numbered -1 is in no part, and so is never held out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.copies import Copies, find_copies
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

# The share of a column's changes that must go one way. A few rows may be entered late.
_ONE_WAY = 0.9
# Periods are cut on a random sample of this many rows.
_MOST_ROWS = 2**19


def hold_out(source: Source, fraction: float, classes: int, seed: int) -> tuple[Source, Source]:
    """Draw `fraction` of the rows at random from each class. Return the rest, and those.

    Copies of a row stay on one side, and each class keeps a row to train on.
    """

    def sizes(counts: np.ndarray) -> np.ndarray:
        held = np.minimum(_apportion(fraction * counts), np.maximum(counts - 1, 0))
        return np.column_stack([counts - held, held])

    parts = _draw(source, classes, seed, np.array([1 - fraction, fraction]), sizes)
    return sides(source, parts)


def fold_numbers(source: Source, folds: int, classes: int, seed: int) -> np.ndarray:
    """Number the rows by fold, at random within each class. Copies of a row share a fold."""

    def sizes(counts: np.ndarray) -> np.ndarray:
        return np.diff((2 * np.outer(counts, np.arange(folds + 1)) + folds) // (2 * folds))

    return _draw(source, classes, seed, np.full(folds, 1 / folds), sizes)


def hold_out_groups(
    source: Source, groups: np.ndarray, fraction: float, classes: int, seed: int
) -> tuple[Source, Source]:
    """Draw whole groups, with about `fraction` of the rows. Return the rest, and those."""

    def deal(sizes: np.ndarray) -> np.ndarray:
        misses = np.abs(np.cumsum(sizes)[:-1] - (1 - fraction) * sizes.sum())
        last_kept = misses.argmin() if len(misses) else 0
        return np.arange(len(sizes)) > last_kept

    return sides(source, _draw_groups(source, groups, classes, seed, deal))


def group_folds(
    source: Source, groups: np.ndarray, folds: int, classes: int, seed: int
) -> np.ndarray:
    """Number the rows by fold, dealing whole groups in snake order of their size."""

    def deal(sizes: np.ndarray) -> np.ndarray:
        turns = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * folds)
        return np.minimum(turns, 2 * folds - 1 - turns)

    return _draw_groups(source, groups, classes, seed, deal)


def sides(source: Source, parts: np.ndarray) -> tuple[Source, Source]:
    """Return the rows that are not in part 1, and those that are."""
    held = parts == 1
    return source.where(~held), source.where(held)


@dataclass(frozen=True)
class Dates:
    """A column of dates, by which rows are cut into periods.

    Attributes:
        rows: The rows to be split, with their targets and weights.
        column: The dates' position among the numbers of `rows`.
    """

    name: str
    rows: Source
    column: int

    def are_in_order(self) -> bool:
        """Tell whether the rows run forwards, or backwards, through time."""

        def changes(dates: np.ndarray) -> np.ndarray:
            return np.array([np.sum(dates[1:] > dates[:-1]), np.sum(dates[1:] < dates[:-1])])

        def step(block: Block) -> Arrays:
            dates = _known(block, self.column)
            return (dates[[0, -1]], changes(dates)) if len(dates) else ()

        def merge(left: Arrays, right: Arrays) -> Arrays:
            first, before = left[0]
            after, last = right[0]
            between = changes(np.array([before, after]))
            return np.array([first, last]), left[1] + right[1] + between

        found = self.rows.fold(step, merge)
        if not found:
            return False
        _, rises_and_falls = found
        return bool(rises_and_falls.max() >= max(_ONE_WAY * rises_and_falls.sum(), 1))

    def cut(self, shares: np.ndarray) -> tuple[np.ndarray, bool]:
        """Find ascending periods with about these shares of the rows. Equal dates stay together.

        Returns:
            The first date of each period but the first, and whether every period has between half
            and twice its share.
        """
        values, counts = np.unique(self._sample(), return_counts=True)
        if len(values) < 2:
            return np.full(len(shares) - 1, np.inf), False
        before = (np.cumsum(counts) - counts) / counts.sum()
        edges = np.cumsum(shares)[:-1]
        cuts = np.array([1 + np.abs(before[1:] - edge).argmin() for edge in edges])
        ratios = np.diff(before[cuts], prepend=0, append=1) / shares
        return values[cuts], bool(np.all((ratios >= 0.5) & (ratios <= 2)))

    def periods(self, starts: np.ndarray, classes: int) -> np.ndarray:
        """Number the rows by their period."""

        def period(block: Block) -> np.ndarray:
            dates = block.numbers[:, self.column]
            found = np.searchsorted(starts, dates, "right")
            return np.where(np.isnan(dates), -1, found).astype(np.int8)

        strata = _strata(self.rows, classes)
        return _join_parts(self.rows, strata, self.rows.gather(period), classes)

    def _sample(self) -> np.ndarray:
        def only_dates(block: Block) -> Block:
            return replace(block, numbers=block.numbers[:, [self.column]], codes=block.codes[:, :0])

        total, _ = self.rows.place_in_team()
        drawn = np.random.default_rng(0).choice(total, min(total, _MOST_ROWS), replace=False)
        return _known(self.rows.map(only_dates).take_from_all(np.sort(drawn)), 0)


def _known(block: Block, column: int) -> np.ndarray:
    values = block.numbers[:, column]
    return values[(block.weight > 0) & ~np.isnan(values)]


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
    count = source.join(np.array([groups.max(initial=-1)], np.int64)).max() + 1
    sizes, _ = source.tally(np.bincount(groups[used], minlength=count))
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    part_of = np.empty(count, np.int8)
    part_of[order] = deal(sizes[order])
    numbers = np.full(len(groups), -1, np.int8)
    numbers[used] = part_of[groups[used]]
    parts = np.split(numbers, np.cumsum([len(own) for own in strata], dtype=int))[:-1]
    return _join_parts(source, strata, parts, classes)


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
    rng = np.random.default_rng(seed)
    strata = _strata(source, classes)
    counts, _ = source.tally(_count(strata, max(classes, 1)))
    room = sizes(counts)
    copies = find_copies(source, classes, int(counts.sum()), len(shares))
    if copies is None:
        parts = [np.full(len(own), -1, np.int8) for own in strata]
        single = strata
    else:
        part_of = _deal_copies(copies, counts, shares, rng)
        np.subtract.at(room, (copies.classes, part_of), copies.sizes)
        parts = [part_of[groups] for groups in copies.groups]
        single = [np.where(part < 0, own, -1) for part, own in zip(parts, strata, strict=True)]

    room = np.maximum(room, 0)
    deck = np.tile(np.arange(len(shares), dtype=np.int8), len(room)).repeat(room.ravel())
    starts = np.cumsum(room.sum(axis=1)) - room.sum(axis=1)
    for of_class in np.split(deck, starts[1:]):
        rng.shuffle(of_class)
    _, dealt_before = source.tally(_count(single, len(room)))
    starts += dealt_before
    for part, own in zip(parts, single, strict=True):
        rows = np.argsort(own, kind="stable")[np.count_nonzero(own < 0) :]
        taken = np.bincount(own[rows], minlength=len(room))
        cards = np.repeat(starts - np.cumsum(taken) + taken, taken) + np.arange(len(rows))
        part[rows] = deck[cards]
        starts += taken
    return _join_parts(source, strata, parts, classes)


def _deal_copies(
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
    sightings, _ = source.tally(seen)
    spared = np.append(np.count_nonzero(sightings[:-1], axis=1) < 2, True)
    for part, own in zip(parts, strata, strict=True):
        part[spared[own]] = -1
    return np.concatenate([np.empty(0, np.int8), *parts])


def _strata(source: Source, classes: int) -> list[np.ndarray]:
    """Give each row of each block its class, or 0 if there are none, or -1 if it has no weight."""
    small = np.min_scalar_type(-max(classes, 1))
    return source.gather(
        lambda block: np.where(block.weight > 0, block.target if classes else 0, -1).astype(small)
    )


def _count(strata: list[np.ndarray], count: int) -> np.ndarray:
    """Count this worker's rows in each stratum."""
    of_blocks = (np.bincount(own[own >= 0], minlength=count) for own in strata)
    return sum(of_blocks, np.zeros(count, np.int64))


def _apportion(quotas: np.ndarray) -> np.ndarray:
    """Round by the largest remainder method, so that the total is the nearest whole number."""
    whole = np.floor(quotas).astype(np.int64)
    whole[np.argsort(whole - quotas, kind="stable")[: round(quotas.sum()) - whole.sum()]] += 1
    return whole
