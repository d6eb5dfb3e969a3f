"""How good a fit is: hold-out scores beside a baseline."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from tfregress import plots
from tfregress.blocks.source import Source
from tfregress.cli.concerns import concerns
from tfregress.cli.effects import Effects
from tfregress.cli.figures import fit_figures
from tfregress.cli.holdout import HoldOut, Split
from tfregress.cli.importance import importances
from tfregress.cli.keras_trial import with_keras
from tfregress.errors import DataError
from tfregress.estimators.base import LinearEstimator
from tfregress.metrics import baseline_scores, score, target_means

_FEWEST_HELD = 4


def assess(
    estimator: LinearEstimator, source: Source, holdout: HoldOut, compare: bool
) -> tuple[dict[str, Any], dict[str, Figure]]:
    """Return what to add to `run.json`, and the figures, for an estimator fitted on all rows."""
    run, schema = estimator.run_, estimator.run_.predictor.schema
    split, held, judged, notices = Split(source, source, {}), 0, estimator, []
    if holdout.fraction:
        try:
            split, held, judged = _fit_without_some(estimator, source, holdout)
        except DataError as error:
            notices.append(f"No hold-out, so the scores are on the training rows. {error}")
    predictor = judged.run_.predictor
    shares = target_means(source, schema).tolist() if schema.labels else None
    scores = score(predictor, split.held, shares)
    findings: dict[str, Any] = {
        "holdout": {"fraction": holdout.fraction, "rows": held, **split.method},
        "metrics": scores.values,
        "baseline": baseline_scores(predictor, split.train, split.held, shares).values,
        "importances": importances(run.predictor, source),
        "notices": notices,
    }
    if shares:
        findings |= {"class_shares": shares, "rare_class": scores.rare_class}
    findings["warnings"] = concerns(run, source, findings)
    rows = "Held-out rows" if held else "Training rows"
    figures = fit_figures(estimator, Effects(run, findings["importances"]), source, scores, rows)
    if compare:
        findings["compare"], losses = with_keras(judged, split.train, split.held, shares)
        exact = pd.Series(judged.run_.record["metrics"]["loss"], losses.index)
        figures["compare"] = plots.loss_curves({"Keras fit": losses, "tfregress": exact}, "epoch")
    return findings, figures


def _fit_without_some(
    estimator: LinearEstimator, source: Source, holdout: HoldOut
) -> tuple[Split, int, LinearEstimator]:
    schema, rows = estimator.run_.predictor.schema, estimator.run_.record["rows"]
    split = holdout.split(source, schema, estimator.random_state)
    if (count := split.held.count_rows()) < _FEWEST_HELD:
        what = f"The values of {holdout.by!r}" if holdout.by else f"{rows:,} rows"
        raise DataError(f"{what} are too few to hold out {holdout.fraction:.0%}.")
    return split, count, clone(estimator).fit_source(split.train, schema, estimator.run_)
