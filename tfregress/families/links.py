"""Links: the functions between a mean and its linear predictor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from tfregress.families.arrays import Array, functions_for


class Link(NamedTuple):
    """`mean` takes NumPy arrays or tensors. Its inverse, `eta`, takes NumPy arrays."""

    mean: Callable[[Array], Array]
    eta: Callable[[np.ndarray], np.ndarray]
    lowest_mean: float


def _log(mean: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(mean)


LINKS = {
    "identity": Link(lambda eta: eta, lambda mean: mean, -np.inf),
    "log": Link(lambda eta: functions_for(eta).exp(eta), _log, 0.0),
    "logit": Link(lambda eta: functions_for(eta).sigmoid(eta), special.logit, 0.0),
    "multinomial logit": Link(lambda eta: functions_for(eta).softmax(eta), _log, 0.0),
}
