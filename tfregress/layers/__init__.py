"""The Keras layers of a linear model. They compute in float64 unless given another `dtype`."""

import tfregress.process.backend  # noqa: F401

from tfregress.layers.affine import Affine
from tfregress.layers.categorical import Categorical
from tfregress.layers.penalties import ElasticNet
from tfregress.layers.polynomial import Polynomial
from tfregress.layers.standardize import Standardize
from tfregress.layers.term_effect import TermEffect, checked

__all__ = [
    "Affine",
    "Categorical",
    "ElasticNet",
    "Polynomial",
    "Standardize",
    "TermEffect",
    "checked",
]
