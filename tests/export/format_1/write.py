"""Writes the run folders beside it, and what their release made of them.

Run it here, with commit c142735 first on PYTHONPATH. The folders stand for those that users have,
so they are never written again by later code.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress import load

FITS = {
    "categories": "--target price --drop sold --drop grade --drop quick",
    "dates": "--target quick --drop price --drop grade --alpha 0",
    "polynomial": "--target price --drop grade --drop quick --degree 3 --alpha cv --l1-ratio 0.5",
    "softmax": "--target grade --drop price --drop quick --balanced",
    "no_intercept": "--target price --drop sold --drop grade --drop quick --no-intercept",
    "descent": "--target price --drop sold --drop grade --drop quick --epochs 9 --batch-size 16",
}


def houses(rows, seed):
    rng = np.random.default_rng(seed)
    area, days = rng.uniform(40, 200, rows).round(1), rng.integers(0, 900, rows)
    town = rng.choice(["Ayr", "Perth", "Wick", ""], rows, p=[0.4, 0.3, 0.2, 0.1])
    price = (2 * area + 30 * (town == "Perth") + days / 20 + rng.normal(0, 40, rows)).round(2)
    return pd.DataFrame(
        {
            "Area (m2)": np.where(rng.random(rows) < 0.1, np.nan, area),
            "town": town,
            "sold": np.datetime64("2020-01-01") + days,
            "price": price,
            "grade": np.array(["low", "mid", "top"])[np.digitize(price, [220, 330])],
            "quick": np.where(area + rng.normal(0, 60, rows) < 110, "yes", "no"),
        }
    )


def tfregress(*arguments):
    command = [sys.executable, "-m", "tfregress", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    houses(120, 0).to_csv("houses.csv", index=False)
    houses(12, 1).replace({"town": {"Wick": "Oban"}}).to_csv("new.csv", index=False)
    for name, options in FITS.items():
        tfregress("fit", "houses.csv", "--out", name, *options.split())
        Path(name, "predictions.csv").write_bytes(tfregress("predict", name, "new.csv"))
        Path(name, "scores.json").write_bytes(tfregress("evaluate", name, "new.csv", "--json"))
        load(name).summary().to_csv(Path(name, "summary.csv"))
        for figure in Path(name).glob("1/*.png"):
            figure.unlink()
    Path("houses.csv").unlink()
