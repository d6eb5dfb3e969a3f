"""The range of each numeric column in training, and the new values that lie far outside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tfregress.errors import listing
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.terms.basis import Basis

# Reading all of a large array again would take as long as predicting from it, so only one row in
# so many is read. The number is prime, so that it matches no cycle in the rows, such as the week.
_STRIDE = 17
_LARGE_CELLS = 2**20
# The range of fewer rows than this would leave too much of the training data outside.
_FEWEST_ROWS = 2000


class Outside(NamedTuple):
    """How many of a column's cells lie far outside its range, and the first of them."""

    cells: int
    first: float


@dataclass(frozen=True)
class Ranges:
    """The least and the greatest value of each numeric column, and its mean.

    A column that is not watched has NaN for both ends.
    """

    least: np.ndarray
    greatest: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, source: Source, schema: Schema, basis: Basis) -> Self:
        """Watch the columns that vary and that some term reads, except as seasons or bands."""
        width = len(schema.number_names)
        stride = 1
        if not schema.named and sum(source.sizes) >= _STRIDE * _FEWEST_ROWS:
            stride = _stride(sum(source.sizes) * width)

        def step(block: Block) -> Arrays:
            numbers = block.take(slice(None, None, stride)).weighted_rows().numbers
            return _ends(numbers) if isinstance(numbers, np.ndarray) else ()

        def merge(left: Arrays, right: Arrays) -> Arrays:
            return np.fmin(left[0], right[0]), np.fmax(left[1], right[1])

        ends = source.fold(step, merge) if width else ()
        if not ends:
            ends = np.zeros(width), np.zeros(width)
        least, greatest = ends
        watched = ~np.isnan(basis.bounds[0]) & (least < greatest)
        least, greatest = np.where(watched, ends, np.nan)
        return cls(least, greatest, basis.fill)

    def watched(self, schema: Schema) -> list[str]:
        return [schema.number_names[at] for at in np.flatnonzero(~np.isnan(self.least))]

    def outside(
        self, numbers: Matrix, schema: Schema, bounds: np.ndarray, quickly: bool = False
    ) -> dict[str, Outside]:
        """Find the columns that have values far outside their range, even once they are clipped.

        Args:
            bounds: Those of the basis.
            quickly: Whether to read only some rows, if there are many.
        """
        if not isinstance(numbers, np.ndarray):
            return {}
        low, high, small, floor = self._fences
        least, greatest = _ends(numbers[:: _stride(numbers.size) if quickly else 1])
        suspects = np.flatnonzero((least < np.fmax(low, small)) | (greatest > high))
        if not len(suspects):
            return {}
        found = {}
        for at in suspects:
            name = schema.number_names[at]
            cells = numbers[:, at].clip(*bounds[:, at])
            wild = (cells < low[at]) | (cells > high[at])
            if name not in schema.date_names:
                wild |= (floor[at] < cells) & (cells < small[at])
            wild &= np.isfinite(cells)  # An infinity is refused later.
            if wild.any():
                found[name] = Outside(int(wild.sum()), float(numbers[wild.argmax(), at]))
        return found

    @cached_property
    def _fences(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A value is far outside below `low`, above `high`, and between `floor` and `small`.

        The margin on each side is the range's own width, and more on the side of a long tail,
        where new rows often set a record. A positive column in a larger unit does not pass that
        margin, but crowds towards zero. Zero and less are common just past a column's range,
        unless all of it lies well above them. A count that starts at 1 may well be 0.
        """
        least, greatest, mean = self.least, self.greatest, self.mean
        with np.errstate(all="ignore"):
            tail = np.nan_to_num(np.log10((greatest - mean) / (mean - least)), posinf=0, neginf=0)
            low = least - (greatest - least) * (1 + np.maximum(-tail, 0))
            high = greatest + (greatest - least) * (1 + np.maximum(tail, 0))
            small = np.where(least > 0, least / 2 * np.minimum(least / mean, 1), np.nan)
        return low, high, small, np.where((least > mean / 4) & (least != 1), -np.inf, 0)

    def notice(self, found: Mapping[str, Outside], schema: Schema) -> str:
        def described(name: str) -> str:
            at = schema.number_names.index(name)
            spell = _date if name in schema.date_names else "{:.6g}".format
            return (
                f"{found[name].cells:,} in {name!r} (such as {spell(found[name].first)}, where "
                f"training had {spell(self.least[at])} to {spell(self.greatest[at])})"
            )

        has_units = any(name not in schema.date_names for name in found)
        advice = "Check their units, since the" if has_units else "The"
        return (
            f"Some values lie far outside the training range: {listing(found, described)}. "
            f"{advice} predictions for those rows are not reliable."
        )


def _stride(cells: int) -> int:
    return _STRIDE if cells > _LARGE_CELLS else 1


def _ends(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest number, or NaN if it has none."""
    if not len(numbers):
        return np.full(numbers.shape[1], np.nan), np.full(numbers.shape[1], np.nan)
    if numbers.shape[1] < 16:  # NumPy is slow to reduce many short rows.
        numbers = np.asfortranarray(numbers)
    return np.fmin.reduce(numbers).astype(np.float64), np.fmax.reduce(numbers).astype(np.float64)


def _date(days: float) -> str:
    return str(np.datetime64(int(days // 1), "D"))
