"""A line through noisy points, from a random start.

The history holds w and b at every step, so their path can be followed.
"""

import keras
import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine
from tfregress.objectives import SquaredError

from .kit import figures
from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    random = np.random.RandomState(28)
    x = np.linspace(0, 6, 1000) + random.normal(0, 2, 1000)
    data = Data.curve(x, 14 * x - 7 + random.normal(0, 5, 1000))

    start = keras.initializers.RandomUniform(-1, 1, seed=lab.options.seed)
    model = LinearModel(1, [Affine(kernel_initializer=start)])
    recipe = GradientDescent(learning_rate=0.05, epochs=100, track_weights=True)
    trained = lab.train(model, SquaredError(scale=1), recipe, data)

    return Outcome(trained, {"fit": figures.curve(trained, data)})


if __name__ == "__main__":
    main(__file__)
