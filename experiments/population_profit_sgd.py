"""The profit line again, by shuffled mini-batches, with a fifth of the rows held out.

Each batch pulls the line its own way, so the loss never settles, and the end depends on the seed.
"""

import numpy as np
from sklearn.model_selection import train_test_split

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine
from tfregress.objectives import SquaredError

from .kit import course, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = course.profits(lab.options)
    train, held = train_test_split(np.arange(len(data.y)), test_size=0.2, random_state=42)

    model = LinearModel(1, [Affine()])
    recipe = GradientDescent(learning_rate=0.01, batch_size=32, epochs=100)
    trained = lab.train(model, SquaredError(scale=1), recipe, data[train], val=data[held])

    return Outcome(trained, {"fit": figures.curve(trained, data)})


if __name__ == "__main__":
    main(__file__)
