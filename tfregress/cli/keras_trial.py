"""What Keras `fit` makes of the job that `tfregress fit` was given."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfregress.blocks.source import Source
from tfregress.compare import keras_fit
from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.descent import loss_for, untrained_model
from tfregress.metrics import score
from tfregress.predictor import Predictor
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.solvers.monitor import Monitor


def with_keras(
    judged: LinearEstimator, train: Source, scored: Source
) -> tuple[dict[str, Any], pd.Series]:
    """Train the same layers and penalty in `fit`, by the user's descent or at a stable rate."""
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
