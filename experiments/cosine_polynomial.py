"""Thirteen powers of x fit a cosine.

Even z-scored, the powers are so alike that a million steps end far from the exact optimum.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine, Polynomial, Standardize
from tfregress.objectives import SquaredError

from .kit import figures
from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    x = np.arange(20.0)
    data = Data.curve(x, np.cos(x / 2))

    model = LinearModel(1, [Polynomial(degree=13), Standardize(), Affine()]).adapt(data.x)
    recipe = GradientDescent(learning_rate=0.1, epochs=1_000_000)
    trained = lab.train(model, SquaredError(), recipe, data)

    return Outcome(trained, {"fit": figures.curve(trained, data)})


if __name__ == "__main__":
    main(__file__)
