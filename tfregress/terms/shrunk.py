"""Levels that are pulled towards their average: `shrunk(c)` and `shrunk(c, d)`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.errors import DataError
from tfregress.rows.schema import Schema
from tfregress.terms.axes import Axis
from tfregress.terms.call import Call
from tfregress.terms.category import level_steps
from tfregress.terms.learning import Marginals, Tally
from tfregress.terms.smooth import Smooth, distinct_columns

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

    def increments(self, column: str, order: np.ndarray) -> np.ndarray | None:
        """A number cannot keep to an order, since a new value of it gets the average effect."""
        if len(self.columns) > 1 or len(self.numbers):
            return None
        return level_steps(order, self.size)
