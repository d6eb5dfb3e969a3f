"""Double-double arithmetic: about 32 digits from pairs of float64, alike on every platform.

Knuth's two-sum and Dekker's two-product recover the rounding error of an operation exactly.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

Operand: TypeAlias = "Doubled | np.ndarray | float"
#: Numbers of either precision.
Numbers = TypeVar("Numbers", np.ndarray, "Doubled")


@dataclass
class Doubled:
    """An array of numbers `high + low`, where `high` is the nearest float64."""

    high: np.ndarray
    low: np.ndarray

    __array_ufunc__ = None  # Makes `array @ doubled` call `__rmatmul__`.

    @classmethod
    def of(cls, values: Any) -> "Doubled":
        high = np.array(values, np.float64)
        return cls(high, np.zeros_like(high))

    def __getitem__(self, index: Any) -> "Doubled":
        return Doubled(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: "Doubled") -> None:
        self.high[index], self.low[index] = value.high, value.low

    def __neg__(self) -> "Doubled":
        return Doubled(-self.high, -self.low)

    def __add__(self, other: Operand) -> "Doubled":
        if isinstance(other, Doubled):
            total, error = _two_sum(self.high, other.high)
            return _normalised(total, error + (self.low + other.low))
        total, error = _two_sum(self.high, other)
        return _normalised(total, error + self.low)

    def __sub__(self, other: Operand) -> "Doubled":
        return self + -other

    def __mul__(self, other: Operand) -> "Doubled":
        if isinstance(other, Doubled):
            product, error = _two_product(self.high, other.high)
            return _normalised(product, error + (self.high * other.low + self.low * other.high))
        product, error = _two_product(self.high, other)
        return _normalised(product, error + self.low * other)

    def __truediv__(self, other: np.ndarray | float) -> "Doubled":
        quotient = self.high / other
        product, error = _two_product(quotient, other)
        return _normalised(quotient, (self.high - product - error + self.low) / other)

    def __rmatmul__(self, vector: np.ndarray) -> "Doubled":
        return (self * vector[:, None]).sum(axis=0)

    def copy(self) -> "Doubled":
        return Doubled(self.high.copy(), self.low.copy())

    def sum(self, axis: int) -> "Doubled":
        """Round each addend to a grid on which their sum is exact, and add the remainders apart.

        This is the extraction of Rump, Ogita and Oishi (2008).
        """
        bound = np.abs(self.high).sum(axis, keepdims=True)
        grid = np.ldexp(4.0, np.frexp(bound)[1])
        coarse = (self.high + grid) - grid
        return Doubled(*_two_sum(coarse.sum(axis), (self.high - coarse + self.low).sum(axis)))


def _two_sum(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _two_product(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Split into two numbers of 26 bits, whose products are exact (Veltkamp)."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def _normalised(large: np.ndarray, small: np.ndarray) -> Doubled:
    high = large + small
    return Doubled(high, small - (high - large))
