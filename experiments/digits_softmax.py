"""Softmax regression on 5,000 small digits, with an L2 penalty of λ / 2n for λ = 1.

It trains in float32, which is twice as fast and ample for pixels.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine
from tfregress.objectives import CrossEntropy, ElasticNet

from .kit import digits, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = digits.course_digits(lab.options)

    penalty = ElasticNet(1 / len(data.y))
    model = LinearModel(400, [Affine(10, kernel_regularizer=penalty, dtype="float32")])
    recipe = GradientDescent(learning_rate=0.1, epochs=10_000)
    trained = lab.train(model, CrossEntropy(), recipe, data)

    sample = data[np.linspace(0, len(data.y) - 1, 20, dtype=int)]
    upright = sample.x.reshape(-1, 20, 20).transpose(0, 2, 1)
    drawn = {
        "digits": figures.gallery(upright, sample.y.tolist()),
        "confusion": figures.confusion(trained, data, "Training rows"),
    }
    return Outcome(trained, drawn)


if __name__ == "__main__":
    main(__file__)
