"""The Keras layers of a linear model. They compute in float64 unless given another `dtype`."""

from tfregress.layers.affine import Affine
from tfregress.layers.categorical import Categorical
from tfregress.layers.polynomial import Polynomial
from tfregress.layers.standardize import Standardize

__all__ = ["Affine", "Categorical", "Polynomial", "Standardize"]
