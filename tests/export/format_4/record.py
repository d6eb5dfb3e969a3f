"""Writes the run folders `tariff` and `network`, and what their release made of some new rows.

Run it here, with commit a9c9cfc first on PYTHONPATH. That release added bands, pools, caps,
monotone effects, the totals of tables, drift and networks. The folders stand for those that users
have, so they are never written again by later code.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress import LinearRegressor, assess

TARIFF = "bands(age, 25, 40) + lump(make, 30) + clip(power, 60, 200)"

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.uniform(18, 80, 600), "power": rng.uniform(40, 250, 600)})
    rows["make"] = rng.choice(["Audi", "Fiat", "Lotus"], 600, p=[0.5, 0.48, 0.02])
    slope = np.where(rows["make"] == "Audi", 1, -0.5) * (rows["power"] - 150) / 100
    cost = rng.gamma(50, np.exp(slope - rows["age"] / 50))

    new = rows[:8].assign(cost=cost[:8])
    new.loc[:2, ["age", "power", "make"]] = [
        [np.nan, 90, "Fiat"],
        [5, 900, "Audi"],
        [25, 60, "Kia"],
    ]
    new.to_csv("new.csv", index=False)
    models = {
        "tariff": LinearRegressor(formula=TARIFF, family="gamma", monotonic_cst={"age": -1}),
        "network": LinearRegressor(family="gamma", network=True, folds=2),
    }
    for name, model in models.items():
        folder = model.fit(rows, cost).export(name)
        for unread in [*folder.glob("*.png"), *folder.glob("*.html")]:
            unread.unlink()
        answers = model.explain(new, by="column").assign(prediction=model.predict(new))
        answers[["low", "high"]] = model.predict_interval(new)
        answers.to_csv(Path(name, "answers.csv"), index=False)
    pd.concat(models["tariff"].tables()).to_csv("tariff/tables.csv")
    assess(models["tariff"], new, new["cost"]).drift.to_csv("tariff/drift.csv")
