"""`tfregress fit --compare`: the same model and rows, trained by Keras `fit`."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfregress.diagnostics.scores import score
from tfregress.families.logged import log_targets
from tfregress.fitting.fit import answering_family
from tfregress.fitting.spec import Spec
from tfregress.prediction.predictor import Predictor
from tfregress.rows.source import Source
from tfregress.runs.model import Model
from tfregress.training.gradient_descent import GradientDescent


def with_keras(
    settings: Spec, judged: Model, train: Source, scored: Source, shares: list[float] | None
) -> tuple[dict[str, Any], pd.Series]:
    """Train the same layers and penalty in `fit`, by the user's descent or at a stable rate."""
    from tfregress.fitting.descent import Descent
    from tfregress.training.comparison import keras_fit
    from tfregress.training.diagnosis import BATCHES_FOR_A_RATE, stable_rate
    from tfregress.training.linear import linear_step

    schema, record = judged.predictor.schema, judged.record
    alpha, formula = record.alpha or settings.alpha, record.settings.get("formula")
    settings = replace(settings, alpha=alpha, formula=formula).for_errors()
    train = log_targets(train) if settings.logs_target else train
    train = settings.weights(train, schema).apply(train)
    job, descent = Descent(settings, train, schema), settings.solver
    if not isinstance(descent, GradientDescent):
        size = int(np.clip(job.design.rows // 200, 32, 1024))
        descent = GradientDescent(0.1, size, min(100, math.ceil(20_000 * size / job.design.rows)))
        trial = linear_step(job.model, job.family, job.penalty, descent)
        rate = stable_rate(trial, job.batches(descent).dataset().take(BATCHES_FOR_A_RATE)) / 2
        descent = replace(descent, learning_rate=min(0.1, rate))
    batches, started = job.batches(descent), time.perf_counter()
    step = linear_step(job.model, job.family, job.penalty, descent)
    history = keras_fit(step.compiled, batches.dataset().repeat(), descent.epochs, batches.steps)
    seconds = time.perf_counter() - started
    family = answering_family(settings, job.family, job.design, job.model.coef)
    return {
        "epochs": descent.epochs,
        "metrics": score(
            Predictor(schema, job.design.basis, job.model.coef, family), scored, shares
        ).values,
        "keras_loss": job.score(job.model)["loss"],
        "keras_seconds": seconds,
        "loss": record.metrics["loss"],
        "seconds": record.seconds["train"],
    }, history["loss"]
