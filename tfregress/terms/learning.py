"""The passes over the rows from which terms are learnt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tfregress.errors import DataError
from tfregress.linalg.scaling import Moments
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source, add

# A group of values with more than this share of the weight is tallied again, more finely.
_CROWDED = 0.02


class Tally(NamedTuple):
    """Ascending values. Those that differ only in their last `dropped` bits are counted as one.

    As few bits are dropped as leave `most` values. So the result does not depend on the order
    of the rows, nor on how they are cut into blocks or shared among workers.

    Attributes:
        values: The least of each group of values.
        top: The largest of all, or minus infinity.
    """

    values: np.ndarray
    weights: np.ndarray
    top: float
    dropped: int
    most: int

    @classmethod
    def of(cls, numbers: np.ndarray, weight: np.ndarray, most: int) -> "Tally":
        """Count the numbers that are not missing and have weight."""
        known = (weight > 0) & ~np.isnan(numbers)
        if not known.all():
            numbers, weight = numbers[known], weight[known]
        if not len(numbers):
            return cls(numbers, weight, -np.inf, 0, most)
        if weight.min() == weight.max():
            ordered = np.sort(numbers)
        else:
            order = np.argsort(numbers)
            ordered, weight = numbers[order], weight[order]
        return cls(ordered + 0.0, weight, ordered[-1], 0, most)._grouped()

    @staticmethod
    def merge(left: Arrays, right: Arrays) -> "Tally":
        a, b = Tally(*left), Tally(*right)
        values = np.append(a.values, b.values)
        order = np.argsort(values, kind="stable")
        weights = np.append(a.weights, b.weights)[order]
        dropped = max(a.dropped, b.dropped)
        return Tally(values[order], weights, max(a.top, b.top), dropped, a.most)._grouped()

    def quantiles(self, count: int) -> np.ndarray:
        """Return up to `count` distinct values, from the least to the largest, at even shares.

        A value that many rows have counts for one share only, so that it does not use up the rest.
        """
        if len(self.values) <= count and not self.dropped:
            return self.values
        weights = self.weights
        for _ in range(20):
            weights = np.minimum(weights, weights.sum() / (count - 1))
        ranks = np.cumsum(weights) - weights / 2
        wanted = np.linspace(ranks[0], ranks[-1], count)[:-1]
        # The nudge keeps rounding in the weights from deciding a tie.
        nearest = np.interp(wanted, ranks, np.arange(len(ranks))) + 0.5 + 1e-6
        return np.unique(np.append(self.values[nearest.astype(np.intp)], self.top))

    @property
    def crowded(self) -> np.ndarray:
        """Mask the groups that hold so much of the weight that they may hide quantiles."""
        return (self.weights > _CROWDED * self.weights.sum()) & (self.dropped > 0)

    def group_of(self, numbers: np.ndarray) -> np.ndarray:
        """Return the group of each number that was counted."""
        return np.searchsorted(self.values[1:], numbers, "right")

    def refined(self, groups: np.ndarray, finer: "Tally") -> tuple["Tally", np.ndarray]:
        """Replace some groups by a tally of their numbers alone, and mask those still crowded."""
        values = np.append(self.values[~groups], finer.values)
        weights = np.append(self.weights[~groups], finer.weights)
        order = np.argsort(values)
        whole = self._replace(values=values[order], weights=weights[order])
        is_new = order >= np.count_nonzero(~groups)
        return whole, whole.crowded & is_new & (finer.dropped > 0)

    def _grouped(self) -> "Tally":
        if not len(self.values):
            return self
        bits = self.values.view(np.uint64)
        dropped = int(self.dropped)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= self.most:
            dropped = max(dropped, int(np.partition(changes, -self.most)[-self.most]).bit_length())
        starts = np.append(0, 1 + np.flatnonzero(changes >> np.uint64(dropped)))
        weights = np.add.reduceat(self.weights, starts)
        return self._replace(values=self.values[starts], weights=weights, dropped=dropped)


@dataclass(frozen=True)
class Pass:
    """A fold that a term needs.

    Attributes:
        step: Summarises a block.
        merge: Joins two summaries.
        then: Takes the summary of all rows, and gives the term's result or its next pass.
        made: How many numbers `step` computes for each row.
    """

    step: Callable[[Block], Arrays]
    merge: Callable[[Arrays, Arrays], Arrays]
    then: Callable[[Arrays], Any]
    made: int = 0


@dataclass(frozen=True)
class Marginals:
    """A summary of each column alone. The first pass finds it, whatever the terms.

    Attributes:
        intercept: Whether the model has one, so that columns may be centred.
        moments: Those of each numeric column.
        shares: For each categorical column, each level's share of the weight.
        rows: How many rows have weight.
        weight: The sum of the weights.
        target_mean: The mean target, or each class's share of the weight.
        offset_mean: The mean of the rows' offsets.
        density: The share of the numbers that are stored, which is 1 unless they are sparse.
    """

    schema: Schema
    intercept: bool
    moments: Moments
    shares: list[np.ndarray]
    rows: int
    weight: float
    target_mean: np.ndarray
    offset_mean: float
    density: float

    @classmethod
    def of(cls, source: Source, schema: Schema, intercept: bool, known: Arrays = ()) -> Self:
        """Make the pass. It does not read the numbers if their moments are `known`."""
        if not known:
            known = source.accelerator.moments(source)
        split = len(Moments._fields)
        no_moments = Moments.of(np.empty((0, 0)), np.empty(0)) if known else ()

        def step(block: Block) -> Arrays:
            weight = block.weight
            counted = None if block.is_unweighted else weight
            if schema.classes is None:
                target_sum = np.array([np.dot(weight, block.target)])
            else:
                target_sum = np.bincount(block.target, counted, len(schema.classes))
            levels = zip(block.codes.T, schema.levels.values(), strict=True)
            return (
                *(no_moments if known else Moments.of(block.numbers, weight)),
                len(block) if counted is None else np.count_nonzero(weight > 0),
                block.numbers.size,
                len(block) * block.numbers.shape[1],
                float(len(block)) if counted is None else weight.sum(),
                target_sum,
                0.0 if block.offset is None else np.dot(weight, block.offset),
                *(np.bincount(codes, counted, len(names)) for codes, names in levels),
            )

        def merge(left: Arrays, right: Arrays) -> Arrays:
            return (*Moments.merge(left[:split], right[:split]), *add(left[split:], right[split:]))

        totals = (source.cut(sizes.NARROW) if known else source).fold(step, merge)
        rows, stored, cells, weight, target, offset, *levels = totals[split:]
        if not weight:
            raise DataError("Every sample weight is zero, so there is nothing to fit.")
        moments = Moments(*(known if known else totals[:split]))
        check_finite(moments, lambda: schema.number_names, "Column")
        return cls(
            schema,
            intercept,
            moments,
            shares=[level / weight for level in levels],
            rows=int(rows),
            weight=weight,
            target_mean=target / weight,
            offset_mean=float(offset / weight),
            density=stored / cells if cells else 1.0,
        )

    @property
    def fill(self) -> np.ndarray | None:
        """What stands in for a gap in each numeric column, if there are any gaps."""
        return self.moments.mean if self.moments.missing.any() else None

    def moments_of(self, numbers: np.ndarray) -> Moments:
        """Return the moments of the numeric columns at some positions."""
        return Moments(*(moment[numbers] for moment in self.moments))


def run_passes(source: Source, wanted: Sequence[Any]) -> list[Any]:
    """Replace each `Pass` by its result. Those that are due together share one read."""
    results = list(wanted)
    while passes := {at: one for at, one in enumerate(results) if isinstance(one, Pass)}:
        totals = _fold_together(source, list(passes.values()))
        for (at, one), total in zip(passes.items(), totals, strict=True):
            results[at] = one.then(total)
    return results


def _fold_together(source: Source, passes: list[Pass]) -> list[Arrays]:
    def step(block: Block) -> Arrays:
        return _joined([one.step(block) for one in passes])

    def merge(left: Arrays, right: Arrays) -> Arrays:
        pairs = zip(passes, _split(left), _split(right), strict=True)
        return _joined([one.merge(a, b) for one, a, b in pairs])

    return _split(source.cut_for(max(one.made for one in passes)).fold(step, merge))


def _joined(summaries: list[Arrays]) -> Arrays:
    """Make one flat summary, as workers exchange them. It starts with the others' lengths."""
    return np.array(list(map(len, summaries))), *(array for one in summaries for array in one)


def _split(joined: Arrays) -> list[Arrays]:
    arrays = iter(joined[1:])
    return [tuple(next(arrays) for _ in range(length)) for length in joined[0]]


def check_finite(moments: Moments, names: Callable[[], list[str]], what: str) -> None:
    if moments.infinite.any():
        raise DataError(f"{what} {names()[moments.infinite.argmax()]!r} holds an infinity.")
    finite = np.isfinite(moments.squares)
    if not finite.all():
        raise DataError(f"{what} {names()[finite.argmin()]!r} is too large to square in float64.")
