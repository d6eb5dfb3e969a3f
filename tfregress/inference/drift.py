"""How far a curve may stray from its prediction, past the range of its column.

Past its end, a curve is taken to change as it did within the range: by a random walk, around a
trend that may be that of the whole range or that of its last part. The variance holds the walk's,
and the squared gap between those trends and the change that the model predicts.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, dense
from tfregress.rows.source import Source
from tfregress.terms.spline import Spline

# A curve is read at this many steps across its range, and its changes over `_LAG` of those.
_STEPS, _LAG = 24, 4
# The curve of a pair differs from row to row, so it is read for a few rows.
_PROBES = 6
# A distance, in ranges, approaches this and never passes it. So a wild value has a finite interval.
_FARTHEST = 8.0
# Even a flat curve may wander, by this share of the noise's variance over a range.
_LEAST_WALK = 0.5


@dataclass(frozen=True)
class Drift:
    """Variances of the linear predictor, at the distance of one range.

    Attributes:
        columns: The positions among the numbers of the dates, and of the columns that have curves.
        ends: `[2, columns]`, their least and greatest values in training.
        walks: The part that grows with the distance.
        gaps: `[2, columns]`, the part that grows with its square, below and above the range.
    """

    columns: np.ndarray
    ends: np.ndarray
    walks: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, rows: Block, residuals: np.ndarray) -> Self:
        """Read the curves of a model, given its residuals on the scale of the linear predictor."""
        schema, ranges = predictor.schema, predictor.ranges
        if ranges is None:
            return cls(np.empty(0, np.intp), np.empty((2, 0)), np.empty(0), np.empty((2, 0)))
        dates = set(schema.date_names)
        splines = [term for term in predictor.basis.terms if isinstance(term, Spline)]
        wanted = dates.union(*(term.columns[: term.curves] for term in splines))
        columns = [at for at, name in enumerate(schema.number_names) if name in wanted]
        ends = np.array([ranges.least, ranges.greatest])[:, columns]
        for place, at in enumerate(columns):
            if np.isnan(ends[0, place]):  # A date may have only seasons, or no term at all.
                cells = dense(rows.numbers[:, [at]])[:, 0]
                ends[:, place] = np.fmin.reduce(cells), np.fmax.reduce(cells)
        varies = ends[0] < ends[1]
        kept, ends = np.array(columns, np.intp)[varies], ends[:, varies]

        curves = _curves(predictor, rows, kept, ends)
        inside = curves[..., 1:-1]
        predicted = np.array([curves[..., 0] - inside[..., 0], curves[..., -1] - inside[..., -1]])
        noise = np.zeros(len(kept))
        for place, at in enumerate(kept):
            if schema.number_names[at] in dates:
                days = dense(rows.numbers[:, [at]])[:, 0]
                means, noise[place] = _means_by_step(days, ends[:, place], residuals)
                inside[place] += means

        changes = inside[..., _LAG:] - inside[..., :-_LAG]
        usual = changes.mean(axis=2)
        overall = np.array([-usual, usual])
        latest = np.array([-changes[..., 0], changes[..., -1]])
        gaps = ((predicted - overall) ** 2 + (predicted - latest) ** 2).mean(axis=2) / 2
        # A curve that swings back strays fastest at first, and one that bends strays fastest later.
        walks = np.zeros(len(kept))
        for lag in (1, _LAG):
            variances = (inside[..., lag:] - inside[..., :-lag]).var(axis=2).mean(axis=1)
            walks = np.maximum(walks, (variances - noise) * _STEPS / lag)
        return cls(kept, ends, walks, np.maximum(gaps - noise, 0) * (_STEPS / _LAG) ** 2)

    def variance(self, rows: Block, noise: np.ndarray) -> np.ndarray:
        """Return each row's variance, given that of its noise. It is zero within all the ranges."""
        numbers = dense(rows.numbers[:, self.columns])
        least, greatest = self.ends
        variance = np.zeros(len(rows))
        for gaps, past in zip(self.gaps, (least - numbers, numbers - greatest), strict=True):
            with np.errstate(divide="ignore", over="ignore"):
                distance = 1 / ((greatest - least) / np.where(past > 0, past, 0) + 1 / _FARTHEST)
            variance += distance @ self.walks + distance**2 @ gaps
            variance += _LEAST_WALK * noise * distance.sum(axis=1)
        return variance


def _curves(predictor: Predictor, rows: Block, columns: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return `[columns, probes, points]`: each step of a range, and one lag past each end."""
    steps = np.r_[-_LAG, 0 : _STEPS + 1, _STEPS + _LAG] / _STEPS
    shape = len(columns), _PROBES, len(steps)
    if not len(columns):
        return np.zeros(shape)
    coef = predictor.coef.copy()
    for span, term in predictor.basis.placed():
        if term.is_periodic:
            coef[span] = 0
    chosen = np.linspace(0, len(rows) - 1, _PROBES).astype(np.intp)
    probes = rows.take(np.broadcast_to(chosen[:, None], shape).ravel())
    numbers = dense(probes.numbers).astype(np.float64).reshape(*shape, -1)
    for place, at in enumerate(columns):
        numbers[place, :, :, at] = ends[0, place] + steps * np.ptp(ends[:, place])
    probes = replace(probes, numbers=numbers.reshape(len(probes), -1))
    blocks = Source.of_block(probes).cut_for(predictor.basis.made)
    with np.errstate(all="ignore"):
        eta = np.concatenate(list(blocks.each(lambda block: predictor.basis.eta(block, coef))))
    curves = eta.reshape(shape)
    for outer, end in [(0, 1), (-1, -2)]:  # A log of the column may have no value out there.
        has_value = np.isfinite(curves[..., outer])
        curves[..., outer] = np.where(has_value, curves[..., outer], curves[..., end])
    return curves


def _means_by_step(
    days: np.ndarray, ends: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the residuals' mean at each step of a date, and the variance that chance gives it.

    A series may wander in ways that its curve does not follow, and will go on doing so.
    """
    known = ~np.isnan(days)
    steps = np.rint((days[known] - ends[0]) / np.ptp(ends) * _STEPS).astype(np.intp)
    counts = np.bincount(steps, minlength=_STEPS + 1)
    means = np.bincount(steps, residuals[known], _STEPS + 1) / np.maximum(counts, 1)
    freedom = max(len(steps) - np.count_nonzero(counts), 1)
    variance = np.sum((residuals[known] - means[steps]) ** 2) / freedom
    return means, float(variance * np.mean((counts > 0) / np.maximum(counts, 1)))
