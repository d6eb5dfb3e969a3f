"""One recipe in five frameworks.

Given the same loss, rate and start, they all take the same steps. `kit/peers.py` has the others.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel, plots
from tfregress.layers import Affine
from tfregress.objectives import SquaredError

from .kit import figures, peers
from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    x = np.linspace(-1, 1, 100)
    data = Data.curve(x, x + np.random.default_rng(0).normal(0, 0.1, 100))

    model = LinearModel(1, [Affine(kernel_initializer="ones", bias_initializer="ones")])
    recipe = GradientDescent(learning_rate=0.1, epochs=500)
    trained = lab.train(model, SquaredError(), recipe, data)

    table, losses = peers.race(trained)
    drawn = {"fit": figures.curve(trained, data), "frameworks": plots.loss_curves(losses, "step")}
    return Outcome(trained, drawn, table.splitlines())


if __name__ == "__main__":
    main(__file__)
