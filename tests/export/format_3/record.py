"""Writes the run folder `smooth`, and what its release predicted in and past the training rows.

Run it here, with commit e37d55b first on PYTHONPATH. That release added curves that go on, seasons
in local time, the floor at 0 and intervals that follow the noise. The folder stands for those that
users have, so it is never written again by later code.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress import LinearRegressor

FORMULA = 's(size, k=5) + s(time, k=5) + season(time, "day", k=6) + shrunk(town)'

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    times = pd.date_range("2023-01-01", periods=400, freq="17h", tz="America/New_York")
    town = rng.choice(["Ayr", "Perth", "Wick"], 400)
    rows = pd.DataFrame({"size": rng.uniform(1, 3, 400), "time": times, "town": town})
    mean = 2 * rows["size"] + np.linspace(0, 2, 400) + np.sin(times.hour / 24 * 2 * np.pi)
    target = (mean + (town == "Ayr")) * rng.lognormal(0, 0.1, 400)
    model = LinearRegressor(formula=FORMULA).fit(rows, target)
    folder = model.export("smooth")
    for unread in [*folder.glob("*.png"), *folder.glob("*.html")]:
        unread.unlink()

    new = pd.merge(
        pd.DataFrame(
            {"size": [-1e9, 0, 2, 3.5, 1e9], "town": ["Wick", "Ayr", "Oban", "Ayr", "Ayr"]}
        ),
        pd.DataFrame({"time": ["2015-01-15T08:00-05:00", "2023-07-01T18:00-04:00"]}),
        how="cross",
    )
    answers = new.assign(prediction=model.predict(new))
    answers.to_csv(Path("smooth", "predictions.csv"), index=False)
    model.explain(new).to_csv(Path("smooth", "explained.csv"), index=False)
    pd.DataFrame(model.predict_interval(new)).to_csv(Path("smooth", "bounds.csv"), index=False)
