"""How good a fit is: hold-out scores beside a baseline."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfregress.cli.holdout import HoldOut, Split
from tfregress.cli.keras_trial import with_keras
from tfregress.diagnostics.checks import Checks
from tfregress.diagnostics.scores import Scores, baseline_scores, score, target_means
from tfregress.errors import DataError, SeparationError
from tfregress.fitting.fit import fit_run
from tfregress.fitting.spec import Spec
from tfregress.fitting.validation import Grouping
from tfregress.reports.concerns import concerns
from tfregress.reports.effects.ranking import Effects
from tfregress.rows.sample import sample
from tfregress.rows.source import Source
from tfregress.runs.model import Model

_FEWEST_HELD = 4
# The report's checks are of the held-out rows in a sample of all rows, which fills so many cells.
_CHECKED_CELLS, _FEWEST_CHECKED, _MOST_CHECKED = 2**21, 1000, 100_000


@dataclass(frozen=True)
class Assessment:
    """What the figures need, beyond the record.

    Attributes:
        losses: With `--compare`, the curves of Keras `fit` and of tfregress.
    """

    scores: Scores
    losses: dict[str, pd.Series]


def assess(
    settings: Spec,
    run: Model,
    source: Source,
    holdout: HoldOut,
    groups: np.ndarray | None,
    compare: bool,
) -> Assessment:
    """Add the scores to the record of a run that was fitted on all rows."""
    split, held, judged = Split(source, source, {}), 0, run
    if holdout.fraction:
        try:
            split, held = _split(run, source, holdout, groups)
            settings, judged = _refit(settings, run, split.train, Grouping(groups))
        except DataError as error:
            split, held = Split(source, source, {}), 0
            run.record.notices.append(
                f"No hold-out, so the scores are on the training rows. {error}"
            )
    predictor, schema = judged.predictor, run.predictor.schema
    shares = target_means(source, schema).tolist() if schema.labels else None
    scores = score(predictor, split.held, shares)
    record, losses = run.record, {}
    if compare:
        record.compare, curve = with_keras(settings, judged, split.train, split.held, shares)
        exact = pd.Series(judged.record.metrics["loss"], curve.index)
        losses = {"Keras fit": curve, "tfregress": exact}
    record.holdout = {"fraction": holdout.fraction, "rows": held, **split.method}
    record.metrics |= scores.values
    record.baseline = baseline_scores(predictor, split.train, split.held, shares).values
    record.class_shares, record.rare_class = shares, scores.rare_class
    record.importances = Effects(run).shares
    rows = min(max(_CHECKED_CELLS // max(len(schema.columns), 1), _FEWEST_CHECKED), _MOST_CHECKED)
    record.warnings = concerns(run, source, sample(source, rows))
    run.census.checks = Checks.of(predictor, judged.estimates, sample(split.held, rows), scores)
    return Assessment(scores, losses)


def _split(
    run: Model, source: Source, holdout: HoldOut, groups: np.ndarray | None
) -> tuple[Split, int]:
    split = holdout.split(source, run.predictor.schema, run.record.seed, groups)
    if (count := split.held.count_rows()) < _FEWEST_HELD:
        column = split.method.get("column")
        what = f"The values of {column!r}" if column else f"{run.record.rows:,} rows"
        raise DataError(f"{what} are too few to hold out {holdout.fraction:.0%}.")
    return split, count


def _refit(settings: Spec, run: Model, rows: Source, grouping: Grouping) -> tuple[Spec, Model]:
    """Fit a run's model to some of its rows. Return too the settings that this took."""
    schema = run.predictor.schema
    try:
        return settings, fit_run(settings, rows, schema, grouping, run).run
    except SeparationError:  # A rare level's only events may be among the held-out rows.
        settings = replace(settings, alpha=None, cov_type=None, cluster=None)
        run.record.notices.append(
            "Without the held-out rows the model has no finite optimum, so the scores are those "
            "of a fit with a slight penalty, 1/n. The exported model has none."
        )
        return settings, fit_run(settings, rows, schema, grouping).run
