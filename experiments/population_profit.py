"""A food truck's profit against the population of its city.

The plainest case: one column, unscaled, and every row in every step.
"""

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine
from tfregress.objectives import SquaredError

from .kit import course, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = course.profits(lab.options)

    model = LinearModel(1, [Affine()])
    recipe = GradientDescent(learning_rate=0.01, epochs=10_000)
    trained = lab.train(model, SquaredError(), recipe, data)

    return Outcome(trained, {"fit": figures.curve(trained, data)})


if __name__ == "__main__":
    main(__file__)
