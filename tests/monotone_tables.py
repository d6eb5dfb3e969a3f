"""A table whose effects turn both ways, and the check of a monotone promise on it."""

import numpy as np
import pandas as pd

GRADES = ["low", "fair", "good", "high", "top"]


def turning(rng, rows=300):
    """Return the columns, and a linear predictor that is monotone in none but `b`."""
    grade = rng.integers(0, len(GRADES), rows)
    X = pd.DataFrame(
        {
            "a": rng.uniform(1, 9, rows),
            "b": rng.normal(size=rows),
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "town": rng.choice(["u", "v", "w"], rows),
        }
    )
    X["c"] = X.a + rng.normal(0, 0.3, rows)
    eta = np.sin(X.a) / 2 + X.a / 6 - X.b / 3 + np.array([0, 0.7, 0.1, 0.9, 0.6])[grade]
    return X, (eta + 0.3 * (X.town == "v") - 1).to_numpy()


def target(rng, eta, family):
    if family == "binomial":
        return eta + rng.logistic(size=len(eta)) > 0
    if family in ("poisson", "negative-binomial", "tweedie:1.5"):
        return rng.poisson(rng.gamma(4, np.exp(eta) / 4))
    return np.exp(eta) * rng.gamma(8, 1 / 8, len(eta))


def grids(rng, others=6):
    """By column, rows that sweep it upwards, for each of some usual and wild rows."""
    far = np.geomspace(10, 1e3, 30)
    sweeps = {
        "a": np.r_[np.geomspace(1e-6, 0.5, 20), np.linspace(0.5, 10, 200), far],
        "b": np.r_[-far[::-1], np.linspace(-5, 5, 100), far],
        "grade": np.array(GRADES),
    }
    wild = pd.DataFrame(
        {
            "a": rng.choice([0.01, 2, 5, 8, 60, np.nan], others),
            "b": rng.choice([-30, -1, 0, 2, 30, np.nan], others),
            "grade": rng.choice([*GRADES, "new"], others),
            "town": rng.choice(["u", "v", "new"], others),
            "c": rng.choice([-90, 1, 5, 9, 90, np.nan], others),
        }
    )
    return {
        name: wild.loc[wild.index.repeat(len(sweep))].assign(**{name: np.tile(sweep, others)})
        for name, sweep in sweeps.items()
    }


def assert_monotone(predict, directions, rng, others=6):
    for name, rows in grids(rng, others).items():
        if name in directions:
            curves = np.asarray(predict(rows)).reshape(others, -1)
            steps = directions[name] * np.diff(curves)
            assert (steps >= -1e-12 * (1 + np.abs(curves[:, 1:]))).all(), name
