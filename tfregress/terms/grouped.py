"""An effect for each band of a number, or each common level: `bands(a, 25, 40)`, `lump(c, 100)`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tfregress.linalg.design_matrix import indicators
from tfregress.rows.block import Block, Matrix
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import add
from tfregress.tables.columns import shown_level
from tfregress.terms.call import Call
from tfregress.terms.category import level_steps
from tfregress.terms.form import Form, lookup
from tfregress.terms.grouping import GROUPINGS, Grouping
from tfregress.terms.hierarchy import Monomial
from tfregress.terms.learning import Marginals, Pass
from tfregress.terms.term import Learning, Levels, Term


@dataclass(frozen=True, kw_only=True, eq=False)
class Grouped(Term):
    """A category whose levels a `Grouping` makes of one column.

    Attributes:
        shares: Each level's share of the training weight.
    """

    grouping: Grouping
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))

    follows_standardize = False

    def __post_init__(self) -> None:
        if isinstance(self.grouping, dict):
            object.__setattr__(self, "grouping", Grouping.from_json(self.grouping))

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        grouping = GROUPINGS[call.function].from_call(schema, call)
        return cls.on(schema, call.columns, grouping=grouping)

    @property
    def state(self) -> dict[str, Any]:
        return super().state | {"grouping": self.grouping.to_json()}

    @property
    def label(self) -> str:
        return self.grouping.text

    @property
    def size(self) -> int:
        return len(self.grouping.names)

    def names(self, schema: Schema) -> list[str]:
        return [f"{self.columns[0]}={shown_level(name)}" for name in self.grouping.names]

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        return [(frozenset(), {self.label: self.size})]

    @property
    def groupings(self) -> dict[str, Grouping]:
        return {self.columns[0]: self.grouping}

    @property
    def bounds(self) -> np.ndarray:
        return np.full((2, len(self.numbers)), np.nan)

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        return indicators(self._levels(numbers, codes)[:, None], [self.size])

    @property
    def nonzeros(self) -> int:
        return 1

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        (column,) = *numbers, *levels
        return lookup(np.append(slopes, self.shares @ slopes), self.grouping.form(column))

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        column = numbers[:, 0] if len(self.numbers) else codes[:, 0]
        levels = self.grouping.tensor_codes(column)[:, None]
        return tf.where(levels < 0, self.size, levels), tf.ones_like(levels, tf.float64)

    def tensor_slopes(self, slopes: Any) -> Any:
        """Add the average effect, for a new level that has no pool to join."""
        import tensorflow as tf

        return tf.concat([slopes, tf.matmul(self.shares[None], slopes)], axis=0)

    def learn(self, marginals: Marginals) -> Learning:
        def step(block: Block) -> Arrays:
            (levels,) = self.row_levels(block, marginals.fill)
            return (np.bincount(levels, block.weight, self.size),)

        def finish(totals: Arrays) -> Learning:
            shares = totals[0] / marginals.weight
            return replace(self, shares=shares), shares

        return Pass(step, add, finish)

    @property
    def levels(self) -> list[Levels]:
        return [Levels(self.columns[0], slice(0, self.size), self.shares)]

    def level_names(self, schema: Schema) -> dict[str, Sequence[str]]:
        return {self.columns[0]: self.grouping.names}

    def row_levels(self, block: Block, fill: np.ndarray | None) -> list[np.ndarray]:
        return [self._levels(*self.inputs(block, fill))]

    def _levels(self, numbers: Matrix, codes: np.ndarray) -> np.ndarray:
        return self.grouping.codes(numbers[:, 0] if len(self.numbers) else codes[:, 0])


class Bands(Grouped):
    """Its grouping is `Edges`, so its levels are in the order of the numbers."""

    usages = "bands(a, 25, 40)", 'bands(d, "2023-01-01", "2024-01-01")'
    is_variadic = True

    def increments(self, column: str, order: np.ndarray) -> np.ndarray:
        return level_steps(order, self.size)


class Lump(Grouped):
    """Its grouping is a `Pool`."""

    usages = ("lump(c, 100)",)
