"""The sides of a chart: what they span, and where their ticks go."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tfregress.diagnostics.grids import as_dates
from tfregress.reports import text

#: The text of each tick, by its value.
Ticks: TypeAlias = dict[float, str]

#: On a `"symlog"` scale, the stretch from 0 to 1 is as long as this share of a decade.
FIRST_STEP = 1 / 3
_MOST_TICKS, _MOST_DATE_TICKS = 9, 7
_MARGIN = 0.04
# Level names that fill more cells than this, side by side, must stand upright.
_MOST_CELLS_ABREAST = 26
#: The steps between ticks on a line of dates, by NumPy's unit, from the finest.
_DATE_STEPS = {
    "s": (1, 5, 15, 30),
    "m": (1, 5, 15, 30, 60, 180, 360, 720),
    "D": (1, 2, 7, 14),
    "M": (1, 2, 3, 6),
    "Y": (1, 2, 5, 10, 20, 50, 100, 1000, 10_000),
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Scale:
    """One side of a chart. Its ends and its ticks are in the data's own units.

    Attributes:
        spacing: How values are spread along it. `"levels"` is linear, with a name at each tick.
        retick: Finds the ticks between other ends, unless its ticks are fixed names.
        kept: The tick to keep if some must go. If it is none of them, the longest text stays.
    """

    low: float
    high: float
    ticks: Ticks
    label: str
    spacing: Literal["linear", "log", "symlog", "levels"] = "linear"
    retick: Callable[[float, float], Ticks] | None = None
    kept: float = 0

    def widened(self, below: float, above: float) -> "Scale":
        """Add shares of a linear scale's length at either end, where it gets no more ticks."""
        span = self.high - self.low
        return replace(self, low=self.low - below * span, high=self.high + above * span)

    def between(self, low: float, high: float) -> "Scale":
        """Move its ends, as a reader who zooms into a figure does."""
        if (low, high) == (self.low, self.high):
            return self
        ticks = self.retick(low, high) if self.retick else self.ticks
        return replace(self, low=low, high=high, ticks=ticks)

    def shares(self, values: ArrayLike) -> np.ndarray:
        """Place values along it, from 0 at its low end to 1 at its high end."""
        low, high = self._spread([self.low, self.high])
        return (self._spread(values) - low) / (high - low)

    @property
    def visible_ticks(self) -> Ticks:
        return {at: name for at, name in self.ticks.items() if self.low <= at <= self.high}

    def ticks_abreast(
        self, length: float, margin: float, width_of: Callable[[str], float]
    ) -> Ticks:
        """Keep every tick, or every second or third if their texts would overlap.

        Args:
            length: How long the scale is drawn.
            margin: How far a text may reach past its high end, in the same unit.
            width_of: The room that a text takes, with a gap to the next.
        """
        names = self.visible_ticks
        spans = {}
        for at, centre in zip(names, length * self.shares(list(names)), strict=True):
            half = width_of(names[at]) / 2
            if centre + half <= length + margin or at == self.kept:
                spans[at] = centre - half, centre + half
        if not spans:
            return {}
        places = list(spans)
        kept = self.kept if self.kept in spans else max(places, key=lambda at: len(names[at]))
        for stride in range(1, len(places) + 1):
            chosen = places[places.index(kept) % stride :: stride]
            if all(spans[left][1] < spans[right][0] for left, right in pairwise(chosen)):
                break
        return {at: names[at] for at in chosen}

    @property
    def is_crowded(self) -> bool:
        """Whether it has levels whose names must stand upright along the foot of a chart."""
        if self.spacing != "levels":
            return False
        return len(self.ticks) * max(map(text.width, self.ticks.values())) > _MOST_CELLS_ABREAST

    def _spread(self, values: ArrayLike) -> np.ndarray:
        array = np.atleast_1d(np.asarray(values, float))
        if self.spacing == "log":
            return np.log10(np.maximum(array, np.finfo(float).tiny))
        if self.spacing == "symlog":
            return FIRST_STEP * np.minimum(array, 1) + np.log10(np.maximum(array, 1))
        return array


def numbers(low: float, high: float, label: str, whole: bool = False) -> Scale:
    low, high = _apart(low, high)
    retick = _whole_ticks if whole else _number_ticks
    return Scale(low, high, retick(low, high), label, retick=retick)


def around(values: ArrayLike, label: str, whole: bool = False) -> Scale:
    """Span some numbers, with a margin."""
    return numbers(*ends(values), label, whole)


def percents(high: float, label: str) -> Scale:
    """Span from 0 to some share."""
    return Scale(0, high, _percent_ticks(0, high), label, retick=_percent_ticks)


def logs(values: ArrayLike, label: str) -> Scale:
    """Span some positive numbers by their logarithms, with a margin."""
    array = np.asarray(values, float)
    exponents = np.clip(_apart(*ends(np.log10(array[array > 0]))), -307, 308)
    low, high = (10**exponents).tolist()
    return Scale(low, high, _log_ticks(low, high), label, "log", _log_ticks)


def counts(most: float, label: str) -> Scale:
    """Span from 0 to a large count, by logarithms from 1 onwards."""
    high = most ** (1 + _MARGIN)
    return Scale(0, high, _count_ticks(0, high), label, "symlog", _count_ticks)


def dates(low: float, high: float, label: str) -> Scale:
    """Span some days since 1970-01-01."""
    low, high = (low, high) if high > low else (low - 1, high + 1)
    return Scale(low, high, _date_ticks(low, high), label, retick=_date_ticks)


def levels(names: Sequence[str], label: str) -> Scale:
    return Scale(-0.5, len(names) - 0.5, dict(enumerate(names)), label, "levels")


def ends(values: ArrayLike) -> tuple[float, float]:
    """Return the least and the greatest finite value, with a margin."""
    array = np.asarray(values, float)
    finite = array[np.isfinite(array)]
    if not finite.size:
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    margin = _MARGIN * (high - low)
    return low - margin, high + margin


def days(values: object) -> np.ndarray:
    """Convert dates to days since 1970-01-01, and leave numbers as they are."""
    array = np.asarray(values)
    if array.dtype.kind != "M":
        return array.astype(np.float64)
    return (array.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def _apart(low: float, high: float) -> tuple[float, float]:
    """Part two ends that are equal but for rounding."""
    if high - low > 1e-9 * abs(high):
        return low, high
    reach = abs(high) / 10 if high else 1
    return low - reach, high + reach


def _number_ticks(low: float, high: float, least_step: float = 0) -> Ticks:
    """Tick at multiples of 1, 2 or 5 times a power of ten."""
    least = max((high - low) / _MOST_TICKS, least_step)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= least)
    places = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    spell = text.short if step >= 1000 else text.tick
    return {at: spell(at) for at in places.tolist()}


def _whole_ticks(low: float, high: float) -> Ticks:
    return _number_ticks(low, high, least_step=1)


def _percent_ticks(low: float, high: float) -> Ticks:
    return {at / 100: f"{name}%" for at, name in _number_ticks(100 * low, 100 * high).items()}


def _log_ticks(low: float, high: float) -> Ticks:
    first, last = math.log10(low), math.log10(high)
    if last - first < 0.7:
        return _number_ticks(low, high)
    if last - first < 2.2:
        powers = range(math.floor(first), min(math.ceil(last), 308))
        places = [size * 10.0**power for power in powers for size in (1, 2, 5)]
        return {at: text.short(at) for at in places}
    stride = math.ceil((last - first) / _MOST_TICKS)
    powers = range(stride * math.ceil(first / stride), math.floor(last) + 1, stride)
    if powers[0] >= -4 and powers[-1] < 12:
        return {10.0**power: text.short(10.0**power) for power in powers}
    return {10.0**power: f"10{str(power).translate(_SUPERSCRIPTS)}" for power in powers}


def _count_ticks(low: float, high: float) -> Ticks:
    if high < 100 * max(low, 1):
        return _whole_ticks(low, high)
    places = [0, *(10**power for power in range(math.floor(math.log10(high)) + 1))]
    return {at: f"{at:,}" for at in places}


def _date_ticks(low: float, high: float) -> Ticks:
    """Tick at round dates."""
    both = as_dates(np.array([low, high]))
    for unit, steps in _DATE_STEPS.items():
        first, last = both.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
        origin = 1970 if unit == "Y" else 0
        for step in steps:
            if last - first <= _MOST_DATE_TICKS * step:
                first -= (origin + first) % step
                moments = np.arange(first, last + 1, step).astype(f"datetime64[{unit}]")
                named = zip(days(moments).tolist(), np.datetime_as_string(moments), strict=True)
                ticks = {at: str(name) for at, name in named if at >= low}
                return _as_times(ticks) if unit in ("s", "m") else ticks
    return _number_ticks(low, high)


def _as_times(moments: Ticks) -> Ticks:
    """Name the date only at midnight, or at the first tick if no midnight is among them."""
    has_midnight = any(at % 1 == 0 for at in moments)
    ticks: Ticks = {}
    for at, moment in moments.items():
        date, _, time = moment.partition("T")
        if at % 1 == 0:
            ticks[at] = date
        else:
            ticks[at] = time if has_midnight or ticks else f"{date} {time}"
    return ticks
