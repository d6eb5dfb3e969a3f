"""Four features of a house, fitted as scikit-learn's `SGDRegressor` would fit them.

One row a step, a rate that decays, a light ridge, and a stop when the loss stalls.
"""

import numpy as np
from sklearn.linear_model import SGDRegressor

from tfregress import GradientDescent, LinearModel, LinearRegressor
from tfregress.layers import Affine, Standardize
from tfregress.objectives import ElasticNet, SquaredError
from tfregress.solvers.optimizers import InverseScaling

from .kit import course, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = course.houses(lab.options)

    scaler = Standardize().adapt(data.x)
    model = LinearModel(4, [scaler, Affine(kernel_regularizer=ElasticNet(1e-4))])
    rate = InverseScaling(0.01, power=0.25)
    recipe = GradientDescent(rate, batch_size=1, epochs=1000, patience=5, min_delta=1e-3)
    trained = lab.train(model, SquaredError(), recipe, data)

    scaled = scaler(data.x).numpy()
    others = {
        "SGDRegressor": SGDRegressor(random_state=lab.options.seed).fit(scaled, data.y),
        "least squares": LinearRegressor().fit(scaled, data.y),
    }
    notes = [
        f"{name}: w {other.coef_.round(5).tolist()}, b {np.mean(other.intercept_):.5f}"
        for name, other in others.items()
    ]
    features = dict(zip(data.names, data.x.T, strict=True))
    series = {"target": data.y, "prediction": trained.predict(data.x)}
    return Outcome(trained, {"fit": figures.panels(features, series, data.target)}, notes)


if __name__ == "__main__":
    main(__file__)
