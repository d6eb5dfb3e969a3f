"""A table with every kind of column, under awkward names."""

import numpy as np
import pandas as pd

ANSWERS = ["cost", "claims", "lapsed", "band"]


def policies(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 80, rows)
    distance = rng.gamma(3, 10, rows)
    town = rng.choice(["Ayr", "Zürich", "o'hare"], rows)
    years = rng.uniform(0.2, 2, rows)
    eta = np.sin(age / 10) + (town == "Ayr") * (distance - 30) / 20
    frame = pd.DataFrame(
        {
            "age": age,
            "km/day": distance,
            "town": town,
            "sold on": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "doors": pd.Categorical(rng.choice([2, 4, 5], rows)),
            "garage": rng.random(rows) < 0.5,
            "years": years,
            "known": rng.normal(0, 0.1, rows),
            "cost": 8 + eta + rng.normal(0, 0.3, rows),
            "claims": rng.poisson(years * np.exp(eta / 2)),
            "lapsed": np.where(eta + rng.logistic(size=rows) > 0, "yes", "no"),
            "band": np.array([3, 5, 9])[np.digitize(eta + rng.normal(size=rows), [-0.5, 0.5])],
        }
    )
    for first, name in enumerate(["age", "town", "sold on"]):
        frame.loc[first::17, name] = None
    return frame


def new_policies():
    """Other rows, which also have unknown levels and a number past the training range."""
    frame = policies(40, seed=1).astype({"doors": int})
    frame.loc[5, ["town", "doors", "age"]] = "Oslo", 3, 95.0
    frame.loc[6, "town"] = " Ayr "
    return frame
