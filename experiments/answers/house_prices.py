"""On the course's houses it costs about $293,081. Stand-in houses give another price.

A subclass is an ordinary Python class, so it can have any methods. With scaled columns the rate can
be a hundred times the lesson's, and 30 steps reach the optimum.
"""

import numpy as np
import tensorflow as tf
from tfregress.experiments.house_prices import ScaledPlane, descend
from tfregress.experiments.kit import default_options, prices


class Pricer(ScaledPlane):
    def __init__(self, xs: np.ndarray, ys: np.ndarray) -> None:
        super().__init__(xs)
        self.mean, self.deviation = ys.mean(), ys.std(ddof=1)

    def dollars(self, x: np.ndarray) -> tf.Tensor:
        return self(x) * self.deviation + self.mean


def answer() -> float:
    data = prices(default_options())
    model = Pricer(data.x, data.y)
    descend(model, data.x, (data.y - model.mean) / model.deviation, rate=1.0, steps=30)
    return float(model.dollars(np.array([[1650.0, 3.0]]))[0, 0])


if __name__ == "__main__":
    print(answer())
