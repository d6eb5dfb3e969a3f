"""The ways to lay a column out: along a line, round a cycle, or level by level.

A grid puts rows into bins, to count them, and gives the values at which to find an effect.
"""

import calendar
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from tfregress.process.forks import cached_property
from tfregress.tables.columns import shown_level

_BINS = 40
_POINTS = 201
#: Each cycle's first day, counted from 1970-01-01, its days, its bins and its own unit in a day.
_CYCLES = {"year": (11_323, 365.2425, 36, 1), "week": (4, 7, 28, 1), "day": (0, 1, 24, 24)}
_TICKS: dict[str, dict[float, str]] = {
    "year": {30.44 * month + 15: calendar.month_abbr[month + 1] for month in range(12)},
    "week": dict(enumerate(calendar.day_abbr)),
    "day": {hour: f"{hour}:00" for hour in range(0, 25, 6)},
}


class Extent(NamedTuple):
    """Where a numeric column lies, and whether all its numbers are whole."""

    low: float
    high: float
    whole: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Leave out the last half percent at either end, as far as they would squeeze the rest."""
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(0.0, 0.0)
        median = np.median(values)
        others = values[values != median]
        spread = others if 0 < len(others) < len(values) / 2 else values  # As of amounts, mostly 0.
        low, high = np.quantile(spread, [0.005, 0.995], method="nearest")
        low, high = min(low, median), max(high, median)
        if reach := (high - low) / 2:
            values = values[(low - reach <= values) & (values <= high + reach)]
        return cls(float(values.min()), float(values.max()), not (values % 1).any())


@dataclass(frozen=True)
class LineGrid:
    """A number or a date. After the bins along the line comes one for each of `apart`.

    Attributes:
        apart: The values that are not on the line: spikes, and NaN for a missing number.
        coarse: Whether the grid has one point to a bin, as that of a surface has.
        rounded: Whether the grid has only values that a sentence can name exactly.
    """

    column: str
    extent: Extent
    is_date: bool = False
    apart: tuple[float, ...] = ()
    coarse: bool = False
    rounded: bool = False

    @cached_property
    def edges(self) -> np.ndarray:
        """Every bin of whole numbers has as many of them, so that the histogram is no comb."""
        low, high, whole = self.extent
        if high > low and not (whole and high - low < 1e6):
            return np.linspace(low, high, _BINS + 1)
        width = math.ceil((high - low + 1) / _BINS)
        return low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1)

    @property
    def bins(self) -> int:
        return len(self.edges) - 1 + len(self.apart)

    def locate(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin, or -1 if it has none."""
        bins = np.searchsorted(self.edges[1:-1], values, "right")
        bins[~((self.edges[0] <= values) & (values <= self.edges[-1]))] = -1
        for at, value in enumerate(self.apart, len(self.edges) - 1):
            bins[np.isnan(values) if math.isnan(value) else values == value] = at
        return bins

    @cached_property
    def grid(self) -> np.ndarray:
        low, high, _ = self.extent
        if self.coarse:
            return np.clip((self.edges[1:] + self.edges[:-1]) / 2, low, high)
        line = np.unique(np.linspace(low, high, _POINTS))
        if self.rounded:
            line = np.setdiff1d(line.round(self._decimals), self.apart)
            return np.append(line[(low <= line) & (line <= high)], self.apart)
        # The least step inwards keeps the line from landing on a spike.
        inwards = np.where(line > (low + high) / 2, -np.inf, np.inf)
        line = np.where(np.isin(line, self.apart), np.nextafter(line, inwards), line)
        return np.append(line, self.apart)

    @property
    def _decimals(self) -> int:
        """Three digits of the column's range are enough to find a place on its chart."""
        low, high, whole = self.extent
        decimals = 2 - math.floor(math.log10(high - low or 1))
        if self.is_date:
            return 0 if whole else max(decimals, 0)
        return min(decimals, 0) if whole else decimals

    def shown(self, values: np.ndarray) -> Any:
        """Convert values to what a reader knows them as."""
        return as_dates(values) if self.is_date else values


@dataclass(frozen=True)
class CycleGrid:
    """A date's place in its year, week or day: in days from 1 January or Monday, or in hours."""

    column: str
    cycle: str
    whole_days: bool

    @cached_property
    def edges(self) -> np.ndarray:
        start, days, bins, _ = _CYCLES[self.cycle]
        if self.by_weekday:
            return start - 0.5 + np.arange(8)
        return start + np.linspace(0, days, bins + 1)

    @property
    def by_weekday(self) -> bool:
        return self.cycle == "week" and self.whole_days

    @property
    def bins(self) -> int:
        return len(self.edges) - 1

    def locate(self, values: np.ndarray) -> np.ndarray:
        first, last = self.edges[[0, -1]]
        values = values + 1e-9  # Rounding must not put a time on the hour in the bin before.
        bins = np.searchsorted(self.edges[1:-1], first + (values - first) % (last - first), "right")
        return np.where(np.isnan(values), -1, bins)

    @cached_property
    def grid(self) -> np.ndarray:
        if self.by_weekday:
            return self.edges[:-1] + 0.5
        return np.linspace(self.edges[0], self.edges[-1], _POINTS)

    def shown(self, values: np.ndarray) -> np.ndarray:
        start, _, _, unit = _CYCLES[self.cycle]
        return (values - start) * unit

    @property
    def ticks(self) -> dict[float, str]:
        """Name the months, weekdays or hours, at their places as they are `shown`."""
        noon = 0.5 if self.cycle == "week" and not self.whole_days else 0
        return {place + noon: name for place, name in _TICKS[self.cycle].items()}


@dataclass(frozen=True)
class LevelGrid:
    """A category, or a number whose values are taken as levels. Each level is a bin.

    Attributes:
        grid: The codes or the values of the levels that are shown.
        count: How many levels there are in all.
        levels: A category's names, by code.
        stand_ins: If levels are pooled, the code that stands for each in the grid.
    """

    column: str
    grid: np.ndarray
    count: int
    levels: tuple[str, ...] = ()
    is_date: bool = False
    stand_ins: np.ndarray | None = None

    @property
    def bins(self) -> int:
        return len(self.grid)

    def locate(self, values: np.ndarray) -> np.ndarray:
        if self.stand_ins is not None:
            values = self.stand_ins[values]
        return pd.Index(self.grid).get_indexer(pd.Index(values))

    def shown(self, values: np.ndarray) -> list[str]:
        if self.is_date:
            return np.datetime_as_string(as_dates(values), "auto").tolist()
        if not self.levels:
            return [f"{value:.15g}" for value in values]
        names = (self.levels[code] for code in values)
        return list(map(shown_level, names))


Grid: TypeAlias = LineGrid | CycleGrid | LevelGrid


def as_dates(days: np.ndarray) -> np.ndarray:
    """Convert days since 1970-01-01, with NaN for a missing date."""
    return np.round(days * 86_400_000).astype("datetime64[ms]")
