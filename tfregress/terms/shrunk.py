"""Levels that are pulled towards their average: `shrunk(c)` and `shrunk(c, d)`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfregress.errors import DataError
from tfregress.rows.schema import Schema
from tfregress.terms.axes import Axis
from tfregress.terms.learning import Marginals, Tally
from tfregress.terms.smooth import Smooth, distinct_columns
from tfregress.terms.term import Call

_MOST_CELLS = 1_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Shrunk(Smooth):
    """A random effect for each level, or for each pair of levels. A number's values are levels."""

    usages = "shrunk(c)", "shrunk(c, d)"
    tallied = 100_000

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        return cls.on(schema, distinct_columns(call), text=call.text)

    def axes_for(self, marginals: Marginals, tallies: Sequence[Tally]) -> list[Axis]:
        axes = self.level_axes(marginals, tallies, self.tallied)
        if math.prod(axis.modes.shape[1] - 1 for axis in axes) > _MOST_CELLS:
            raise DataError(f"{self.text} has more than {_MOST_CELLS:,} levels. Group rare ones.")
        return axes
