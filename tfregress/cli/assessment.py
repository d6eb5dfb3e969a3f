"""How good a fit is: hold-out scores beside a baseline."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from tfregress import plots
from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source
from tfregress.cli.figures import fit_figures
from tfregress.cli.holdout import HoldOut
from tfregress.cli.keras_trial import with_keras
from tfregress.errors import DataError
from tfregress.estimators.base import LinearEstimator
from tfregress.metrics import Scores, score
from tfregress.predictor import Predictor

_FEWEST_HELD = 4


def assess(
    estimator: LinearEstimator, source: Source, holdout: HoldOut, compare: bool
) -> tuple[dict[str, Any], dict[str, Figure]]:
    """Return what to add to `run.json`, and the figures, for an estimator fitted on all rows."""
    train, scored, held, judged, notices = source, source, 0, estimator, []
    if fraction := holdout.fraction:
        try:
            train, scored, held, judged = _fit_without_some(estimator, source, holdout)
        except DataError as error:
            notices.append(f"No hold-out, so the scores are on the training rows. {error}")
    scores = score(judged.run_.predictor, scored)
    means = _means(train, len(judged.run_.predictor.schema.labels))
    findings: dict[str, Any] = {
        "holdout": {"fraction": fraction, "rows": held},
        "metrics": scores.values,
        "baseline": _baseline(judged.run_.predictor, means, scored).values,
        "notices": notices,
    }
    if len(means) > 1:
        findings["class_shares"] = means.tolist()
    figures = fit_figures(estimator, source, scores, "Held-out rows" if held else "Training rows")
    if compare:
        findings["compare"], losses = with_keras(judged, train, scored)
        exact = pd.Series(judged.run_.record["metrics"]["loss"], losses.index)
        figures["compare"] = plots.loss_curves({"Keras fit": losses, "tfregress": exact}, "epoch")
    return findings, figures


def _fit_without_some(
    estimator: LinearEstimator, source: Source, holdout: HoldOut
) -> tuple[Source, Source, int, LinearEstimator]:
    schema, rows = estimator.run_.predictor.schema, estimator.run_.record["rows"]
    train, held, _ = holdout.split(source, schema, estimator.random_state)
    if (count := held.count_rows()) < _FEWEST_HELD:
        raise DataError(f"{rows:,} rows are too few to hold out {holdout.fraction:.0%}.")
    return train, held, count, clone(estimator).fit_source(train, schema, estimator.run_)


def _means(source: Source, classes: int) -> np.ndarray:
    """Return the mean target, or the classes' shares."""

    def step(block: Block) -> Arrays:
        if classes:
            return np.bincount(block.target, block.weight, classes), block.weight.sum()
        return block.target[None] @ block.weight, block.weight.sum()

    return np.divide(*source.fold(step))


def _baseline(predictor: Predictor, means: np.ndarray, scored: Source) -> Scores:
    """Score a model that always predicts `means`."""
    coef = np.zeros_like(predictor.coef)
    coef[0] = np.log(means / means[0])[-coef.shape[1] :] if len(means) > 1 else means
    # It reads no column, so none need be gathered.
    bare = scored.map(lambda block: replace(block, numbers=block.numbers[:, :0]))
    return score(replace(predictor, coef=coef), bare)
