"""A source of blocks, and the fold over it.

A source holds one worker's rows. Whatever needs those of all workers asks it to `fold`, `tally`,
`join` or `take_from_all`, or to compute something `once`. Every worker must make those calls, in
the same order. With one worker they cost nothing, so a caller need not know how many there are.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from tfregress.process.forks import cached_property
from tfregress.rows import sizes
from tfregress.rows.block import Block, Matrix, Rows, dense, without_zeros
from tfregress.rows.runtime import Accelerator, Arrays, Runtime
from tfregress.rows.threads import cores, parallel_map, runs_of

Result = TypeVar("Result")

#: Reads some rows of one stored block, which is in memory or on disk.
Part: TypeAlias = Callable[[Rows], Block]
#: A part, and the rows of it that make one block of a pass.
Cut: TypeAlias = tuple[Part, slice]


def add(left: Arrays, right: Arrays) -> Arrays:
    return tuple(map(operator.add, left, right))


@dataclass(frozen=True)
class Source:
    """This worker's rows, cut into blocks of at most `rows_per_block`.

    Attributes:
        counts: Whether the weights count observations. Otherwise each row is one observation.
    """

    parts: Sequence[Part]
    sizes: Sequence[int]
    rows_per_block: int
    runtime: Runtime = field(default_factory=Runtime)
    on_disk: bool = False
    accelerator: Accelerator = field(default_factory=Accelerator)
    counts: bool = False

    @classmethod
    def of(cls, numbers: Matrix, target: np.ndarray) -> Self:
        return cls.of_block(Block.of(numbers, target))

    @classmethod
    def of_block(cls, block: Block) -> Self:
        width = block.numbers.size // (len(block) or 1)
        return cls([block.take], [len(block)], sizes.ordinary(width))

    def cut(self, rows_per_block: int) -> Self:
        if max(self.sizes, default=0) <= min(self.rows_per_block, rows_per_block):
            return self  # Neither length cuts anything.
        return replace(self, rows_per_block=max(rows_per_block, 1))

    def at_most(self, rows_per_block: int) -> Self:
        return self.cut(min(self.rows_per_block, rows_per_block))

    def cut_for_gram(self, terms: int, cells: int = 0, grams: int = 1) -> Self:
        """Cut for `grams` Gram matrices of `terms` columns. A sparse row stores `cells`."""
        longest = self.cut(sizes.for_gram(self.rows_per_block, terms))
        return longest.balanced(sizes.least_for_gram(terms, cells or terms, grams))

    def cut_for_reading(self, cells: int, outputs: int, has_sparse: bool) -> Self:
        """Cut for a gradient pass, whose second product should find the block in the cache."""
        rows = longest = sizes.for_reading(cells, outputs, has_sparse)
        if sum(self.sizes) > rows and self._empty_numbers.dtype == np.float64:  # Or it is cast.
            longest = sizes.for_many_cores(rows, cores())
        return self.cut(longest).balanced(rows // 2)

    def balanced(self, shortest: int) -> Self:
        """Give each core the same number of blocks, if those then have at least so many rows."""
        total = sum(self.sizes)
        if total < 2 * shortest:
            return self
        return self.cut(sizes.balanced(total, self.rows_per_block, shortest, cores()))

    def cut_for(self, width: int = 0, outputs: int = 0) -> Self:
        """Cut smaller blocks, if each row will grow to `width` numbers or have many outputs."""
        return self.at_most(sizes.ordinary(width, outputs))

    def each(self, step: Callable[[Block], Result]) -> Iterator[Result]:
        """Apply `step` to this worker's blocks, on all cores, and yield the results in order."""
        return parallel_map(functools.partial(self._apply, step), list(self._cuts()))

    def _apply(self, step: Callable[[Block], Result], cut: Cut) -> Result:
        part, rows = cut
        block = part(rows)
        result = step(block)
        self.runtime.progress.rows_done(len(block))
        return result

    def gather(self, step: Callable[[Block], Result]) -> list[Result]:
        """List the results of `each`, and wait until the other workers have theirs."""
        return self.in_step(lambda: list(self.each(step)))

    def column(self, pick: Callable[[Block], Any]) -> np.ndarray:
        """Join one value for each of this worker's rows."""
        return np.concatenate([np.empty(0, np.int8), *self.gather(pick)])

    def fold(
        self, step: Callable[[Block], Arrays], merge: Callable[[Arrays, Arrays], Arrays] = add
    ) -> Arrays:
        """Merge `step` over all rows of all workers. Each worker gets the same result."""

        def merge_any(left: Arrays, right: Arrays) -> Arrays:
            if not left:
                return right
            if not right:
                return left
            return merge(left, right)

        def fold_run(run: list[Cut]) -> Arrays:
            return functools.reduce(merge_any, (self._apply(step, cut) for cut in run), ())

        def fold_own() -> Arrays:
            return functools.reduce(
                merge_any, parallel_map(fold_run, runs_of(list(self._cuts()))), ()
            )

        shares = self.runtime.team.share(fold_own)
        self.runtime.progress.pass_done()
        return functools.reduce(merge_any, shares)

    def merged(
        self, compute: Callable[[], Arrays], merge: Callable[[Arrays, Arrays], Arrays] = add
    ) -> Arrays:
        """Merge what each worker computes from its own rows. One without rows may give `()`."""
        shares = [share for share in self.runtime.team.share(compute) if share]
        return functools.reduce(merge, shares)

    def count_rows(self) -> int:
        """Count the rows of all workers that have weight."""
        return int(self.fold(lambda block: (np.count_nonzero(block.weight),))[0])

    def tally(self, counts: Any) -> tuple[Any, Any]:
        """Add up each worker's number or array. Return too the sum of the workers before this."""
        team = self.runtime.team
        of_each = np.array(team.all_gather(counts))
        return of_each.sum(axis=0), of_each[: team.rank].sum(axis=0)

    def join(self, values: np.ndarray) -> np.ndarray:
        """Lay each worker's values end to end, in the order of their rows."""
        return np.concatenate(self.runtime.team.all_gather(values))

    def once(self, compute: Callable[[], Arrays]) -> Arrays:
        """Compute on the first worker alone, and give the result to all."""
        team = self.runtime.team
        return team.share(lambda: compute() if team.rank == 0 else ())[0]

    def in_step(self, work: Callable[[], Result]) -> Result:
        """Do this worker's own work, and wait for the others. If one fails, all do."""
        results: list[Result] = []

        def keep_result() -> Arrays:
            results.append(work())
            return ()

        self.runtime.team.share(keep_result)
        return results[0]

    def place_in_team(self) -> tuple[int, slice]:
        """Count the rows of all workers, laid end to end, and find this worker's among them."""
        own = sum(self.sizes)
        if not self.is_shared:
            return own, slice(0, own)
        total, before = map(int, self.tally(own))
        return total, slice(before, before + own)

    def map(self, change: Callable[[Block], Block]) -> Self:
        """Change each row as it is read."""

        def changed(part: Part) -> Part:
            return lambda rows: change(part(rows))

        return replace(self, parts=list(map(changed, self.parts)), accelerator=Accelerator())

    def where(self, keep: np.ndarray) -> Self:
        """Give weight zero to those of this worker's rows that are false in `keep`."""

        def masked(part: Part, mask: np.ndarray) -> Part:
            return lambda rows: part(rows).reweighted(mask[rows])

        return replace(self, parts=list(map(masked, self.parts, np.split(keep, self._starts[1:]))))

    def grouped(self, groups: np.ndarray) -> Self:
        """Give each of this worker's rows the number of its group, in place of any cluster."""

        def marked(part: Part, numbers: np.ndarray) -> Part:
            return lambda rows: replace(part(rows), group=numbers[rows, None])

        return replace(
            self, parts=list(map(marked, self.parts, np.split(groups, self._starts[1:])))
        )

    def collect(self, shrink: Callable[[Block], Block], width: int) -> "Source":
        """Hold what `shrink` leaves of each block in memory, as a source of its own."""
        kept = self.gather(shrink)
        if not kept:
            return self
        block = Block.concatenate(kept)
        rows = sizes.ordinary(width)
        return Source([block.take], [len(block)], rows, self.runtime, counts=self.counts)

    def sparse_if_cheaper(self) -> "Source":
        """Drop the zeros of wide rows that hold little else, such as counts of words."""
        rows = sum(self.sizes)
        if self.is_sparse or not self.is_all_in_memory:
            return self
        columns = self._empty_numbers.shape[1]
        if not 500 <= columns <= rows:
            return self
        some = self.take(slice(0, rows, rows // 100 + 1)).numbers
        filled = np.count_nonzero(some) / some.size
        if filled > 0.08:
            return self

        def shrink(block: Block) -> Block:
            return replace(block, numbers=without_zeros(block.numbers))

        shrunk = self.collect(shrink, int(filled * columns))
        return shrunk if np.isfinite(shrunk.take(slice(None)).numbers.data).all() else self

    def take(self, rows: Rows) -> Block:
        """Gather this worker's rows by their positions."""
        if len(self.parts) == 1:
            return self.parts[0](rows)
        rows = np.arange(sum(self.sizes))[rows] if isinstance(rows, slice) else rows
        order = np.argsort(rows, kind="stable")
        groups = np.split(rows[order], np.searchsorted(rows[order], self._starts[1:]))
        places = zip(self.parts, self._starts, groups, strict=True)
        blocks = [part(group - start) for part, start, group in places if len(group)]
        return Block.concatenate(blocks).take(np.argsort(order))

    def take_from_all(self, rows: np.ndarray) -> Block:
        """Give every worker the same rows, by their ascending positions among those of all.

        Rows that travel between workers arrive dense.
        """
        if not self.is_shared:
            return self.take(rows)
        _, own = self.place_in_team()
        rows = rows[(own.start <= rows) & (rows < own.stop)] - own.start

        def take() -> Arrays:
            if not len(rows):
                return ()
            block = self.take(rows)
            fields = replace(block, numbers=dense(block.numbers)).arrays
            return (np.array(list(fields)), *fields.values())

        shares = filter(None, self.runtime.team.share(take))
        return Block.concatenate(
            [Block(**dict(zip(names, arrays, strict=True))) for names, *arrays in shares]
        )

    @property
    def is_shared(self) -> bool:
        """Whether other workers hold some of the rows."""
        return self.runtime.team.size > 1

    @property
    def turn(self) -> tuple[int, int]:
        """This worker's position, and how many there are. They read a file's chunks in turns."""
        return self.runtime.team.rank, self.runtime.team.size

    @property
    def is_all_in_memory(self) -> bool:
        """Whether all the rows are in this process's memory."""
        return not (self.is_shared or self.on_disk)

    @property
    def is_sparse(self) -> bool:
        return bool(self.parts) and sparse.issparse(self._empty_numbers)

    @cached_property
    def _empty_numbers(self) -> Matrix:
        """An empty slice of the numbers, which has their type, width and sparsity."""
        return self.parts[0](slice(0)).numbers

    @property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *self.sizes])[:-1]

    def _cuts(self) -> Iterator[Cut]:
        for part, size in zip(self.parts, self.sizes, strict=True):
            count = math.ceil(size / self.rows_per_block)
            if count > 1:
                count += count % 2  # An even number leaves no core idle at the end.
            for block in range(count):
                yield part, slice(size * block // count, size * (block + 1) // count)


ROWS = 8192


def sample(source: Source, most: int = ROWS) -> Block:
    """Take a `systematic` sample of all workers' rows."""
    total, _ = source.place_in_team()
    return source.take_from_all(systematic(total, most))


def systematic(total: int, most: int) -> np.ndarray:
    """Choose one position from each of `most` equal runs of `total`.

    The place in its run moves by the golden ratio, since a fixed stride could match a cycle in the
    data, such as the week.
    """
    if total <= most:
        return np.arange(total)
    chosen = (_places(most) * total).astype(np.intp)
    chosen[-1] = total - 1
    return chosen


@functools.lru_cache(4)
def _places(count: int) -> np.ndarray:
    runs = np.arange(count)
    return (runs + runs * (5**0.5 - 1) / 2 % 1) / count
