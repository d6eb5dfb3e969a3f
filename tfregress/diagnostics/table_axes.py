"""The rows of each term's table: its levels, its bands, or some points of its curve."""

import calendar
import functools
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfregress.diagnostics.grids import as_dates
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, dense
from tfregress.terms.axes import Curve, Values
from tfregress.terms.category import Category
from tfregress.terms.grouped import Grouped
from tfregress.terms.indicator import Indicator
from tfregress.terms.interaction import Interaction
from tfregress.terms.number import Number
from tfregress.terms.season import CYCLES, Season
from tfregress.terms.smooth import Smooth
from tfregress.terms.term import Term

# A curve of whole numbers with a range up to this, such as ages, has a row for each of them.
_WIDEST_LISTED = 120
# The days from 1970-01-01 to a Monday, 1 January, at which every cycle starts.
_MONDAY = 11_323


@dataclass(frozen=True)
class TableAxis:
    """One level of a table's index.

    Attributes:
        locate: Gives each row's position along it, or -1 if it has none.
        points: For a smooth term, the number or the code at each position.
        shares: Each position's share of the training weight, if the term has them.
        is_sampled: Whether the effect also changes between the positions.
    """

    column: str
    labels: Sequence[Any] | np.ndarray
    locate: Callable[[Block], np.ndarray]
    points: np.ndarray | None = None
    shares: np.ndarray | None = None
    is_sampled: bool = False


def table_axes(predictor: Predictor, booleans: Set[str]) -> dict[int, list[TableAxis]]:
    """List the axes of each table that has any, by the position of its first coefficient.

    Args:
        booleans: The numeric columns that hold true and false.
    """
    found = {}
    for span, term in predictor.basis.placed():
        if isinstance(term, Category):
            for (name, own, shares), at in zip(term.levels, term.categories, strict=True):
                labels = predictor.schema.levels[name]
                locate = functools.partial(_codes, at)
                found[span.start + own.start] = [TableAxis(name, labels, locate, shares=shares)]
        elif isinstance(term, Number):
            for at, name in enumerate(term.columns if booleans else ()):
                if name in booleans:
                    locate = functools.partial(_truths, term.numbers[at])
                    found[span.start + at] = [TableAxis(name, [False, True], locate)]
        elif axes := _axes_of(predictor, term):
            found[span.start] = axes
    return found


def _codes(at: int, block: Block) -> np.ndarray:
    return block.codes[:, at]


def _truths(at: int, block: Block) -> np.ndarray:
    return np.nan_to_num(dense(block.numbers[:, [at]])[:, 0].astype(float), nan=-1).astype(np.intp)


def _axes_of(predictor: Predictor, term: Term) -> list[TableAxis]:
    basis = predictor.basis
    if isinstance(term, Grouped):

        def level(block: Block) -> np.ndarray:
            return term.row_levels(block, basis.fill)[0]

        return [TableAxis(term.columns[0], term.grouping.names, level, shares=term.shares)]
    if isinstance(term, Indicator):

        def holds(block: Block) -> np.ndarray:
            return dense(term.values(*basis.inputs(term, block)))[:, 0].astype(np.intp)

        return [TableAxis(term.label, [False, True], holds)]
    if isinstance(term, Interaction):

        def along(axis: int, block: Block) -> np.ndarray:
            return term.axis_codes(*basis.inputs(term, block))[axis]

        return [
            TableAxis(name, labels, functools.partial(along, axis), shares=term.axis_shares[axis])
            for axis, (name, labels) in enumerate(term.axis_names(predictor.schema))
        ]
    if isinstance(term, Smooth):
        return [_smooth_axis(predictor, term, at) for at in range(len(term.columns))]
    return []


def _smooth_axis(predictor: Predictor, term: Smooth, at: int) -> TableAxis:
    name, axis, schema = term.columns[at], term.axes[at], predictor.schema

    def cells(block: Block) -> np.ndarray:
        numbers, codes = predictor.basis.inputs(term, block)
        return [*numbers.T, *codes.T][at]

    def shown(points: np.ndarray) -> np.ndarray:
        if name in schema.date_names:
            return as_dates(points)
        return points.astype(np.int64) if _are_whole(points) else points

    if isinstance(term, Season):
        labels, starts = _phases(term.cycle)
        period = CYCLES[term.cycle][0]

        def phase(block: Block) -> np.ndarray:
            # Rounding must not put a time on the hour in the row before.
            days = (term.local(cells(block)) - _MONDAY + 1e-9) % period
            return np.searchsorted(starts[1:], days, "right")

        return TableAxis(name, labels, phase, _MONDAY + starts, is_sampled=True)
    if isinstance(axis, Curve):
        is_surface = all(isinstance(one, Curve) for one in term.axes) and len(term.axes) > 1
        points = _points(axis.knots, is_surface)

        def step(block: Block) -> np.ndarray:
            return np.searchsorted(points[1:], cells(block), "right")

        return TableAxis(name, shown(points), step, points, is_sampled=True)
    if isinstance(axis, Values):

        def value(block: Block) -> np.ndarray:
            return pd.Index(axis.values).get_indexer(pd.Index(cells(block)))

        return TableAxis(name, shown(axis.values), value, axis.values)
    return TableAxis(name, schema.levels[name], cells, np.arange(len(schema.levels[name])))


def _points(knots: np.ndarray, is_surface: bool) -> np.ndarray:
    """Take every whole number of a short range, or else round values near the knots."""
    if _are_whole(knots) and np.ptp(knots) <= _WIDEST_LISTED and not is_surface:
        return np.arange(knots[0], knots[-1] + 1)
    gaps = np.diff(knots)
    decimals = 1 - np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:]))).astype(int)
    inner = map(round, knots[1:-1].tolist(), decimals.tolist())
    return np.unique([knots[0], *inner, knots[-1]])


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(((numbers % 1 == 0) & (abs(numbers) < 2**53)).all())


def _phases(cycle: str) -> tuple[list[str], np.ndarray]:
    """Name some times in a cycle, and give each in days from its start."""
    if cycle == "day":
        return [f"{hour:02}:00" for hour in range(24)], np.arange(24) / 24
    if cycle == "week":
        return list(calendar.day_abbr), np.arange(7.0)
    days = np.arange(0.0, 364, 7)
    return pd.DatetimeIndex(as_dates(_MONDAY + days)).strftime("%d %b").tolist(), days
