"""A straight line through a parabola.

Descent does its job and the fit is still poor: the fault is in the features.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine
from tfregress.objectives import SquaredError

from .kit import figures
from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    x = np.arange(20.0)
    data = Data.curve(x, 1 + x**2)

    model = LinearModel(1, [Affine()])
    recipe = GradientDescent(learning_rate=1e-2, epochs=1000)
    trained = lab.train(model, SquaredError(), recipe, data)

    return Outcome(trained, {"fit": figures.curve(trained, data)})


if __name__ == "__main__":
    main(__file__)
