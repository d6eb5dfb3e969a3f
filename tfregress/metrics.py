"""Scores of a model on some rows, each in one pass."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from tfregress.blocks.block import Block
from tfregress.blocks.runtime import Arrays
from tfregress.blocks.source import Source, add
from tfregress.predictor import Predictor, best_class, probabilities
from tfregress.terms.scaling import Moments

# AUC is counted on a histogram of log odds, so that it needs no sorting of all rows. The bins are
# even in asinh(log odds), about 0.0002 wide near zero; fewer serve when there are many classes.
_AUC_BINS = 2**16
_AUC_RANGE = 7.0


class Scores(NamedTuple):
    values: dict[str, float]
    #: For a classifier, the weight of each `[true, predicted]` pair of classes.
    confusion: np.ndarray | None = None


def score(predictor: Predictor, source: Source) -> Scores:
    scorer = _regression_scores if predictor.schema.classes is None else _classification_scores
    return scorer(
        predictor, source.cut_for(predictor.basis.monomials.made).map(Block.weighted_rows)
    )


def _regression_scores(predictor: Predictor, source: Source) -> Scores:
    """Return RMSE, MAE and R²."""

    def step(block: Block) -> Arrays:
        error = predictor.block_logits(block)[:, 0] - block.target
        spread = Moments.of(block.target[:, None], block.weight)
        return block.weight @ error**2, block.weight @ np.abs(error), *spread

    def merge(left: Arrays, right: Arrays) -> Arrays:
        return *add(left[:2], right[:2]), *Moments.merge(left[2:], right[2:])

    squared, absolute, *spread = source.fold(step, merge)
    (weight,), _, (variation,), *_ = spread
    values = {
        "rmse": math.sqrt(squared / weight),
        "mae": float(absolute / weight),
        "r2": float(1 - squared / variation) if variation else math.nan,
    }
    return Scores(values)


def _classification_scores(predictor: Predictor, source: Source) -> Scores:
    """Return accuracy, log loss and AUC.

    With more than two classes, AUC is the mean of each class against the rest.
    """
    outputs = predictor.coef.shape[1]
    classes, bins = max(outputs, 2), max(_AUC_BINS // outputs, 2**11)

    def step(block: Block) -> Arrays:
        logits, target = predictor.block_logits(block), block.target.astype(np.intp)
        chances = probabilities(logits)
        odds = logits if outputs == 1 else special.logit(chances)
        position = np.clip(np.arcsinh(odds) / (2 * _AUC_RANGE) + 0.5, 0, 1) * (bins - 1)
        positive = target[:, None] == np.arange(classes)[-outputs:]
        cell = (np.arange(outputs) * 2 + positive) * bins + position.astype(np.intp)
        hit = np.maximum(chances[np.arange(len(target)), target], np.finfo(float).tiny)
        return (
            np.bincount(target * classes + best_class(logits), block.weight, classes**2),
            -block.weight @ np.log(hit),
            np.bincount(cell.ravel(), block.weight.repeat(outputs), outputs * 2 * bins),
        )

    confusion, log_loss, histogram = source.fold(step)
    confusion, weight = confusion.reshape(classes, classes), confusion.sum()
    scores = {
        "accuracy": float(confusion.trace() / weight),
        "log_loss": float(log_loss / weight),
        "auc": _area_under_curve(histogram.reshape(outputs, 2, bins)),
    }
    return Scores(scores, confusion)


def _area_under_curve(histogram: np.ndarray) -> float:
    negatives, positives = histogram[:, 0], histogram[:, 1]
    ranked_right = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    pairs = negatives.sum(axis=1) * positives.sum(axis=1)
    return float(np.mean(ranked_right[pairs > 0] / pairs[pairs > 0])) if pairs.any() else math.nan
