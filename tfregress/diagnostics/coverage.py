"""How often a model's prediction intervals hold the targets of some rows."""

from typing import Any

import numpy as np

from tfregress.errors import DataError
from tfregress.inference.estimates import Estimates
from tfregress.inference.intervals import prediction_interval
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source

LEVEL = 0.9
# Fewer rows than this say too little of a fifth's coverage.
_FEWEST_IN_A_FIFTH = 50


def coverage(predictor: Predictor, estimates: Estimates, rows: Block) -> dict[str, Any]:
    """Give the `share` of the `rows` that are covered at a `level`, and any shares `by_fifth`.

    The fifths are those of the predictions, from the lowest. The result is empty if the model has
    no intervals for these rows.
    """
    rows = rows.weighted_rows()
    if estimates.noise is None or not len(rows):
        return {}
    try:
        low, high = prediction_interval(estimates, predictor, rows, LEVEL).T
    except DataError:
        return {}
    is_covered = (low <= rows.target) & (rows.target <= high)

    def share(some: np.ndarray | slice) -> float:
        return float(np.average(is_covered[some], weights=rows.weight[some]))

    found: dict[str, Any] = {"level": LEVEL, "rows": len(rows), "share": share(slice(None))}
    if len(rows) >= 5 * _FEWEST_IN_A_FIFTH:
        blocks = Source.of_block(rows).cut_for(predictor.basis.made)
        eta = np.concatenate(list(blocks.each(predictor.block_eta)))[:, 0]
        found["by_fifth"] = list(map(share, np.array_split(np.argsort(eta, kind="stable"), 5)))
    return found
