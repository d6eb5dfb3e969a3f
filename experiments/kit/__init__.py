"""The lessons' data and figures."""

from tfregress.experiments.kit import figures
from tfregress.experiments.kit.course import houses, prices, profits
from tfregress.experiments.kit.data import Data
from tfregress.experiments.kit.digits import course_digits, mnist

__all__ = ["Data", "course_digits", "figures", "houses", "mnist", "prices", "profits"]
