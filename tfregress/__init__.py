"""Linear, polynomial, logistic and softmax regression on TensorFlow 2 and Keras 3."""

import importlib
from typing import TYPE_CHECKING, Any

from tfregress.errors import TFRegressError, TFRegressWarning

if TYPE_CHECKING:
    from tfregress import layers
    from tfregress.estimators import LinearClassifier, LinearRegressor, load
    from tfregress.model import LinearModel
    from tfregress.solvers.gradient_descent import GradientDescent

__all__ = [
    "GradientDescent",
    "LinearClassifier",
    "LinearModel",
    "LinearRegressor",
    "TFRegressError",
    "TFRegressWarning",
    "layers",
    "load",
]

# Importing TensorFlow takes seconds, so these names load when they are first used.
_HOMES = {
    "GradientDescent": "solvers.gradient_descent",
    "LinearClassifier": "estimators",
    "LinearModel": "model",
    "LinearRegressor": "estimators",
    "load": "estimators",
}


def __getattr__(name: str) -> Any:
    if name == "layers":
        return importlib.import_module("tfregress.layers")
    if name in _HOMES:
        return getattr(importlib.import_module(f"tfregress.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tfregress' has no attribute {name!r}")
