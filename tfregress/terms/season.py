"""Cycles of a date: `season(d, "year")`, `"week"` or `"day"`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfregress.errors import DataError, SettingError, listing
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Column, Kind
from tfregress.terms.axes import Axis, Cycle
from tfregress.terms.learning import Marginals, Tally
from tfregress.terms.smooth import Smooth
from tfregress.terms.spline import knots_of
from tfregress.terms.term import Call

#: Each cycle's length in days, and its default number of knots.
CYCLES = {"year": (365.2425, 52), "week": (7.0, 7), "day": (1.0, 24)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Season(Smooth):
    """A penalised spline of the time within a cycle, whose ends join smoothly."""

    cycle: str
    knots: int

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
        return cls.on(schema, [name], text=call.text, cycle=cycle, knots=knots)

    @property
    def title(self) -> str:
        return self.text.removesuffix(")").removesuffix(f", k={self.knots}") + ")"

    @property
    def covers(self) -> Sequence[str]:
        return ()

    def axes_for(self, marginals: Marginals, tallies: Sequence[Tally]) -> list[Axis]:
        return [Cycle.of_period(CYCLES[self.cycle][0], self.knots)]
