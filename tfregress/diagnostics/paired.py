"""The difference between two models' scores on the same rows, with its confidence interval."""

import math
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from tfregress.prediction.predictor import Predictor, probabilities
from tfregress.rows.block import Block
from tfregress.rows.source import Source

LEVEL = 0.95
_READ_BYTES = 2**21  # For each of a row's three numbers.


class Difference(NamedTuple):
    difference: float
    lower: float
    upper: float


class RowScores:
    """Each row's part in a model's score. They wait on disk, so any number of rows fits.

    Args:
        name: The score: `log_loss`, `rmse`, or one of the family's own.

    Attributes:
        count: The number of observations.
        weight: The sum of the weights by which the score averages.
    """

    def __init__(self, predictor: Predictor, source: Source, name: str) -> None:
        self._file = tempfile.TemporaryFile(prefix="tfregress-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

        def step(block: Block) -> np.ndarray:
            block = block.weighted_rows()
            copies = block.weight if source.counts else np.ones(len(block))
            return np.column_stack([*_losses(predictor, block, name), copies])

        self._is_root, self.count, self.weight, total = name == "rmse", 0.0, 0.0, 0.0
        for table in source.cut_for(predictor.basis.made).each(step):
            self._file.write(table.tobytes())
            losses, weights, copies = table.T
            self.count += float(copies.sum())
            self.weight += float(weights.sum())
            total += float(weights @ losses)
        self.score = math.sqrt(total / self.weight) if self._is_root else total / self.weight

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield what the rows add to the score's error, each over the root of its observations.

        RMSE is no mean, so the delta method gives its values: `(error² / RMSE + RMSE) / 2`.
        """
        self._file.seek(0)
        while len(table := np.frombuffer(self._file.read(3 * _READ_BYTES))):
            losses, weights, copies = table.reshape(-1, 3).T
            if self._is_root and self.score:
                losses = (losses / self.score + self.score) / 2
            yield (losses - self.score) * weights / self.weight / np.sqrt(copies)


def paired_difference(one: RowScores, other: RowScores) -> Difference:
    """Return Student's paired interval, `mean(d) ± t(n - 1) sd(d) / √n`, for `d = one - other`.

    Under relative weights, the error of the mean is the sandwich's.
    """
    mean, count = one.score - other.score, one.count
    if count < 2 or not math.isfinite(mean):
        return Difference(mean, math.nan, math.nan)
    squares = sum(np.square(a - b).sum() for a, b in zip(one, other, strict=True))
    half = special.stdtrit(count - 1, (1 + LEVEL) / 2) * math.sqrt(squares * count / (count - 1))
    return Difference(mean, float(mean - half), float(mean + half))


def _losses(predictor: Predictor, block: Block, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's loss, and its weight in the score."""
    eta = predictor.block_eta(block)
    if name == "log_loss":
        chances = probabilities(eta)[np.arange(len(block)), block.target]
        return -np.log(np.maximum(chances, np.finfo(float).tiny)), block.weight
    with np.errstate(over="ignore", invalid="ignore"):
        if name == "rmse":
            return np.square(predictor.family.mean(eta[:, 0]) - block.target), block.weight
        rows = predictor.family.as_fitted(replace(block, offset=eta[:, 0]))
        return predictor.family.scores(rows.target, np.asarray(rows.offset))[name], rows.weight
