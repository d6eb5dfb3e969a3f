"""The highest rate is 0.060.

Each step multiplies the error along the steepest direction by 1 − rate·L, where L is the loss's
curvature there. Past a rate of 2 / L that factor is below −1, so each step overshoots by more than
the last. Here L is about 33.
"""

from tfregress.experiments.noisy_line import descend, points


def answer() -> float:
    data, thousandths = points(), 55

    def still_falls(rate: float) -> bool:
        losses = descend(data.x[:, 0], data.y, 0.0, rate, 100)
        return losses[-1] < losses[-2]

    while still_falls((thousandths + 1) / 1000):
        thousandths += 1
    return thousandths / 1000


if __name__ == "__main__":
    print(answer())
