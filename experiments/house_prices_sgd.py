"""The house-price plane again, by shuffled mini-batches.

An epoch is only two steps. Keras `fit` returns to Python after each; the tape loop runs all the
epochs in one call.
"""

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine, Standardize
from tfregress.objectives import SquaredError

from .kit import course, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = course.prices(lab.options)

    model = LinearModel(2, [Standardize().adapt(data.x, ddof=1), Affine()])
    recipe = GradientDescent(learning_rate=0.01, batch_size=32, epochs=1000)
    trained = lab.train(model, SquaredError(scale=1), recipe, data, z_score_target=True)

    return Outcome(trained, {"fit": figures.plane(trained, data)})


if __name__ == "__main__":
    main(__file__)
