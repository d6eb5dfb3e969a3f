"""Logistic regression on points that a line divides.

The boundary is right long before the loss is small. Since the classes are separable the loss falls
for ever, and there is no exact optimum to print.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel, plots
from tfregress.layers import Affine
from tfregress.objectives import CrossEntropy

from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    x = np.random.RandomState(28).normal(0, 2, (500, 2))
    data = Data(x, (x @ [5, 3] > 0).astype(np.int32), ("x1", "x2"), "label")

    model = LinearModel(2, [Affine()])
    recipe = GradientDescent(learning_rate=0.01, epochs=50)
    trained = lab.train(model, CrossEntropy(), recipe, data)

    grid = np.meshgrid(*[np.linspace(-8, 10, 100)] * 2)
    regions = trained.predict(np.stack(grid, axis=-1).reshape(-1, 2)).reshape(100, 100)
    with plots.canvas(size=(5, 4.6)) as (figure, axes):
        axes.contourf(*grid, regions, levels=[-0.5, 0.5, 1.5], colors=["C0", "C1"], alpha=0.2)
        for label in (0, 1):
            axes.plot(*x[data.y == label].T, ".", label=f"label {label}")
        axes.set(xlabel="x1", ylabel="x2")
        axes.legend()
    return Outcome(trained, {"fit": figure}, solve_exactly=False)


if __name__ == "__main__":
    main(__file__)
