"""How good a fit is: hold-out scores beside a baseline."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from tfregress.cli.figures import fit_figures
from tfregress.cli.holdout import HoldOut, Split
from tfregress.cli.keras_trial import with_keras
from tfregress.errors import DataError, SeparationError
from tfregress.estimators.base import LinearEstimator
from tfregress.reports import plots
from tfregress.reports.concerns import concerns
from tfregress.reports.effects import Effects
from tfregress.rows.source import Source
from tfregress.statistics.importance import importances
from tfregress.statistics.scores import baseline_scores, score, target_means

_FEWEST_HELD = 4


def assess(
    estimator: LinearEstimator,
    source: Source,
    holdout: HoldOut,
    groups: np.ndarray | None,
    compare: bool,
) -> dict[str, Figure]:
    """Add the scores to the record of an estimator fitted on all rows, and return the figures."""
    run, schema = estimator.run_, estimator.run_.predictor.schema
    split, held, judged = Split(source, source, {}), 0, estimator
    if holdout.fraction:
        try:
            split, held, judged = _fit_without_some(estimator, source, holdout, groups)
        except DataError as error:
            run.record.notices.append(
                f"No hold-out, so the scores are on the training rows. {error}"
            )
    predictor = judged.run_.predictor
    shares = target_means(source, schema).tolist() if schema.labels else None
    scores = score(predictor, split.held, shares)
    record, drawn = run.record, {}
    if compare:
        record.compare, losses = with_keras(judged, split.train, split.held, shares)
        exact = pd.Series(judged.run_.record.metrics["loss"], losses.index)
        drawn = {"compare": plots.loss_curves({"Keras fit": losses, "tfregress": exact}, "epoch")}
    record.holdout = {"fraction": holdout.fraction, "rows": held, **split.method}
    record.metrics |= scores.values
    record.baseline = baseline_scores(predictor, split.train, split.held, shares).values
    record.class_shares, record.rare_class = shares, scores.rare_class
    record.importances = importances(run.predictor, source)
    record.warnings = concerns(run, source)
    rows = "Held-out rows" if held else "Training rows"
    return (
        fit_figures(estimator, Effects(run.as_reported(), record.importances), source, scores, rows)
        | drawn
    )


def _fit_without_some(
    estimator: LinearEstimator, source: Source, holdout: HoldOut, groups: np.ndarray | None
) -> tuple[Split, int, LinearEstimator]:
    schema, rows = estimator.run_.predictor.schema, estimator.run_.record.rows
    split = holdout.split(source, schema, estimator.random_state, groups)
    if (count := split.held.count_rows()) < _FEWEST_HELD:
        column = split.method.get("column")
        what = f"The values of {column!r}" if column else f"{rows:,} rows"
        raise DataError(f"{what} are too few to hold out {holdout.fraction:.0%}.")
    twin = clone(estimator)
    try:
        return split, count, twin.fit_source(split.train, schema, estimator.run_, groups)
    except SeparationError:  # A rare level's only events may be among the held-out rows.
        twin.set_params(alpha=None, cov_type=None, cluster=None)
        estimator.run_.record.notices.append(
            "Without the held-out rows the model has no finite optimum, so the scores are those "
            "of a fit with a slight penalty, 1/n. The exported model has none."
        )
        return split, count, twin.fit_source(split.train, schema, groups=groups)
