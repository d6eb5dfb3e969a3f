"""The stronger penalty gives a much smaller kernel.

Without `model.losses` in the step, λ would do nothing at all, and both kernels would be that of
λ = 0. No error tells you so.
"""

import numpy as np
from tfregress.experiments.digits_softmax import descend
from tfregress.experiments.kit import course_digits, default_options


def answer() -> dict[int, float]:
    data, sizes = course_digits(default_options()), {}
    for strength in (0, 1, 1000):
        model, _ = descend(data.x, data.y, 0.1, 200, strength)
        sizes[strength] = float(np.linalg.norm(model.get_weights()[0]))
    return sizes


if __name__ == "__main__":
    print(answer())
