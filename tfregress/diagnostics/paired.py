"""Several models on the same rows: the differences in their scores, with confidence intervals."""

import math
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tfregress.diagnostics.assessment import Assessment, assess_baseline
from tfregress.diagnostics.scores import main_score, row_losses
from tfregress.families import family_for
from tfregress.families.saved import Saved
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source

LEVEL = 0.95
#: The name of the model that has only an intercept. No other may have it.
BASELINE = "baseline"
_READ_BYTES = 2**21  # For each of a row's three numbers.


class Difference(NamedTuple):
    difference: float
    lower: float
    upper: float


@dataclass(frozen=True)
class PairedComparison:
    """Each model against the baseline, and each later model against the first.

    Attributes:
        baseline: It is fitted to the rows that are scored.
        score: The name of the score that is compared.
        differences: By the names of a model and of the one that it is measured against.
    """

    models: Mapping[str, Assessment]
    baseline: Assessment
    score: str
    differences: dict[tuple[str, str], Difference]


def compare(models: Mapping[str, Assessment]) -> PairedComparison:
    """Compare models that were assessed on the same targets, in the same order."""
    baseline = _common_baseline(list(models.values()))
    score = main_score(baseline.predictor)
    parts = {
        name: RowScores(model.predictor, model.rows, score)
        for name, model in {BASELINE: baseline, **models}.items()
    }
    first, *later = models
    pairs = [(name, BASELINE) for name in models] + [(name, first) for name in later]
    differences = {(a, b): paired_difference(parts[a], parts[b]) for a, b in pairs}
    return PairedComparison(models, baseline, score, differences)


def _common_baseline(models: list[Assessment]) -> Assessment:
    """Fit the baseline in the models' family, if they share a loss, or else by least squares."""
    like = models[0].predictor
    rows = models[0].rows
    share_a_loss = all(_loss(model.predictor) == _loss(like) for model in models)
    if not share_a_loss or isinstance(like.family, Saved):
        schema = replace(like.schema, exposure=None, offset=None)
        like = replace(like, schema=schema, family=family_for(schema))
        rows = rows.map(lambda block: replace(block, offset=None))
    baseline = assess_baseline(like, rows, models[0].class_shares)
    if abs(baseline.scores.get("r2", 1)) < 1e-12:  # That of the mean is 0, but for rounding.
        return replace(baseline, scores=baseline.scores | {"r2": 0.0})
    return baseline


def _loss(model: Predictor) -> tuple[dict[str, Any], str | None]:
    """Tell what a model's own score depends on: its family, and any exposure that weights it."""
    return model.family.to_json(), model.schema.exposure if model.family.fits_rates else None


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
            losses = row_losses(predictor, block, predictor.block_eta(block))[name]
            return np.column_stack([losses.values, losses.weight, copies])

        self._is_root = name == "rmse"
        self.count = 0.0
        self.weight = 0.0
        total = 0.0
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
        while piece := self._file.read(3 * _READ_BYTES):
            losses, weights, copies = np.frombuffer(piece).reshape(-1, 3).T
            if self._is_root and self.score:
                losses = (losses / self.score + self.score) / 2
            yield (losses - self.score) * weights / self.weight / np.sqrt(copies)


def paired_difference(one: RowScores, other: RowScores) -> Difference:
    """Return Student's paired interval, `mean(d) ± t(n - 1) sd(d) / √n`, for `d = one - other`.

    Under relative weights, the error of the mean is the sandwich's.
    """
    mean = one.score - other.score
    count = one.count
    if count < 2 or not math.isfinite(mean):
        return Difference(mean, math.nan, math.nan)
    squares = sum(np.square(a - b).sum() for a, b in zip(one, other, strict=True))
    half = special.stdtrit(count - 1, (1 + LEVEL) / 2) * math.sqrt(squares * count / (count - 1))
    return Difference(mean, float(mean - half), float(mean + half))
