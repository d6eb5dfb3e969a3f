"""Products of numeric columns and of their fixed transforms, such as `log(a)` and `a:b`."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tfregress.errors import RowError
from tfregress.rows.block import Block, Matrix, dense
from tfregress.tables.schema import Schema
from tfregress.terms.term import Term


class Range(NamedTuple):
    """What a transform takes. `excludes` suits arrays and tensors, and is false for a NaN."""

    rule: str
    excludes: Callable[[Any], Any]


#: The transforms, by the name that they have in a formula, in NumPy and in `tf.math`.
TRANSFORMS = {
    "log": Range("above 0", lambda x: x <= 0),
    "sqrt": Range("at least 0", lambda x: x < 0),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Product(Term):
    """A slope for each way to multiply one power of every numeric column's transform.

    Attributes:
        text: The term as the formula spells it.
        transforms: For each numeric column, a key of `TRANSFORMS`, or `""` for none.
        degrees: For each numeric column, its highest power.
    """

    text: str
    transforms: Sequence[str]
    degrees: Sequence[int]

    @property
    def label(self) -> str:
        return self.text

    @property
    def size(self) -> int:
        return math.prod(self.degrees)

    @functools.cached_property
    def exponents(self) -> list[tuple[int, ...]]:
        """For each product, the power of each numeric column."""
        return list(itertools.product(*(range(1, degree + 1) for degree in self.degrees)))

    def names(self, schema: Schema) -> list[str]:
        def name(column: str, transform: str, power: int) -> str:
            return (f"{transform}({column})" if transform else column) + f"^{power}" * (power > 1)

        return [":".join(map(name, self.columns, self.transforms, row)) for row in self.exponents]

    @property
    def powers(self) -> sparse.csr_array:
        return sparse.csr_array(np.array(self.exponents, np.float64))

    def check(self, block: Block) -> None:
        for column, position, name in zip(
            self.columns, self.numbers, self.transforms, strict=False
        ):
            if name:
                cells = dense(block.numbers[:, position : position + 1])[:, 0]
                if (outside := TRANSFORMS[name].excludes(cells)).any():
                    row, rule = int(outside.argmax()), TRANSFORMS[name].rule
                    problem = f"{column!r} is {cells[row]:.15g}, but for {name} it must be {rule}."
                    raise RowError(row, problem)

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        with np.errstate(all="ignore"):
            return np.stack(self._products(numbers, np, np.ones(len(numbers))), axis=1)

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        from tfregress.layers import checked

        for position, name in enumerate(self.transforms):
            if name:
                rule, excludes = TRANSFORMS[name]
                problem = (
                    f"For {name}, column {self.columns[position]} must be {rule} in every row."
                )
                numbers = checked(numbers, ~excludes(numbers[:, position]), problem)
        ones = tf.ones(tf.shape(numbers)[:1], tf.float64)
        return tf.stack(self._products(numbers, tf.math, ones), axis=1)

    def _products(self, numbers: Any, library: Any, ones: Any) -> list[Any]:
        products = [ones]
        for position, (name, degree) in enumerate(zip(self.transforms, self.degrees, strict=True)):
            x = getattr(library, name)(numbers[:, position]) if name else numbers[:, position]
            powers = list(itertools.accumulate([x] * degree, library.multiply))
            products = [product * power for product in products for power in powers]
        return products
