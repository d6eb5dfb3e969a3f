"""Cycles of a date: `season(d, "year")`, `"week"` or `"day"`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfregress.errors import DataError, SettingError, listing
from tfregress.linalg.rotated import Rotated
from tfregress.rows.block import Matrix
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Column, Kind
from tfregress.tables.zones import clock_of
from tfregress.terms.axes import Axis, Cycle
from tfregress.terms.call import Call
from tfregress.terms.form import Form, lookup
from tfregress.terms.learning import Marginals, Tally
from tfregress.terms.smooth import Smooth
from tfregress.terms.spline import knots_of

#: Each cycle's length in days, and its default number of knots.
CYCLES = {"year": (365.2425, 52), "week": (7.0, 7), "day": (1.0, 24)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Season(Smooth):
    """A penalised spline of the time within a cycle, whose ends join smoothly.

    Attributes:
        clock: `[2, changes]` days: when each offset of local time from UTC starts, and its size.
            Times without a zone have none, and neither have older run folders.
    """

    cycle: str
    knots: int
    clock: np.ndarray | None = None

    usages = 'season(d, "year")', 'season(d, "year", k=10)'
    is_periodic = True
    tallied = 0

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        name, cycle = map(str, call.arguments)
        if cycle not in CYCLES:
            raise SettingError(f"In {call}, the cycle must be one of {listing(CYCLES)}.")
        if Column(name, Kind.DATE) not in schema.columns:
            raise DataError(f"{call} needs dates, and {name!r} does not hold dates.")
        knots = knots_of(call, CYCLES[cycle][1], 366)
        clock = clock_of(schema.zones[name]) if name in schema.zones else None
        return cls.on(schema, [name], text=call.text, cycle=cycle, knots=knots, clock=clock)

    @property
    def title(self) -> str:
        return self.text.removesuffix(")").removesuffix(f", k={self.knots}") + ")"

    @property
    def covers(self) -> Sequence[str]:
        return ()

    def axes_for(self, marginals: Marginals, tallies: Sequence[Tally]) -> list[Axis]:
        return [Cycle.of_period(CYCLES[self.cycle][0], self.knots)]

    def local(self, days: Any) -> Any:
        """Turn days since 1970 in UTC into those that the local calendar and clock show."""
        if self.clock is None:
            return days
        starts, offsets = self.clock
        return days + offsets[np.searchsorted(starts[1:], days)]

    def values(self, numbers: Matrix, codes: np.ndarray) -> Rotated:
        return super().values(self.local(numbers), codes)

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        (days,) = numbers
        if self.clock is not None:
            starts, offsets = self.clock
            days += lookup(offsets, days.interval(np.nextafter(starts[1:], np.inf)))
        return super().form([days], levels, slopes)

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        if self.clock is not None:
            starts, offsets = self.clock
            changes = tf.searchsorted(np.append(starts[1:], np.inf), numbers[:, 0])
            numbers += tf.gather(offsets, changes)[:, None]
        return super().tensor_values(numbers, codes)
