"""A course in TensorFlow 2, in sixteen lessons. Each adds one idea to those before it."""

from pathlib import Path

from tfregress.lessons.recipe import title_of
from tfregress.process.startup import configure_tensorflow

configure_tensorflow()  # `python -m experiments.NAME` comes here before its own imports.

_COURSE = [
    "noisy_line",
    "quadratic_as_line",
    "population_profit",
    "frameworks",
    "quadratic_feature",
    "feature_selection",
    "house_prices",
    "cosine_polynomial",
    "house_prices_sgd",
    "population_profit_sgd",
    "house_features",
    "sigmoid_boundary",
    "overfitting",
    "digits_softmax",
    "mnist_softmax",
    "line_plus_network",
]
#: Each lesson's title, in the order of the course.
TITLES = {
    name: title_of(Path(__file__).with_name(f"{name}.py").read_text("utf-8")) for name in _COURSE
}
