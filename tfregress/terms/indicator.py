"""An effect for the rows in which a number is missing, or has one special value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfregress.errors import DataError
from tfregress.rows.block import Matrix
from tfregress.rows.schema import Schema
from tfregress.terms.call import Call
from tfregress.terms.form import Form, lookup
from tfregress.terms.term import Term


@dataclass(frozen=True, kw_only=True, eq=False)
class Indicator(Term):
    """1 where the column equals `value`, or where it is missing if that is `None`, and else 0."""

    text: str
    value: float | None

    usages = "missing(a)", "equals(a, 0)"
    sees_gaps = True
    follows_standardize = False
    size = 1

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        name = call.columns[0]
        if name in schema.levels:
            raise DataError(
                f"{call} needs numbers, but {name!r} is a category. Each of its levels has its own "
                "effect already, and so has a missing one."
            )
        value = call.arguments[1] if call.function == "equals" else None
        return cls.on(schema, [name], text=call.text, value=value)

    @property
    def label(self) -> str:
        return self.text

    def names(self, schema: Schema) -> list[str]:
        return [self.text]

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        return self._holds(numbers).astype(np.float64)

    def increments(self, column: str, order: np.ndarray) -> np.ndarray | None:
        """A missing number has no place in the order, so its effect is free."""
        return np.empty((0, 1)) if self.value is None else None

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        if self.value is None:
            return lookup([0, slopes[0]], numbers[0].is_missing())
        return lookup([slopes[0], 0], numbers[0].position([self.value]))

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        return tf.cast(self._holds(numbers), tf.float64)

    def _holds(self, numbers: Any) -> Any:
        return numbers != numbers if self.value is None else numbers == np.float64(self.value)
