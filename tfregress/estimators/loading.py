"""From a run folder back to an estimator."""

import os
from pathlib import Path

from tfregress.estimators.classifier import LinearClassifier
from tfregress.estimators.regressor import LinearRegressor
from tfregress.families import family_from_json
from tfregress.runs.codec import read_run
from tfregress.runs.manifest import holds_network
from tfregress.runs.network import Network
from tfregress.runs.versions import locate
from tfregress.training.gradient_descent import GradientDescent


def load(path: str | os.PathLike[str]) -> LinearRegressor | LinearClassifier | Network:
    """Open an exported model. Nothing is unpickled.

    Args:
        path: One version's folder, or its parent for the newest version.

    Returns:
        A fitted estimator for a linear model, and a `Network` for any other Keras model.

    Raises:
        RunFolderError: If the folder is missing, damaged, or of a newer format.
    """
    folder = locate(Path(path))
    if holds_network(folder):
        return Network(folder)
    model = read_run(folder)
    settings = dict(model.record.settings)
    if isinstance(settings["solver"], dict):
        settings["solver"] = GradientDescent.from_json(settings["solver"])
    if isinstance(settings.get("family"), dict):
        settings["family"] = family_from_json(settings["family"])
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    kind = LinearRegressor if model.predictor.schema.classes is None else LinearClassifier
    return kind(**settings)._adopt(model)
