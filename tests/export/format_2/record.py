"""Writes the run folders beside it, and what their release made of them.

Run it here, with commit b72b0f8 and then `../format_1` on PYTHONPATH. The folders stand for those
that users have, so they are never written again by later code.
"""

from pathlib import Path

import pandas as pd
from write import houses, tfregress

from tfregress import load

NEW = "../format_1/new.csv"
FITS = {
    "formula": ["--target", "price", "--formula", "log(y) ~ log(`Area (m2)`) * town + sold"],
    "classifier": ["--target", "quick", "--drop", "price", "--drop", "grade", "--cov-type", "HC1"],
}

if __name__ == "__main__":
    houses(120, 0).to_csv("houses.csv", index=False)
    for name, options in FITS.items():
        tfregress("fit", "houses.csv", "--out", name, *options)
        Path(name, "predictions.csv").write_bytes(tfregress("predict", name, NEW))
        Path(name, "scores.json").write_bytes(tfregress("evaluate", name, NEW, "--json"))
        Path(name, "report.txt").write_bytes(tfregress("show", name))
        model = load(name)
        model.summary().to_csv(Path(name, "summary.csv"))
        model.test_terms().to_csv(Path(name, "tests.csv"))
        model.explain(pd.read_csv(NEW)).to_csv(Path(name, "explained.csv"), index=False)
        for figure in Path(name).glob("1/*.png"):
            figure.unlink()
    Path("houses.csv").unlink()
