"""How a fitted curve goes on past the training rows: in a straight line for a while, then flat.

A spline's own slope at its end rests on a few rows, and a wild value would multiply its error. So
the line has only the slope that the curve keeps over long stretches before that end.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from tfregress.rows.block import dense
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source, sample
from tfregress.terms.axes import Curve
from tfregress.terms.basis import Basis
from tfregress.terms.monotone import direction
from tfregress.terms.spline import Spline

# The last half and the last third of the way to an end, each in 16 steps.
_STRETCHES = np.linspace([1 / 2, 2 / 3], 1, 17, axis=1)
# A slope within this many standard errors of zero is not clear.
_CLEAR = 3.0
# Columns that are correlated by more than this go past their ends together.
_ALIKE = 0.95
# No curve goes on for more than this many times its range.
_FARTHEST = 100.0
# Past its range, a number moves an exponentiated predictor by at most this much.
_MOST_EXPONENT = 1.0


@dataclass
class _End:
    """One end of one axis of a spline. Distances are in shares of the column's range.

    Attributes:
        steps: `[stretches, steps, curves]` slopes towards the end. There is a curve for each
            level of any `by`, and for each output.
        doubt: The least slope that noise does not explain.
        body: Twice the interquartile range, up to 1. A column with a long tail has a small one.
        slopes, reach: How its curves go on, and how far.
    """

    steps: np.ndarray
    doubt: float
    body: float
    slopes: np.ndarray
    reach: float = 0.0

    @classmethod
    def of(cls, curve: Curve, table: np.ndarray, knots: np.ndarray, variance: float) -> Self:
        """Measure some curves on their way to the last of `knots`, which are quantiles.

        Args:
            table: `[positions, curves]`, the coefficients of their B-splines.
            variance: That of the mean of each curve.
        """
        span = knots[-1] - knots[0]

        def quantiles(shares: np.ndarray) -> np.ndarray:
            return np.interp(shares, np.linspace(0, 1, len(knots)), (knots - knots[0]) / span)

        # A stretch may be long in distance or in rows, which differ where the tail is long.
        points = np.vstack([_STRETCHES, quantiles(_STRETCHES)])
        positions, cells = curve.cells(knots[0] + span * points.ravel())
        heights = np.einsum("rc,rco->ro", cells, table[positions]).reshape(*points.shape, -1)
        steps = np.diff(heights, axis=1) / np.maximum(np.diff(points), 1e-100)[:, :, None]
        spread = quantiles(np.linspace(0, 1, 101))
        doubt = _CLEAR * np.sqrt(variance / spread.var())
        return cls(steps, doubt, min(2 * (spread[75] - spread[25]), 1), _lasting(steps, doubt))


def continued(
    basis: Basis,
    coef: np.ndarray,
    rows: Source,
    variance: float,
    exponentiated: bool,
    schema: Schema,
) -> Basis:
    """Let the splines of a fit go on past its rows. The basis then suits no other `coef`.

    Args:
        variance: That which noise gives the mean of the linear predictor.
        exponentiated: Whether predictions are made from the linear predictor's exponential.
        schema: In its dates, a distant value is a forecast, and not a typo.
    """
    if coef.shape[1] > 1:  # What all classes share moves no probability.
        coef = coef - coef.mean(axis=1, keepdims=True)
    ends = {
        term: _ends_of(term, coef[span], variance)
        for span, term in basis.placed()
        if isinstance(term, Spline)
    }
    for term, pairs in ends.items():
        for name, pair in zip(term.columns, pairs, strict=False):
            for end in pair:
                end.reach = _reach(end, exponentiated, name in schema.date_names)
    for together in _going_together(ends, basis, rows):
        _reconcile(together)
    for term, pairs in ends.items():
        _keep_direction(pairs[0], direction(schema, term.columns[0]))
    terms = (
        _with_ends(term, ends[term], coef.shape[1]) if isinstance(term, Spline) else term
        for term in basis.terms
    )
    return replace(basis, terms=tuple(terms))


def _ends_of(term: Spline, coef: np.ndarray, variance: float) -> list[list[_End]]:
    """Return the low end and the high end of each of its curves.

    A surface goes on only as its average along each axis does. Its corners have too few rows.
    """
    counts = [axis.modes.shape[1] for axis in term.axes]
    modes = np.zeros((math.prod(counts), coef.shape[1]))
    modes[term.rotation.kept] = coef / term.scaling_or_identity.scale[:, None]
    modes = modes.reshape(counts[0], -1, coef.shape[1])
    if term.by is None:
        each = [modes[:, 0], modes[0]]
    else:
        each = [np.array([(term.by.modes @ mode).ravel() for mode in modes])]
        variance *= counts[1]
    return [
        [_End.of(curve, curve.modes @ own, curve.knots[::way], variance) for way in (-1, 1)]
        for curve, own in zip(term.curve_axes, each, strict=False)
    ]


def _lasting(steps: np.ndarray, doubt: float) -> np.ndarray:
    """Return the gentlest of the stretches' slopes, or 0 if they differ in sign.

    A stretch's slope is the median of its steps', so a shift of level is no trend. It shrinks as
    those steps disagree, so a wave is none either.
    """
    low, median, high = np.quantile(steps, [0.25, 0.5, 0.75], axis=1)
    each = _shrunk(median, (high - low) / 2)
    return _shrunk(each.min(axis=0).clip(min=0) + each.max(axis=0).clip(max=0), doubt)


def _shrunk(slopes: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
    """Keep nearly all of a slope that is far above its doubt, and none of one that is below."""
    ratio = np.divide(doubt, slopes, np.ones_like(slopes), where=np.abs(slopes) > doubt)
    return slopes * (1 - ratio**2)


def _reach(end: _End, exponentiated: bool, is_date: bool) -> float:
    """A long tail often sets a record. A line must follow it, but an exponential would explode."""
    if not exponentiated:
        return 1 / max(end.body, 1 / _FARTHEST)
    if is_date:
        return 1.0
    reach = end.body**3
    return reach / max(1, reach * np.abs(end.slopes).max() / _MOST_EXPONENT)


def _going_together(
    ends: dict[Spline, list[list[_End]]], basis: Basis, rows: Source
) -> list[list[_End]]:
    """Group the ends of the curves of one column that the same rows will pass."""
    terms = [term for term in ends if len(term.columns) == 1]
    if len(terms) < 2:
        return []
    some = sample(rows).weighted_rows()
    numbers = np.hstack([dense(basis.inputs(term, some)[0]) for term in terms])
    if len(numbers) < 2:
        return []
    with np.errstate(all="ignore"):
        correlations = np.corrcoef(numbers.T / np.abs(numbers).max(axis=0)[:, None])
    _, labels = connected_components(np.abs(correlations) > _ALIKE)
    groups = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        is_opposite = correlations[members[0]] < 0
        for side in (False, True):
            groups.append([ends[terms[at]][0][int(side != is_opposite[at])] for at in members])
    return groups


def _reconcile(ends: list[_End]) -> None:
    """Make their slopes add up to that of their sum, since such curves may largely cancel."""
    joint = _lasting(np.sum([end.steps for end in ends], axis=0), max(end.doubt for end in ends))
    lacking = joint - np.sum([end.slopes for end in ends], axis=0)
    reach = min(end.reach for end in ends)
    for end in ends:
        end.slopes = end.slopes + lacking / len(ends)
        end.reach = reach


def _keep_direction(pair: list[_End], way: int) -> None:
    """Do not let a monotone curve turn back, as sharing a slope with other curves might."""
    for end, outwards in zip(pair, (-way, way), strict=True):
        end.slopes = np.where(end.slopes * outwards < 0, 0, end.slopes)


def _with_ends(term: Spline, ends: list[list[_End]], outputs: int) -> Spline:
    ranges = np.array([[np.ptp(curve.knots)] for curve in term.curve_axes])
    reach = ranges * [[end.reach for end in pair] for pair in ends]
    reach = np.maximum(reach, np.finfo(np.float64).tiny)
    rises = np.array([[end.reach * end.slopes for end in pair] for pair in ends])
    if not rises.any():
        return term
    return replace(term, reach=reach, rises=rises.reshape(len(ends), 2, -1, outputs))
