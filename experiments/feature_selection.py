"""Offer x, x² and x³ for a target of x², and see which one is used.

Descent gives x² most of the weight, in time. The lasso gives the other two exactly none.
"""

import numpy as np
import pandas as pd

from tfregress import GradientDescent, LinearModel, LinearRegressor
from tfregress.layers import Affine, Polynomial
from tfregress.objectives import SquaredError

from .kit import figures
from .kit.command import main
from .kit.data import Data
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    x = np.arange(20.0)
    data = Data.curve(x, x**2)

    model = LinearModel(1, [Polynomial(degree=3), Affine()])
    recipe = GradientDescent(learning_rate=1e-7, epochs=100_000)
    trained = lab.train(model, SquaredError(), recipe, data)

    features = {"x": x, "x²": x**2, "x³": x**3}
    lasso = LinearRegressor(alpha="cv", l1_ratio=1)
    lasso.fit(pd.DataFrame(features), data.y)
    note = f"lasso:   w {lasso.coef_.round(8).tolist()} at alpha {lasso.alpha_:.3g}"
    drawn = {
        "fit": figures.curve(trained, data),
        "features": figures.panels(features, {"y": data.y}, "y"),
        "lasso": lasso.plot_path(),
    }
    return Outcome(trained, drawn, [note])


if __name__ == "__main__":
    main(__file__)
