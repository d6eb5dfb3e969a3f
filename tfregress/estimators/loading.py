"""From a run folder back to an estimator."""

import os
from pathlib import Path

from tfregress.estimators.classifier import LinearClassifier
from tfregress.estimators.regressor import LinearRegressor
from tfregress.export.run import read_run
from tfregress.solvers.gradient_descent import GradientDescent


def load(path: str | os.PathLike[str]) -> LinearRegressor | LinearClassifier:
    """Open a version folder, or the newest version under `path`. Nothing is unpickled."""
    run = read_run(Path(path))
    settings = dict(run.record["settings"])
    if isinstance(settings["solver"], dict):
        settings["solver"] = GradientDescent.from_json(settings["solver"])
    if isinstance(pairs := settings.get("class_weight"), list):
        settings["class_weight"] = dict(pairs)
    kind = LinearRegressor if run.predictor.schema.classes is None else LinearClassifier
    return kind(**settings)._adopt(run)
