"""Softmax regression on MNIST: the "hello world" of TensorFlow 1.

The pixels travel as bytes, and become floats only inside the compiled step.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine, Standardize
from tfregress.objectives import CrossEntropy
from tfregress.terms.scaling import Scaling

from .kit import digits, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    images, test = digits.mnist(lab.options)
    held = len(images.y) // 12  # 5,000 of the 60,000
    train, val = images[held:], images[:held]

    to_unit = Standardize(dtype="float32").assign(Scaling(np.zeros(784), np.full(784, 255)))
    model = LinearModel(784, [to_unit, Affine(10, dtype="float32")])
    recipe = GradientDescent(learning_rate=0.01, batch_size=100, epochs=50, validate_every=5)
    trained = lab.train(model, CrossEntropy(), recipe, train, val=val, test=test)

    weights = model.affine.kernel.numpy().reshape(10, 28, 28)
    drawn = {
        "digits": figures.gallery(train.x[:20].reshape(-1, 28, 28), train.y[:20].tolist()),
        "weights": figures.gallery(weights, range(10), signed=True),
        "confusion": figures.confusion(trained, test, "Test rows"),
    }
    return Outcome(trained, drawn, solve_exactly=False)


if __name__ == "__main__":
    main(__file__)
