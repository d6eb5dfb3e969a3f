"""How good a fit is: hold-out scores beside a baseline."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from tfregress import plots
from tfregress.blocks.source import Source
from tfregress.blocks.splits import hold_out
from tfregress.cli.figures import fit_figures
from tfregress.cli.keras_trial import with_keras
from tfregress.errors import DataError
from tfregress.estimators.base import LinearEstimator
from tfregress.metrics import score
from tfregress.predictor import Predictor

_FEWEST_HELD = 4


def assess(
    estimator: LinearEstimator, source: Source, fraction: float, compare: bool
) -> tuple[dict[str, Any], dict[str, Figure]]:
    """Return what to add to `run.json`, and the figures, for an estimator fitted on all rows."""
    train, scored, held, judged, notices = source, source, 0, estimator, []
    if fraction:
        try:
            train, scored, held, judged = _fit_without_some(estimator, source, fraction)
        except DataError as error:
            notices.append(f"No hold-out, so the scores are on the training rows. {error}")
    scores = score(judged.run_.predictor, scored)
    findings: dict[str, Any] = {
        "holdout": {"fraction": fraction, "rows": held},
        "metrics": scores.values,
        "baseline": score(_baseline(judged.run_.predictor, train), scored).values,
        "notices": notices,
    }
    figures = fit_figures(estimator, source, scores, "Held-out rows" if held else "Training rows")
    if compare:
        findings["compare"], losses = with_keras(judged, train, scored)
        exact = pd.Series(judged.run_.record["metrics"]["loss"], losses.index)
        figures["compare"] = plots.loss_curves({"Keras fit": losses, "tfregress": exact}, "epoch")
    return findings, figures


def _fit_without_some(
    estimator: LinearEstimator, source: Source, fraction: float
) -> tuple[Source, Source, int, LinearEstimator]:
    schema, rows = estimator.run_.predictor.schema, estimator.run_.record["rows"]
    train, held = hold_out(source, fraction, len(schema.labels), estimator.random_state)
    if (count := held.count_rows()) < _FEWEST_HELD:
        raise DataError(f"{rows:,} rows are too few to hold out {fraction:.0%}.")
    return train, held, count, clone(estimator).fit_source(train, schema, estimator.run_)


def _baseline(predictor: Predictor, train: Source) -> Predictor:
    """Always predict the mean, or the classes' shares."""
    classes, coef = len(predictor.schema.labels), np.zeros_like(predictor.coef)
    if classes:
        (totals,) = train.fold(lambda block: (np.bincount(block.target, block.weight, classes),))
        coef[0] = np.log(totals / totals[0])[-coef.shape[1] :]
    else:
        coef[0] = np.divide(*train.fold(lambda b: (b.weight @ b.target, b.weight.sum())))
    return replace(predictor, coef=coef)
