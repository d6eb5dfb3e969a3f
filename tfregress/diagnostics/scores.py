"""What each score is: a row's part in it, and its value on all rows, which takes one pass."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from tfregress.linalg.scaling import Moments
from tfregress.prediction.predictor import Predictor, probabilities
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source, add

#: What a report calls each score, in the order of its table.
NAMES = {
    "mean_deviance": "deviance",
    "huber_loss": "Huber loss",
    "pinball_loss": "pinball loss",
    "coverage": "coverage",
    "mean_loss": "loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "recall": "recall",
    "precision": "precision",
    "log_loss": "log loss",
    "auc": "AUC",
}

# AUC is counted on a histogram of log odds, so that it needs no sorting of all rows. The bins are
# even in asinh(log odds), about 0.0002 wide near zero; fewer serve when there are many classes.
_AUC_BINS = 2**16
_MOST_AUC_BINS = 2**19  # Of all classes together. Each block in flight has its own histogram.
_AUC_RANGE = 7.0


class RowLosses(NamedTuple):
    """Each row's part in a score that is a weighted mean."""

    values: np.ndarray
    weight: np.ndarray

    @property
    def total(self) -> float:
        return float(np.dot(self.weight, self.values))


def row_losses(predictor: Predictor, block: Block, eta: np.ndarray) -> dict[str, RowLosses]:
    """Return the rows' parts in each score that averages over them. RMSE's are squared errors."""
    if predictor.schema.classes is not None:
        return {"log_loss": _log_losses(block, probabilities(eta))}
    family = predictor.family
    with np.errstate(over="ignore", invalid="ignore"):
        rows = family.as_fitted(replace(block, offset=eta[:, 0]))
        own = family.scores(rows.target, np.asarray(rows.offset))
        losses = {name: RowLosses(values, rows.weight) for name, values in own.items()}
        error = family.mean(eta[:, 0]) - block.target
        losses["rmse"] = RowLosses(error**2, block.weight)
        losses["mae"] = RowLosses(np.abs(error), block.weight)
    return losses


def _log_losses(block: Block, chances: np.ndarray) -> RowLosses:
    of_truth = chances[np.arange(len(block)), block.target.astype(np.intp)]
    return RowLosses(-np.log(np.maximum(of_truth, np.finfo(float).tiny)), block.weight)


def main_score(predictor: Predictor) -> str:
    """Name the score by which a model is compared with its baseline. Lower is better."""
    if predictor.schema.labels:
        return "log_loss"
    return predictor.family.score or "rmse"


def baseline_name(predictor: Predictor) -> str:
    """Say what the model that has only an intercept predicts."""
    if predictor.schema.offset_columns:
        return "one rate for all" if predictor.schema.exposure else "the offset and a constant"
    return "class shares" if predictor.schema.labels else predictor.family.baseline


def target_means(source: Source, schema: Schema) -> np.ndarray:
    """Return the mean target, or the classes' shares."""

    def step(block: Block) -> Arrays:
        if schema.labels:
            return np.bincount(block.target, block.weight, len(schema.labels)), block.weight.sum()
        return block.target[None] @ block.weight, block.weight.sum()

    return np.divide(*source.fold(step))


def count_impossible(predictor: Predictor, source: Source) -> int:
    """Count the predictions below zero, beyond rounding, of an amount that is never negative."""
    if predictor.family.link != "identity":
        return 0
    negatives, total, weight = source.fold(
        lambda block: (
            block.weight @ (block.target < 0),
            block.weight @ block.target,
            block.weight.sum(),
        )
    )
    if negatives:
        return 0

    def step(block: Block) -> Arrays:
        predicted = predictor.decide(predictor.block_eta(block.weighted_rows()))
        return (np.count_nonzero(predicted < -1e-6 * total / weight),)

    return int(source.cut_for(predictor.basis.made).fold(step)[0])


def training_scores(predictor: Predictor, source: Source) -> dict[str, float]:
    """Return the mean of the loss that a fit minimises, without its penalty, and any accuracy.

    This is cheap enough for every epoch, and a model that has diverged scores NaN or infinity.
    """
    family = predictor.family
    schema = predictor.schema

    def step(block: Block) -> Arrays:
        with np.errstate(over="ignore", invalid="ignore"):
            eta = predictor.basis.eta(block, predictor.coef)
            total = block.weight @ family.numpy_loss(block.target, family.eta(eta))
        return total, block.weight @ (schema.choose(eta) == block.target), block.weight.sum()

    total, correct, weight = source.fold(step)
    scores = {"loss": float(total / weight)}
    if schema.classes is not None:
        scores["accuracy"] = float(correct / weight)
    return scores


def regression_scores(predictor: Predictor, source: Source) -> dict[str, float]:
    """Return the family's own scores, and RMSE, MAE and R² in the target's units."""
    names = [*predictor.family.scores(np.ones(1), np.zeros(1)), "rmse", "mae"]

    def step(block: Block) -> Arrays:
        losses = row_losses(predictor, block, predictor.block_eta(block))
        with np.errstate(over="ignore", invalid="ignore"):
            totals = np.array([losses[name].total for name in names])
        weights = np.array([losses[name].weight.sum() for name in names])
        return totals, weights, *Moments.of(block.target[:, None], block.weight)

    def merge(left: Arrays, right: Arrays) -> Arrays:
        return *add(left[:2], right[:2]), *Moments.merge(left[2:], right[2:])

    totals, weights, *moments = source.fold(step, merge)
    _, _, (variation,), *_ = moments
    scores = dict(zip(names, map(float, totals / weights), strict=True))
    scores["rmse"] = math.sqrt(scores["rmse"])
    squared_errors = totals[names.index("rmse")]
    scores["r2"] = float(1 - squared_errors / variation) if variation else math.nan
    return scores


def classification_scores(
    predictor: Predictor, source: Source, shares: Sequence[float] | None
) -> tuple[dict[str, float], np.ndarray, int]:
    """Score accuracy, the positive or rare class's recall and precision, log loss and AUC.

    With more than two classes, AUC is the mean of each class against the rest.

    Returns:
        The scores, the weight of each `[true, predicted]` pair, and that class's position.
    """
    schema = predictor.schema
    outputs = predictor.coef.shape[1]
    classes = max(outputs, 2)
    bins = min(max(_AUC_BINS // outputs, 2**11), _MOST_AUC_BINS // outputs)

    def step(block: Block) -> Arrays:
        eta = predictor.block_eta(block)
        target = block.target.astype(np.intp)
        chances = probabilities(eta)
        odds = eta if outputs == 1 else special.logit(chances)
        position = np.clip(np.arcsinh(odds) / (2 * _AUC_RANGE) + 0.5, 0, 1) * (bins - 1)
        positive = target[:, None] == np.arange(classes)[-outputs:]
        cell = (np.arange(outputs) * 2 + positive) * bins + position.astype(np.intp)
        return (
            np.bincount(target * classes + schema.choose(eta), block.weight, classes**2),
            _log_losses(block, chances).total,
            np.bincount(cell.ravel(), block.weight.repeat(outputs), outputs * 2 * bins),
        )

    confusion, log_loss, histogram = source.fold(step)
    weight = confusion.sum()
    confusion = confusion.reshape(classes, classes)
    actual = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    if schema.positive is not None:
        rare = schema.labels.index(schema.positive)
    elif shares is not None:
        rare = rarest(shares)
    else:
        rare = rarest(np.where(actual > 0, actual, np.inf))
    caught = confusion[rare, rare]
    scores = {
        "accuracy": float(confusion.trace() / weight),
        "recall": float(caught / actual[rare]) if actual[rare] else math.nan,
        "precision": float(caught / predicted[rare]) if predicted[rare] else math.nan,
        "log_loss": float(log_loss / weight),
        "auc": _area_under_curve(histogram.reshape(outputs, 2, bins)),
    }
    return scores, confusion, rare


def rarest(shares: Sequence[float] | np.ndarray) -> int:
    """Find the smallest class. Of equals it is the last, which of two is the positive one."""
    return len(shares) - 1 - int(np.argmin(shares[::-1]))


def _area_under_curve(histogram: np.ndarray) -> float:
    negatives = histogram[:, 0]
    positives = histogram[:, 1]
    ranked_right = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    pairs = negatives.sum(axis=1) * positives.sum(axis=1)
    return float(np.mean(ranked_right[pairs > 0] / pairs[pairs > 0])) if pairs.any() else math.nan
