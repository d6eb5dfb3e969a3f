"""House prices from size and bedrooms.

Sizes are a thousand times the bedroom counts, so no one rate suits both until they are z-scored.
The served model still takes square feet and answers in dollars.
"""

import numpy as np

from tfregress import GradientDescent, LinearModel
from tfregress.layers import Affine, Standardize
from tfregress.objectives import SquaredError

from .kit import course, figures
from .kit.command import main
from .kit.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = course.prices(lab.options)

    model = LinearModel(2, [Standardize().adapt(data.x, ddof=1), Affine()])
    recipe = GradientDescent(learning_rate=0.01, epochs=1000)
    trained = lab.train(model, SquaredError(), recipe, data, z_score_target=True)

    (price,) = trained.predict(np.array([[1650, 3]]))
    note = f"size 1650 with 3 bedrooms: {price:,.3f}"
    return Outcome(trained, {"fit": figures.plane(trained, data)}, [note])


if __name__ == "__main__":
    main(__file__)
