"""The difference between two models' scores on the same rows, with its confidence interval."""

import math
import tempfile
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.terms.predictor import Predictor, probabilities

LEVEL = 0.95
_READ_BYTES = 2**23


class Difference(NamedTuple):
    difference: float
    lower: float
    upper: float


class RowScores:
    """Each row's part in a model's score. They wait on disk, so any number of rows fits.

    Args:
        name: The score: `log_loss`, `rmse`, or one of the family's own.
    """

    def __init__(self, predictor: Predictor, source: Source, name: str) -> None:
        self._file = tempfile.TemporaryFile(prefix="tfregress-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._is_root, self.rows, total = name == "rmse", 0, 0.0
        for losses in source.cut_for(predictor.basis.made).each(
            lambda block: _losses(predictor, block, name)
        ):
            self._file.write(losses.astype(np.float64).tobytes())
            self.rows, total = self.rows + len(losses), total + float(losses.sum())
        self.score = math.sqrt(total / self.rows) if self._is_root else total / self.rows

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield values whose mean is the score.

        RMSE is no mean, so the delta method gives its values: `(error² / RMSE + RMSE) / 2`.
        """
        self._file.seek(0)
        while len(losses := np.frombuffer(self._file.read(_READ_BYTES))):
            yield (losses / self.score + self.score) / 2 if self._is_root and self.score else losses


def paired_difference(one: RowScores, other: RowScores) -> Difference:
    """Return Student's paired interval, `mean(d) ± t(n - 1) sd(d) / √n`, for `d = one - other`."""
    mean, rows = one.score - other.score, one.rows
    if rows < 2 or not math.isfinite(mean):
        return Difference(mean, math.nan, math.nan)
    squares = sum(np.square(a - b - mean).sum() for a, b in zip(one, other, strict=True))
    half = special.stdtrit(rows - 1, (1 + LEVEL) / 2) * math.sqrt(squares / (rows - 1) / rows)
    return Difference(mean, float(mean - half), float(mean + half))


def _losses(predictor: Predictor, block: Block, name: str) -> np.ndarray:
    eta = predictor.block_eta(block)
    if name == "log_loss":
        chances = probabilities(eta)[np.arange(len(block)), block.target]
        return -np.log(np.maximum(chances, np.finfo(float).tiny))
    with np.errstate(over="ignore", invalid="ignore"):
        if name == "rmse":
            return np.square(predictor.family.mean(eta[:, 0]) - block.target)
        return predictor.family.scores(block.target, eta[:, 0])[name]
