"""Writes the run folder `smooth`, and what its release predicted far outside the training rows.

Run it here, with commit 4283549 first on PYTHONPATH. That release had flat ends and took seasons
in UTC. The folder stands for those that users have, so it is never written again by later code.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress import LinearRegressor

FORMULA = 'log(y) ~ s(size, k=5) + s(time, k=5) + season(time, "day", k=6)'

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    times = pd.date_range("2023-01-01", periods=400, freq="17h", tz="America/New_York")
    rows = pd.DataFrame({"size": rng.uniform(1, 3, 400), "time": times})
    eta = rows["size"] + np.linspace(0, 1, 400) + np.sin(times.hour / 24 * 2 * np.pi)
    model = LinearRegressor(formula=FORMULA).fit(rows, np.exp(eta + rng.normal(0, 0.1, 400)))
    folder = model.export("smooth")
    for unread in [*folder.glob("*.png"), *folder.glob("*.html")]:
        unread.unlink()

    far = ["1990-01-15T08:00-05:00", "2023-07-01T18:00-04:00", "2030-07-01T06:00-04:00"]
    new = pd.merge(
        pd.DataFrame({"size": [-1e9, 0, 2, 3.5, 1e9]}), pd.DataFrame({"time": far}), how="cross"
    )
    answers = new.assign(prediction=model.predict(new))
    answers.to_csv(Path("smooth", "predictions.csv"), index=False)
    model.explain(new).to_csv(Path("smooth", "explained.csv"), index=False)
