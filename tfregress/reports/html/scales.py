"""The sides of a chart: what they span, and where their ticks go."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfregress.diagnostics.grids import as_dates
from tfregress.reports import text

_MOST_TICKS = 7
#: The steps between ticks on a line of dates, by NumPy's unit, from the finest.
_DATE_STEPS = {
    "m": (1, 5, 15, 30, 60, 180, 360, 720),
    "D": (1, 2, 7, 14),
    "M": (1, 2, 3, 6),
    "Y": (1, 2, 5, 10, 20, 50, 100, 1000, 10_000),
}


class Scale(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]
    label: str

    def widened(self, below: float, above: float) -> "Scale":
        """Add shares of its length at either end."""
        span = self.high - self.low
        return self._replace(low=self.low - below * span, high=self.high + above * span)


def numbers(low: float, high: float, label: str, whole: bool = False) -> Scale:
    """Tick at multiples of 1, 2 or 5 times a power of ten."""
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    least = max((high - low) / _MOST_TICKS, whole)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= least)
    places = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    spell = text.short if step >= 1000 else text.tick
    return Scale(low, high, {at: spell(at) for at in places.tolist()}, label)


def around(values: Sequence[float] | np.ndarray, label: str) -> Scale:
    """Span some numbers, with a margin."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return numbers(low - (high - low) / 25, high + (high - low) / 25, label)


def logs(exponents: Sequence[float], label: str) -> Scale:
    """Span some base 10 logarithms, with ticks in the original units."""
    low, high, *_ = around(exponents, label)
    if high - low < 0.7:
        ticks = numbers(10**low, 10**high, label).ticks
        return Scale(low, high, {math.log10(at): name for at, name in ticks.items() if at}, label)
    sizes, stride = (1, 2, 5) if high - low < 2.2 else (1,), math.ceil((high - low) / _MOST_TICKS)
    powers = range(max(math.floor(low), -300), min(math.ceil(high), 300), stride)
    places = [size * 10.0**power for power in powers for size in sizes]
    return Scale(low, high, {math.log10(at): text.short(at) for at in places}, label)


def dates(low: float, high: float, label: str) -> Scale:
    """Span some days since 1970-01-01, with ticks at round dates."""
    ends = as_dates(np.array([low, high]))
    for unit, steps in _DATE_STEPS.items():
        first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
        if step := next((step for step in steps if last - first <= _MOST_TICKS * step), 0):
            first -= (first + 1970 * (unit == "Y")) % step
            moments = np.arange(first, last + 1, step).astype(f"datetime64[{unit}]")
            names = (name.replace("T", " ") for name in np.datetime_as_string(moments))
            return Scale(low, high, dict(zip(days(moments).tolist(), names, strict=True)), label)
    return numbers(low, high, label)


def names(levels: Sequence[str], label: str) -> Scale:
    return Scale(-0.5, len(levels) - 0.5, dict(enumerate(levels)), label)


def days(values: object) -> np.ndarray:
    """Convert dates to days since 1970-01-01, and leave numbers as they are."""
    array = np.asarray(values)
    if array.dtype.kind != "M":
        return array.astype(np.float64)
    return (array.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
