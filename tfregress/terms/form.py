"""The small language in which a term states its function, for SQL and ONNX to render.

A `Form` stands for one value in each row. It is a number, or an index that counts from 0, such as
a row's level or the interval that holds its value. An index is good only for a `lookup`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Operand: TypeAlias = "Form | float"
Part = TypeVar("Part")

# Longer sums are nested, since databases limit the depth of an expression.
_LONGEST_SUM = 16


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """An operation on other forms. Numbers take `+`, `-`, `*` and `/`, also with constants.

    Attributes:
        data: Its constants, such as a table. They can be hashed.
    """

    operation: str
    operands: tuple["Form", ...] = ()
    data: Any = None

    __array_ufunc__ = None  # So that a NumPy scalar on the left comes here too.

    def __add__(self, other: Operand) -> "Form":
        return total([self, other])

    def __sub__(self, other: Operand) -> "Form":
        return self if other == 0 else Form("subtract", (self, as_form(other)))

    def __rsub__(self, other: float) -> "Form":
        return as_form(other) - self

    def __mul__(self, other: Operand) -> "Form":
        factor = as_form(other)
        if self._is_one:
            return factor
        return self if factor._is_one else Form("multiply", (factor, self))

    def __truediv__(self, other: Operand) -> "Form":
        return self if other == 1 else Form("divide", (self, as_form(other)))

    def __rtruediv__(self, other: float) -> "Form":
        return as_form(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    @property
    def _is_one(self) -> bool:
        return self.operation == "constant" and self.data == 1

    def clip(self, low: float = -np.inf, high: float = np.inf) -> "Form":
        if low == -np.inf and high == np.inf:
            return self
        return Form("clip", (self,), (float(low), float(high)))

    def log(self) -> "Form":
        """A row in which it is not above 0 gets no prediction."""
        return Form("log", (self,))

    def sqrt(self) -> "Form":
        """A row in which it is below 0 gets no prediction."""
        return Form("sqrt", (self,))

    def exp(self) -> "Form":
        return Form("exp", (self,))

    def __mod__(self, period: float) -> "Form":
        """The remainder is never negative, as in Python."""
        return Form("modulo", (self,), float(period))

    # Indices.

    def interval(self, edges: ArrayLike) -> "Form":
        """Count the ascending edges that the number has reached."""
        return Form("interval", (self,), _floats(edges))

    def position(self, values: ArrayLike) -> "Form":
        """Find the number among distinct ascending values. Any other, or a gap, comes last."""
        return Form("position", (self,), _floats(values))

    def is_missing(self) -> "Form":
        """1 for a gap, and else 0. Only a term that `sees_gaps` is given any."""
        return Form("is_missing", (self,))

    def recoded(self, codes: np.ndarray) -> "Form":
        """Turn this index into the one that it finds in `codes`."""
        return Form("recode", (self,), tuple(codes.tolist()))


def as_form(value: Operand) -> Form:
    return value if isinstance(value, Form) else Form("constant", data=float(value))


def total(parts: Sequence[Operand]) -> Form:
    constant = sum(part for part in parts if not isinstance(part, Form))
    forms = [part for part in parts if isinstance(part, Form)]
    if constant or not forms:
        forms.insert(0, as_form(constant))
    return nested(forms, _LONGEST_SUM, lambda some: Form("add", some))


def nested(parts: Sequence[Part], most: int, combine: Callable[[tuple[Part, ...]], Part]) -> Part:
    """Combine parts in a balanced tree, at most so many at a time."""
    while len(parts) > 1:
        groups = [tuple(parts[at : at + most]) for at in range(0, len(parts), most)]
        parts = [combine(group) if len(group) > 1 else group[0] for group in groups]
    return parts[0]


def weighted_sum(numbers: Sequence[Form], weights: np.ndarray) -> Form:
    """A number whose weight is 0 is not read."""
    used = np.flatnonzero(weights).tolist()
    if not used:
        return as_form(0)
    return Form("weighted_sum", tuple(numbers[at] for at in used), _floats(weights[used]))


def lookup(table: ArrayLike, *indices: Form) -> Form:
    """Return `table[indices]`. The table has an axis for each index."""
    cells = np.asarray(table, np.float64)
    if cells.min() == cells.max():
        return as_form(cells.flat[0])
    index = indices[0]
    for other, length in zip(indices[1:], cells.shape[1:], strict=True):
        index = Form("pair", (index, other), length)
    return Form("lookup", (index,), _floats(cells))


def piece_of(number: Form, knots: np.ndarray) -> tuple[Form, Form]:
    """Return the interval between knots that holds a number, and how far along it is, from 0 to 1.

    Past the end knots the number counts as at them.
    """
    number = number.clip(knots[0], knots[-1])
    piece = number.interval(knots[1:-1])
    return piece, (number - lookup(knots[:-1], piece)) / lookup(np.diff(knots), piece)


def polynomial(table: np.ndarray, indices: Sequence[Form], numbers: Sequence[Form]) -> Form:
    """Evaluate the polynomial that some indices choose, by Horner's rule.

    Args:
        table: The coefficients. It has an axis for each index, and then one for each number's
            powers, from 0 up.
    """
    if not numbers:
        return lookup(table, *indices)
    *others, last = numbers
    value = polynomial(table[..., -1], indices, others)
    for power in reversed(range(table.shape[-1] - 1)):
        value = polynomial(table[..., power], indices, others) + value * last
    return value


def _floats(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(values, np.float64).ravel().tolist())
