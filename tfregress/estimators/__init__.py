"""The scikit-learn face of tfregress."""

from tfregress.estimators.classifier import LinearClassifier
from tfregress.estimators.loading import load
from tfregress.estimators.regressor import LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor", "load"]
