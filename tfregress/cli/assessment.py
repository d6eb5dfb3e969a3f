"""How good a fit is: hold-out scores beside a baseline and Keras, and the figures."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from tfregress import plots
from tfregress.blocks.block import Block
from tfregress.blocks.source import Source
from tfregress.blocks.splits import hold_out
from tfregress.compare import keras_fit
from tfregress.errors import DataError, SettingError
from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.fitting import loss_for, untrained_model
from tfregress.metrics import Scores, score
from tfregress.predictor import Predictor
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.solvers.monitor import Monitor

_FEWEST_HELD = 4
_PLOTTED_ROWS = 2000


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
    figures = _figures(estimator, source, scores, "Held-out rows" if held else "Training rows")
    if compare:
        findings["compare"], losses = _with_keras(judged, train, scored)
        exact = pd.Series(judged.run_.record["metrics"]["loss"], losses.index)
        figures["compare"] = plots.loss_curves({"Keras fit": losses, "tfregress": exact}, "epoch")
    return findings, figures


def _fit_without_some(
    estimator: LinearEstimator, source: Source, fraction: float
) -> tuple[Source, Source, int, LinearEstimator]:
    schema, rows = estimator.run_.predictor.schema, estimator.run_.record["rows"]
    train, held = hold_out(source, fraction, len(schema.labels), estimator.random_state)
    (count,) = held.fold(lambda block: (np.count_nonzero(block.weight),))
    if count < _FEWEST_HELD:
        raise DataError(f"{rows:,} rows are too few to hold out {fraction:.0%}.")
    return train, held, int(count), clone(estimator).fit_source(train, schema)


def _baseline(predictor: Predictor, train: Source) -> Predictor:
    """Always predict the mean, or the classes' shares."""
    classes, coef = len(predictor.schema.labels), np.zeros_like(predictor.coef)
    if classes:
        (totals,) = train.fold(lambda block: (np.bincount(block.target, block.weight, classes),))
        coef[0] = np.log(totals / totals[0])[-coef.shape[1] :]
    else:
        coef[0] = np.divide(*train.fold(lambda b: (b.weight @ b.target, b.weight.sum())))
    return replace(predictor, coef=coef)


def _with_keras(
    judged: LinearEstimator, train: Source, scored: Source
) -> tuple[dict[str, Any], pd.Series]:
    """Train the same layers and penalty in `fit`, by the user's descent or at a stable rate."""
    if train.runtime.team.size > 1:
        raise SettingError("--compare needs one worker: Keras fit does not run on several.")
    schema, record = judged.run_.predictor.schema, judged.run_.record
    settings, loss = replace(judged.settings(), alpha=judged.alpha_), loss_for(schema)
    design, model = untrained_model(settings, judged.weighted(train, schema), schema)
    monitor = Monitor(model, loss, design.source, {})
    descent = settings.solver
    if not isinstance(descent, GradientDescent):
        batch = int(np.clip(design.rows // 200, 32, 1024))
        epochs = min(100, math.ceil(20_000 * batch / design.rows))
        descent = GradientDescent(min(0.1, monitor.stable_rate()), batch, epochs)
    started = time.perf_counter()
    losses = keras_fit(model, loss, descent, design.source)
    seconds = time.perf_counter() - started
    scores = score(Predictor(schema, model.basis, model.coef), scored).values
    return {
        "epochs": descent.epochs,
        "metrics": scores,
        "keras_loss": monitor.scores()["loss"],
        "keras_seconds": seconds,
        "loss": record["metrics"]["loss"],
        "seconds": record["seconds"]["train"],
    }, losses


def _figures(
    estimator: LinearEstimator, source: Source, scores: Scores, rows: str
) -> dict[str, Figure]:
    predictor = estimator.run_.predictor
    schema = predictor.schema
    unit = schema.target if schema.classes is None else "the log odds"
    figures = {
        "loss": plots.history_curves(estimator.history_),
        "coefficients": plots.coefficients(predictor.effects(), unit),
    }
    if hasattr(estimator, "path_"):
        figures["path"] = estimator.plot_path()
    if scores.confusion is not None:
        figures["confusion"] = plots.confusion_matrix(scores.confusion, schema.labels, rows)
    elif own := sum(source.sizes):
        sample = source.take(np.unique(np.linspace(0, own - 1, _PLOTTED_ROWS, dtype=int)))
        figures |= _regression_figures(predictor, sample)
    return figures


def _regression_figures(predictor: Predictor, sample: Block) -> dict[str, Figure]:
    schema, predicted = predictor.schema, predictor.block_logits(sample)[:, 0]
    figures = {"residuals": plots.residuals(sample.target, predicted, schema.target)}
    if len(schema.columns) == 1 and not schema.levels and np.isfinite(sample.numbers).any():
        names = [*schema.names, schema.target]
        figures["fit"] = plots.points_and_curve(
            sample.numbers[:, 0], sample.target, predictor.logits, names
        )
    return figures
