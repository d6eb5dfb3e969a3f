"""The lessons' data and figures, and the loss that most of them share."""

import os
from pathlib import Path

import tensorflow as tf
from tfregress.experiments.kit import figures
from tfregress.experiments.kit.course import chips, houses, prices, profits
from tfregress.experiments.kit.data import Data
from tfregress.experiments.kit.digits import course_digits, mnist

from tfregress.lessons import Options

__all__ = [
    "Data",
    "chips",
    "course_digits",
    "default_options",
    "figures",
    "half_mse",
    "houses",
    "mnist",
    "prices",
    "profits",
]


def half_mse(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    """Each row's loss. `tfregress.train` gives `y` the shape of `predicted`, and takes the mean."""
    return tf.square(predicted - y) / 2


def default_options() -> Options:
    """Return options that find the data where `tfregress run` would, for use outside a lesson."""
    folder = os.environ.get("TFREGRESS_DATA_DIR")
    return Options(data_dir=Path(folder) if folder else None)
