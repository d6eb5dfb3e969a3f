"""The same parabola, with x² as the feature.

The model is still linear in its weights. The large feature forces a small rate, so b moves slowly.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine, Polynomial
from tfregress.objectives import SquaredError

from .kit import figures
from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    x = np.arange(20.0)
    data = Data.curve(x, 1 + x**2)

    model = LinearModel(1, [Polynomial(degree=2, min_degree=2), Affine()])
    recipe = GradientDescent(learning_rate=1e-5, epochs=100_000)
    trained = lab.train(model, SquaredError(), recipe, data)

    return Outcome(trained, {"fit": figures.curve(trained, data)})


if __name__ == "__main__":
    main(__file__)
