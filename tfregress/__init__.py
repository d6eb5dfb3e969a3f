"""Linear, polynomial, logistic and softmax regression on TensorFlow 2 and Keras 3."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfregress.errors import DivergenceError, TFRegressError, TFRegressWarning
from tfregress.process import forks  # noqa: F401  It must be watching before any fork.
from tfregress.process.registry import register_with_keras

if TYPE_CHECKING:
    from tfregress import families, layers
    from tfregress.estimators.assess import assess
    from tfregress.estimators.classifier import LinearClassifier
    from tfregress.estimators.loading import load
    from tfregress.estimators.regressor import LinearRegressor
    from tfregress.model import LinearModel
    from tfregress.reports.plots import plot_runs
    from tfregress.training.batches import batches
    from tfregress.training.fit import fit
    from tfregress.training.gradient_descent import GradientDescent
    from tfregress.training.optimizers import InverseScaling
    from tfregress.training.train import train

__all__ = [
    "DivergenceError",
    "GradientDescent",
    "InverseScaling",
    "LinearClassifier",
    "LinearModel",
    "LinearRegressor",
    "TFRegressError",
    "TFRegressWarning",
    "assess",
    "batches",
    "families",
    "fit",
    "layers",
    "load",
    "plot_runs",
    "train",
]

# Importing TensorFlow takes seconds, so these names load when they are first used.
_HOMES = {
    "GradientDescent": "training.gradient_descent",
    "InverseScaling": "training.optimizers",
    "LinearClassifier": "estimators.classifier",
    "LinearModel": "model",
    "LinearRegressor": "estimators.regressor",
    "assess": "estimators.assess",
    "batches": "training.batches",
    "fit": "training.fit",
    "load": "estimators.loading",
    "plot_runs": "reports.plots",
    "train": "training.train",
}

# Left to itself, TensorFlow takes all of a GPU's memory when it first sees it.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
register_with_keras()


def __getattr__(name: str) -> Any:
    if name in ("families", "layers"):
        return importlib.import_module(f"tfregress.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"tfregress.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tfregress' has no attribute {name!r}")
