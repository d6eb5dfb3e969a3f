"""Everything that is checked before a model is signed off, on all rows and by segment."""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfregress.diagnostics.assessment import Assessment
from tfregress.diagnostics.coverage import LEVEL
from tfregress.diagnostics.histograms import Histograms
from tfregress.diagnostics.segment_totals import SegmentTotals
from tfregress.diagnostics.segments import ALL, Segments
from tfregress.diagnostics.stability import Stability
from tfregress.errors import DataError, listing
from tfregress.inference.estimates import Estimates
from tfregress.inference.intervals import prediction_interval
from tfregress.rows.block import Block

# An interval can cost a hundred predictions. So past this many rows coverage is measured on a
# sample, which holds about so many rows of each segment or more.
_MOST_INTERVALS, _FEWEST_IN_A_SEGMENT = 200_000, 200


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A model's record on some rows. A table that does not apply to the model is empty.

    Attributes:
        target, exposure, by: The names of those columns.
        event: The class that `actual`, `expected`, `lift` and `thresholds` count.
        rare_class: The class whose recall and precision are in `scores`.
        threshold: The probability above which a model of two classes predicts the event.
        scores, coverage: A row for all the rows, `"(all)"`, and then one for each segment.
        lift, thresholds, classes, drift: Those of all the rows. Each has a twin by segment.
        notes: What could not be measured, and why.
    """

    target: str
    exposure: str | None
    by: str | None
    event: Any
    rare_class: Any
    threshold: float
    scores: pd.DataFrame
    lift: pd.DataFrame
    lift_by_segment: pd.DataFrame
    thresholds: pd.DataFrame = field(default_factory=pd.DataFrame)
    thresholds_by_segment: pd.DataFrame = field(default_factory=pd.DataFrame)
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)
    classes_by_segment: pd.DataFrame = field(default_factory=pd.DataFrame)
    coverage: pd.DataFrame = field(default_factory=pd.DataFrame)
    drift: pd.DataFrame = field(default_factory=pd.DataFrame)
    drift_by_segment: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()


class _Predicted(NamedTuple):
    """A block and what is worked out for it on any core. `intervals` has its own rows."""

    block: Block
    eta: np.ndarray
    intervals: tuple[Block, np.ndarray] | None
    bins: np.ndarray | None


def validate(
    assessment: Assessment,
    segments: Segments | None = None,
    estimates: Estimates | None = None,
    histograms: Histograms | None = None,
) -> Validation:
    """Take an assessment further, in one more pass over its rows.

    Args:
        segments: Each block must hold its rows' codes as its `group`.
        estimates, histograms: The model's, for its intervals and its drift. A network has neither.
    """
    predictor = assessment.predictor
    schema = predictor.schema
    count = len(segments.labels) if segments else 1
    rare = schema.labels.index(assessment.rare_class) if schema.labels else 0
    totals = SegmentTotals(predictor, count, rare)
    stability = Stability.of(predictor, histograms, count) if histograms else None
    has_intervals = bool(estimates and estimates.noise and predictor.family.has_intervals)
    notes: list[str] = []

    sizes = np.bincount(segments.codes) if segments else np.array([sum(assessment.rows.sizes)])
    chances = np.maximum(_MOST_INTERVALS / sizes.sum(), _FEWEST_IN_A_SEGMENT / sizes).clip(max=1)

    def step(block: Block) -> _Predicted:
        block = block.weighted_rows()
        intervals = None
        if estimates and has_intervals:
            some = _sample(block, chances)
            try:
                intervals = some, prediction_interval(estimates, predictor, some, LEVEL)
            except DataError as error:
                notes.append(f"Coverage is left out. {error}")
        bins = stability.bins(block) if stability else None
        return _Predicted(block, predictor.block_eta(block), intervals, bins)

    width = predictor.basis.made + (len(schema.columns) if stability else 0)
    for block, eta, intervals, bins in assessment.rows.cut_for(width, schema.outputs).each(step):
        segment = _segment_of(block)
        totals.add(block, segment, eta)
        if intervals:
            some, ends = intervals
            totals.add_intervals(some, _segment_of(some), ends)
        if stability and bins is not None:
            stability.add(bins, segment, block.weight)

    curves = totals.curves()
    scores = totals.scores(curves)
    layout = _Layout(segments, scores["rows"].to_numpy()[1:] > 0)
    tables = {"scores": layout.rows(scores), **layout.twins("lift", totals.lift(curves))}
    if schema.outputs > 1:
        tables |= layout.twins("classes", totals.classes(curves))
    elif schema.labels:
        tables |= layout.twins("thresholds", totals.thresholds())
    if has_intervals and not notes:
        tables["coverage"] = layout.rows(totals.coverage())
    if stability:
        tables["drift"] = stability.overall()
        if segments and stability.is_by_segment:
            tables["drift_by_segment"] = stability.by_segment()[layout.has_rows].set_axis(
                layout.index
            )
        elif segments:
            notes.append("There are too many columns to measure their drift in each segment.")
    if histograms:
        drift = tables["drift"]["psi"] if stability else pd.Series(np.nan, schema.names)
        unknown = drift.index[drift.isna()]
        if len(unknown):
            notes.append(
                f"The model does not hold the training distribution of {listing(unknown)}, "
                "since it was fitted to sparse rows or by an older release."
            )
    return Validation(
        target=schema.target,
        exposure=schema.exposure,
        by=segments.name if segments else None,
        event=schema.labels[totals.event] if schema.labels else None,
        rare_class=assessment.rare_class,
        threshold=schema.threshold,
        notes=tuple(dict.fromkeys(notes)),
        **tables,
    )


def _segment_of(block: Block) -> np.ndarray:
    if block.group is None:
        return np.zeros(len(block), np.intp)
    return block.group[:, 0].astype(np.intp)


def _sample(block: Block, chances: np.ndarray) -> Block:
    """Draw each row with its segment's chance, and let it stand for those that are not drawn."""
    if chances.min() == 1:
        return block
    chance = chances[_segment_of(block)]
    random = np.random.default_rng(zlib.crc32(block.target.tobytes()))
    drawn = np.flatnonzero(random.random(len(block)) < chance)
    return block.take(drawn).reweighted(1 / chance[drawn])


class _Layout:
    """Labels the tables of `SegmentTotals`, and leaves out the segments that have no weight."""

    def __init__(self, segments: Segments | None, has_rows: np.ndarray) -> None:
        self.has_rows = has_rows if segments else np.zeros(1, bool)
        labels = segments.labels if segments else [ALL]
        self.index = pd.Index(labels, object, name="segment", tupleize_cols=False)[self.has_rows]

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Label a table that has one row for each segment."""
        return table[np.append(True, self.has_rows)].set_axis(self.index.insert(0, ALL))

    def twins(self, name: str, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Part a table of several rows for each segment into that of all rows, and the rest."""
        length = len(table) // (len(self.has_rows) + 1)
        overall = table.iloc[:length]
        rest = table.iloc[length:][self.has_rows.repeat(length)]
        codes = np.indices((len(self.index), length)).reshape(2, -1)
        index = pd.MultiIndex(
            [self.index, overall.index], codes, names=["segment", table.index.name]
        )
        return {name: overall, f"{name}_by_segment": rest.set_axis(index)}
